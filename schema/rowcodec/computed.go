package rowcodec

import (
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/expr/evaluator"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// computedCell encodes the value of an expression from the cells of its operands.
type computedCell struct {
	parser   *imageParser
	operands []columnReader
	// evaluator is nil if only the source can evaluate the expression.
	evaluator *evaluator.Evaluator
	encode    value.Encoder
	null      []byte
	// packedOperands holds the msgpack values of the operands of one image.
	packedOperands []byte
}

func (p *imageParser) newComputedCell(table *schema.Table, metadata []value.ColumnMetadata, encoder *mapping.FieldEncoder) (*computedCell, error) {
	expression := encoder.Expression
	c := &computedCell{parser: p, encode: encoder.Codec.GetResultEncoder(), null: encoder.Codec.GetNull()}
	var err error
	c.operands, err = p.newColumnReaders(table, metadata, expression.Operands)
	for i := range c.operands {
		c.operands[i].cell = p.selectColumn(table, c.operands[i].Column)
	}
	if expression.Program != nil {
		c.evaluator = expression.Program.NewEvaluator()
	}
	return c, err
}

// appendOperandReaders appends the operands of the expressions among readers.
func appendOperandReaders(readers []columnReader) []columnReader {
	for _, reader := range readers {
		if reader.computed != nil {
			readers = append(readers, reader.computed.operands...)
		}
	}
	return readers
}

// appendValue follows columnReader.appendValue. A value that cannot be computed counts as absent if
// its operands have not changed, which matters only for an update.
func (c *computedCell) appendValue(dst []byte, cells []cell) ([]byte, error) {
	result, isExact := c.evaluateImage(cells)
	switch {
	case isExact && result == nil:
		return append(dst, c.null...), nil
	case isExact:
		extended, err := c.encode(dst, result)
		if err != nil {
			return dst, err
		}
		return extended, nil
	case c.parser.areUnchanged(c.operands):
		return dst, errAbsent
	}
	return dst, value.ErrValueUnavailable
}

func (c *computedCell) evaluateImage(cells []cell) (result []byte, isExact bool) {
	if c.evaluator == nil {
		return nil, false
	}
	packed := c.packedOperands[:0]
	for i := range c.operands {
		var err error
		packed, err = c.operands[i].appendValue(packed, cells)
		if err != nil {
			return nil, false
		}
	}
	if cap(packed) <= evaluator.MaxRetainedBufferSize {
		c.packedOperands = packed
	}
	return c.evaluator.Evaluate(packed)
}
