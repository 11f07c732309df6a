// Package evaluator computes an expression from a row image, with the result that the source would return.
//
// Compile checks the type of every subexpression against the cases that the differential test
// covers, and produces a list of steps. A step is a program of vitess's evalengine, or a function
// for what that engine does not reproduce on every server: collations, JSON and time zones. Each
// step fills one cell with a value's text, nil for NULL. A step fails for a value outside its
// tested domain, and the row is then read from the source.
package evaluator

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tinylib/msgp/msgp"
	"vitess.io/vitess/go/sqltypes"
	"vitess.io/vitess/go/vt/vtenv"
	"vitess.io/vitess/go/vt/vtgate/evalengine"

	"github.com/replicatord/replicatord/schema/value"
)

// MaxRetainedBufferSize is the size above which a buffer is released after one row.
const MaxRetainedBufferSize = 64 << 10

// maxValueSize bounds each computed value, and with it the memory of an evaluation.
const maxValueSize = 1 << 20

// Program is a compiled expression. It is immutable.
type Program struct {
	// OperandCodecs encode the operands for Evaluate, in the order of Analysis.Columns.
	OperandCodecs []*value.Codec

	steps []step
	// initialCells has the constants. The operands are the first cells.
	initialCells [][]byte
	resultCell   int
	maxValueSize int
}

// function appends its result to dst, which is empty and not nil. It returns nil for NULL, and may
// return an argument. isExact is false if the source's result may differ.
type function func(dst []byte, arguments [][]byte) (result []byte, isExact bool)

// step computes one cell, by a function or by the engine.
type step struct {
	inputs []int
	output int

	function function
	// acceptsNull is false if a NULL input makes the result NULL, with no call of function.
	acceptsNull bool

	compiled   evalengine.Expr
	inputTypes []sqltypes.Type
}

var getEngineEnvironment = sync.OnceValue(func() *vtenv.Environment {
	environment, _ := vtenv.New(vtenv.Options{}) // It fails only for an invalid MySQLServerVersion.
	return environment
})

// engines is shared, because an engine takes several kilobytes and a wildcard can match thousands of tables.
var engines = sync.Pool{New: func() any {
	return evalengine.NewExpressionEnv(context.Background(), nil, evalengine.NewEmptyVCursor(getEngineEnvironment(), time.UTC))
}}

// Evaluator runs a Program. It is not safe for concurrent use.
type Evaluator struct {
	program        *Program
	cells, buffers [][]byte
	arguments      [][]byte
	row            []sqltypes.Value
}

// NewEvaluator allocates the cells for one goroutine.
func (p *Program) NewEvaluator() *Evaluator {
	e := &Evaluator{program: p, cells: slices.Clone(p.initialCells)}
	e.buffers = make([][]byte, len(e.cells))
	e.row = make([]sqltypes.Value, len(e.cells))
	for i := range e.buffers {
		e.buffers[i] = []byte{}
	}
	return e
}

// Evaluate returns the text that the source would return, nil for NULL, which is valid until the next call.
// packedOperands is the concatenation of the values from OperandCodecs. If isExact is false, only the source has the result.
func (e *Evaluator) Evaluate(packedOperands []byte) (result []byte, isExact bool) {
	if len(packedOperands) > MaxRetainedBufferSize {
		defer func() { *e = *e.program.NewEvaluator() }()
	}
	for i := range e.program.OperandCodecs {
		packedOperands = e.readOperand(i, packedOperands)
	}
	for i := range e.program.steps {
		if !e.runStep(&e.program.steps[i]) {
			return nil, false
		}
	}
	return e.cells[e.program.resultCell], true
}

// readOperand fills a cell from the first value of packed, and returns the other values.
func (e *Evaluator) readOperand(cell int, packed []byte) []byte {
	const packedNil, packedDouble = 0xc0, 0xcb
	switch packed[0] {
	case packedNil:
		e.cells[cell] = nil
		return packed[1:]
	case packedDouble:
		number, rest, _ := msgp.ReadFloat64Bytes(packed)
		e.buffers[cell] = strconv.AppendFloat(e.buffers[cell][:0], number, 'e', -1, 64)
		e.cells[cell] = e.buffers[cell]
		return rest
	}
	text, rest, _ := msgp.ReadStringZC(packed)
	e.cells[cell] = text
	return rest
}

func (e *Evaluator) runStep(s *step) bool {
	var result []byte
	var isExact bool
	if s.compiled != nil {
		result, isExact = e.runEngine(s)
	} else {
		result, isExact = e.callFunction(s)
	}
	e.cells[s.output] = result
	return isExact && len(result) <= e.program.maxValueSize
}

func (e *Evaluator) callFunction(s *step) (result []byte, isExact bool) {
	arguments := e.arguments[:0]
	for _, input := range s.inputs {
		if e.cells[input] == nil && !s.acceptsNull {
			return nil, true
		}
		arguments = append(arguments, e.cells[input])
	}
	e.arguments = arguments
	buffer := e.buffers[s.output]
	result, isExact = s.function(buffer, arguments)
	// result may be an argument, so it cannot become the buffer.
	if len(result) > cap(buffer) && len(result) <= MaxRetainedBufferSize {
		e.buffers[s.output] = make([]byte, 0, 2*len(result))
	}
	return result, isExact
}

func (e *Evaluator) runEngine(s *step) (result []byte, isExact bool) {
	// A defect in the engine costs a read from the source.
	defer func() { _ = recover() }()
	row := e.row[:0]
	for i, input := range s.inputs {
		if e.cells[input] == nil {
			row = append(row, sqltypes.NULL)
		} else {
			// The engine may append to an input.
			row = append(row, sqltypes.MakeTrusted(s.inputTypes[i], slices.Clip(e.cells[input])))
		}
	}
	e.row = row
	engine := engines.Get().(*evalengine.ExpressionEnv)
	engine.Row = row
	evaluated, err := engine.Evaluate(s.compiled)
	sqlValue := evaluated.Value(engineCollation)
	engines.Put(engine)
	if err != nil || sqlValue.IsNull() {
		return nil, err == nil
	}
	if sqlValue.Raw() == nil {
		return []byte{}, true
	}
	return sqlValue.Raw(), true
}
