package evaluator

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"vitess.io/vitess/go/mysql/collations"
	"vitess.io/vitess/go/sqltypes"
	"vitess.io/vitess/go/vt/sqlparser"
	"vitess.io/vitess/go/vt/vtgate/evalengine"

	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/value"
)

// engineCollation is utf8mb4_0900_bin. The engine gets all text in UTF-8, and compares only bytes.
const engineCollation collations.ID = 309

// maxNodeCount bounds the size of a program, and the depth of the recursion that compiles it.
const maxNodeCount = 1000

// kind is the class of an SQL type.
type kind uint8

const (
	nullKind kind = iota
	integerKind
	decimalKind
	doubleKind
	textKind
	binaryKind
	dateKind
	dateTimeKind
	timeKind
	jsonKind
	// opaqueKind can only be tested for NULL, or become a JSON value.
	opaqueKind
)

// node is a compiled subexpression: a tree for the engine, whose leaves are cells, and its type.
type node struct {
	tree sqlparser.Expr
	valueType
}

type valueType struct {
	kind kind
	// scale is the number of fractional digits of a decimal or a time. integerDigits bounds the other digits of a number.
	scale, integerDigits int
	// mayBeUnsigned is set for an integer whose type on the source may be unsigned. In the engine it is signed.
	mayBeUnsigned bool
	// isBoolean is set for the result of a predicate, which JSON represents as true or false.
	isBoolean bool
	// hasUnknownText is set if servers differ on the text of the value, as for a ZEROFILL column.
	hasUnknownText bool
	// hasHiddenDigits is set for a quotient, for which the source may have more digits than its scale.
	hasHiddenDigits bool
	isTimestamp     bool
	textType
}

// cellReference is a leaf of a tree.
type cellReference struct {
	cell       int
	engineType sqltypes.Type
	scale      int
}

// compiler records the first unsupported construct in err, and then returns arbitrary nodes.
type compiler struct {
	program    *Program
	analysis   *expr.Analysis
	operands   []value.Column
	session    *value.Session
	settings   value.ExpressionSettings
	metadata   *value.ServerMetadata
	references map[*sqlparser.ColName]cellReference
	// isConstant has an element for each cell.
	isConstant []bool
	// current is the subexpression that is being compiled.
	current   sqlparser.Expr
	nodeCount int
	err       error
}

// Compile compiles analysis for operands, which follow its Columns. result is the source's description of the
// value. The error names the first construct that only the source can evaluate.
func Compile(analysis *expr.Analysis, operands []value.Column, result value.Column, session *value.Session, metadata *value.ServerMetadata) (*Program, error) {
	c := &compiler{
		program:  &Program{maxValueSize: min(maxValueSize, session.Expressions.MaxAllowedPacket)},
		analysis: analysis, operands: operands, session: session, settings: session.Expressions, metadata: metadata,
		references: map[*sqlparser.ColName]cellReference{}, current: analysis.GetTree(),
	}
	for _, operand := range operands {
		codec, err := value.NewCodec(operand, getOperandOptions(operand), metadata)
		if err != nil {
			return nil, fmt.Errorf("the type of column %s", value.QuoteName(operand.Name))
		}
		c.program.OperandCodecs = append(c.program.OperandCodecs, codec)
		c.addCell(nil, false)
	}
	c.program.resultCell = c.materializeCell(c.convertToResult(c.compileRaw(analysis.GetTree()), result))
	if c.err != nil {
		return nil, c.err
	}
	return c.program, nil
}

// requireSupported marks the current subexpression as unsupported unless condition holds, and returns whether compilation can continue.
func (c *compiler) requireSupported(condition bool) bool {
	switch {
	case condition || c.err != nil:
	case c.nodeCount > maxNodeCount:
		c.err = errors.New("its length")
	default:
		c.err = fmt.Errorf("%.80s", sqlparser.String(c.current))
	}
	return c.err == nil
}

func (c *compiler) rejectExpression() node {
	c.requireSupported(false)
	return nullNode
}

var nullNode = node{tree: &sqlparser.NullVal{}}

// convertToResult gives n the representation of a cell of result.
func (c *compiler) convertToResult(n node, result value.Column) node {
	resultType := getColumnType(result)
	switch {
	case n.kind == nullKind:
	case resultType.kind == decimalKind && n.isExact():
		c.requireSupported(n.scale == resultType.scale || n.scale < resultType.scale && !n.hasHiddenDigits)
	case resultType.kind == integerKind && result.Type != "bit":
		c.requireSupported(n.isExact() && n.scale == 0 && !n.hasHiddenDigits)
	case resultType.kind == doubleKind:
		c.requireSupported(n.kind == doubleKind && result.Type == "double")
	case n.kind != resultType.kind || n.scale != resultType.scale:
		return c.rejectExpression()
	case result.Charset != "" && result.Charset != "utf8mb4":
		encode, err := c.metadata.NewCharsetEncoder(result.Charset)
		c.requireSupported(err == nil)
		return c.transformText(n, n.valueType, encode)
	}
	return n
}

func (c *compiler) addCell(content []byte, isConstant bool) int {
	c.program.initialCells = append(c.program.initialCells, content)
	c.isConstant = append(c.isConstant, isConstant)
	return len(c.isConstant) - 1
}

// addStep returns the cell of the step's result. If its inputs are constant, the step runs now.
func (c *compiler) addStep(s step) int {
	isConstant := !slices.ContainsFunc(s.inputs, func(cell int) bool { return !c.isConstant[cell] })
	s.output = c.addCell(nil, isConstant)
	switch {
	case c.err != nil:
	case isConstant:
		evaluator := c.program.NewEvaluator()
		c.requireSupported(evaluator.runStep(&s))
		c.program.initialCells[s.output] = evaluator.cells[s.output]
	default:
		c.program.steps = append(c.program.steps, s)
	}
	return s.output
}

var engineTypes = map[kind]sqltypes.Type{integerKind: sqltypes.Int64, decimalKind: sqltypes.Decimal, doubleKind: sqltypes.Float64, binaryKind: sqltypes.VarBinary}

// newCellNode returns the node that reads cell as a value of valueType.
func (c *compiler) newCellNode(cell int, valueType valueType) node {
	engineType, isListed := engineTypes[valueType.kind]
	if !isListed {
		engineType = sqltypes.VarChar
	}
	return node{tree: c.newReference(cellReference{cell, engineType, valueType.scale}), valueType: valueType}
}

func (c *compiler) newReference(reference cellReference) sqlparser.Expr {
	leaf := sqlparser.NewColName("cell")
	c.references[leaf] = reference
	return leaf
}

func (c *compiler) newConstant(text string, valueType valueType) node {
	return c.newCellNode(c.addCell(append([]byte{}, text...), true), valueType)
}

// materializeCell returns the cell that holds the value of n.
func (c *compiler) materializeCell(n node) int {
	if leaf, isLeaf := n.tree.(*sqlparser.ColName); isLeaf {
		return c.references[leaf].cell
	}
	if c.err != nil || n.kind == nullKind {
		return c.addCell(nil, true)
	}
	var s step
	var err error
	s.compiled, err = evalengine.Translate(n.tree, &evalengine.Config{
		Collation:         engineCollation,
		Environment:       getEngineEnvironment(),
		NoConstantFolding: true,
		ResolveColumn: func(leaf *sqlparser.ColName) (int, error) {
			s.inputs = append(s.inputs, c.references[leaf].cell)
			s.inputTypes = append(s.inputTypes, c.references[leaf].engineType)
			return len(s.inputs) - 1, nil
		},
		ResolveType: func(leaf sqlparser.Expr) (evalengine.Type, bool) {
			return c.references[leaf.(*sqlparser.ColName)].getType(), true
		},
	})
	c.requireSupported(err == nil)
	return c.addStep(s)
}

func (r cellReference) getType() evalengine.Type {
	switch r.engineType {
	case sqltypes.VarChar:
		return evalengine.NewType(r.engineType, engineCollation)
	case sqltypes.Decimal:
		return evalengine.NewTypeEx(r.engineType, collations.CollationBinaryID, true, maxDecimalDigits, int32(r.scale), nil)
	}
	return evalengine.NewTypeEx(r.engineType, collations.CollationBinaryID, true, int32(r.scale), 0, nil)
}

// reinterpretText returns the node that reads the text of n as a value of valueType.
func (c *compiler) reinterpretText(n node, valueType valueType) node {
	return c.newCellNode(c.materializeCell(n), valueType)
}

// newCallNode returns the node of a step that runs a function. s has no inputs yet.
func (c *compiler) newCallNode(s step, resultType valueType, arguments ...node) node {
	for _, argument := range arguments {
		s.inputs = append(s.inputs, c.materializeCell(argument))
	}
	return c.newCellNode(c.addStep(s), resultType)
}

// transformText applies convert to the text of n, unless that is NULL.
func (c *compiler) transformText(n node, resultType valueType, convert func(dst, text []byte) ([]byte, bool)) node {
	return c.newCallNode(step{function: func(dst []byte, arguments [][]byte) ([]byte, bool) { return convert(dst, arguments[0]) }}, resultType, n)
}

// restrictDomain restricts n to NULL and to the values that satisfy isInDomain.
func (c *compiler) restrictDomain(n node, isInDomain func(text []byte) bool) node {
	return c.newCallNode(step{function: func(_ []byte, arguments [][]byte) ([]byte, bool) { return arguments[0], isInDomain(arguments[0]) }}, n.valueType, n)
}

// excludeNull restricts n to the values other than NULL.
func (c *compiler) excludeNull(n node) node {
	isNotNull := func(_ []byte, arguments [][]byte) ([]byte, bool) { return arguments[0], arguments[0] != nil }
	return c.newCallNode(step{function: isNotNull, acceptsNull: true}, n.valueType, n)
}

// newEngineCall returns the tree of a call of one of the engine's functions.
func newEngineCall(name string, arguments ...node) sqlparser.Expr {
	call := &sqlparser.FuncExpr{Name: sqlparser.NewIdentifierCI(name)}
	for _, argument := range arguments {
		call.Exprs = append(call.Exprs, argument.tree)
	}
	return call
}

// compile returns the node of tree, restricted to the values that every operation on its kind supports.
func (c *compiler) compile(tree sqlparser.Expr) node {
	n := c.compileRaw(tree)
	if column := c.findOperand(tree); column != nil {
		return c.guardOperand(n, column)
	}
	return n
}

func (c *compiler) compileList(trees []sqlparser.Expr) []node {
	nodes := make([]node, len(trees))
	for i, tree := range trees {
		nodes[i] = c.compile(tree)
	}
	return nodes
}

// compileRaw is compile without the restrictions on a column's value. The engine must not get its result.
func (c *compiler) compileRaw(tree sqlparser.Expr) node {
	c.nodeCount++
	if !c.requireSupported(c.nodeCount <= maxNodeCount) {
		return nullNode
	}
	parent := c.current
	c.current = tree
	defer func() { c.current = parent }()
	switch tree := tree.(type) {
	case *sqlparser.NullVal:
		return nullNode
	case sqlparser.BoolVal, *sqlparser.Literal:
		return c.compileLiteral(tree)
	case *sqlparser.ColName:
		cell := c.analysis.FindOperand(tree)
		return c.newCellNode(cell, getColumnType(c.operands[cell]))
	case *sqlparser.BinaryExpr:
		return c.compileArithmetic(tree.Operator, c.compile(tree.Left), c.compile(tree.Right))
	case *sqlparser.UnaryExpr:
		return c.compileUnary(tree)
	case *sqlparser.CaseExpr:
		return c.compileCase(tree)
	case *sqlparser.CastExpr:
		return c.compileCast(tree.Expr, tree.Type)
	case *sqlparser.ConvertExpr:
		return c.compileCast(tree.Expr, tree.Type)
	case *sqlparser.SubstrExpr:
		return c.compileSubstring(tree)
	case *sqlparser.TrimFuncExpr:
		return c.compileTrim(tree)
	case *sqlparser.IntervalDateExpr:
		return c.compileInterval(tree)
	case *sqlparser.FuncExpr:
		return c.compileCall(tree)
	case sqlparser.Callable:
		return c.compileJSONFunction(tree)
	}
	return c.compilePredicate(tree)
}

// functionGroup compiles the calls of functions that have one signature.
type functionGroup struct {
	names                              string
	minArgumentCount, maxArgumentCount int
	compile                            func(name string, arguments []sqlparser.Expr) node
}

func (c *compiler) compileCall(call *sqlparser.FuncExpr) node {
	name := call.Name.Lowered()
	for _, group := range slices.Concat(c.listBranchFunctions(), c.listNumberFunctions(), c.listTextFunctions(), c.listDateFunctions()) {
		if slices.Contains(strings.Fields(group.names), name) && len(call.Exprs) >= group.minArgumentCount && len(call.Exprs) <= group.maxArgumentCount {
			return group.compile(name, call.Exprs)
		}
	}
	return c.rejectExpression()
}
