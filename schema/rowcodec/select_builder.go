package rowcodec

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// SelectBuilder builds the SELECT statements for one table, and converts their result rows.
type SelectBuilder struct {
	table                    *mapping.BoundTable
	selectList               []string
	keyReaders, valueReaders []cellReader
	// filterCell is the index of the filter's result in a row, or -1.
	filterCell int
	mask       rowMask
	buffer     []byte
}

// cellReader encodes a cell of a result row, or a constant if cell is -1.
type cellReader struct {
	*mapping.FieldEncoder
	cell   int
	encode value.Encoder
}

// NewSelectBuilder returns a builder for the rows of table, or with keysOnly for their keys. The filter
// is a result column and not a condition, so that the rows that a SELECT examines are bounded.
func NewSelectBuilder(table *mapping.BoundTable, keysOnly bool) *SelectBuilder {
	b := &SelectBuilder{table: table, filterCell: -1, mask: rowMask{substitutes: map[int]string{}}}
	b.keyReaders = b.newCellReaders(table.KeyEncoders)
	if !keysOnly {
		b.valueReaders = b.newCellReaders(table.ValueEncoders)
	}
	if b.hasFilter() {
		b.filterCell = b.addExpression(b.formatFilter())
	}
	if len(table.FilterEncoders) > 0 && table.FilterEncoders[0].Expression != nil {
		b.mask.substitutes[b.filterCell] = "TRUE"
	}
	return b
}

func (b *SelectBuilder) hasFilter() bool { return b.table.Filter != nil || b.table.Bounds != nil }

func (b *SelectBuilder) formatFilter() string {
	var conditions []string
	for _, bound := range b.table.Bounds {
		conditions = append(conditions, "("+bound.FormatCondition()+") IS TRUE")
	}
	switch {
	case b.table.Filter == nil:
	case b.table.Session != nil:
		conditions = append(conditions, b.table.Filter.GetPortableSQL()+" IS TRUE")
	default:
		conditions = append(conditions, b.table.Filter.GetSQL()+" IS TRUE")
	}
	return strings.Join(conditions, " AND ")
}

// GetTable returns the table that the statements read.
func (b *SelectBuilder) GetTable() *mapping.BoundTable { return b.table }

// GetValueCell returns the cell of a result row for the table's ValueEncoders[index], which must have a codec.
func (b *SelectBuilder) GetValueCell(cells [][]byte, index int) []byte {
	return cells[b.valueReaders[index].cell]
}

func (b *SelectBuilder) newCellReaders(encoders []mapping.FieldEncoder) []cellReader {
	readers := make([]cellReader, len(encoders))
	for i := range encoders {
		readers[i] = cellReader{FieldEncoder: &encoders[i], cell: -1}
		if codec := encoders[i].Codec; codec != nil {
			expression := codec.GetSelectExpression()
			if encoders[i].Expression != nil && b.hasFilter() {
				// The filter may exclude the rows for which the expression raises an error.
				expression = "IF(" + b.formatFilter() + ", " + expression + ", NULL)"
			}
			readers[i].cell = b.addExpression(expression)
			if encoders[i].Expression != nil {
				b.mask.substitutes[readers[i].cell] = "NULL"
			}
			readers[i].encode = codec.GetTextEncoder()
		}
	}
	return readers
}

// addExpression appends expression to the select list, and returns its index.
func (b *SelectBuilder) addExpression(expression string) int {
	b.selectList = append(b.selectList, expression)
	return len(b.selectList) - 1
}

func (b *SelectBuilder) quoteColumn(column int) string {
	return value.QuoteName(b.table.Version.Table.Columns[column].Name)
}

// buildSelect returns a statement up to its WHERE. It forces the index indexName, unless that is "".
func (b *SelectBuilder) buildSelect(indexName string) string {
	statement := "SELECT " + strings.Join(b.mask.maskSelectList(b.selectList), ", ") + " FROM " + schema.QuoteName(b.table.Version.Table.Name)
	if indexName != "" {
		statement += " FORCE INDEX (" + value.QuoteName(indexName) + ")"
	}
	return statement
}

// BuildKeyQuery returns a SELECT whose result includes the rows with keys. It returns "" if the table
// cannot contain any of them.
func (b *SelectBuilder) BuildKeyQuery(keys [][]byte) string {
	condition := b.buildDenseRangeCondition(keys)
	if condition == "" {
		condition = b.buildKeyListCondition(keys)
	}
	if condition == "" {
		return ""
	}
	// A secondary index is not forced, because the stream may not have reached its removal.
	indexName := ""
	if b.table.ScanKey.Name == schema.PrimaryKey {
		indexName = schema.PrimaryKey
	}
	return b.buildSelect(indexName) + " WHERE " + condition
}

func (b *SelectBuilder) buildKeyListCondition(keys [][]byte) string {
	keyParts := b.table.ScanKeyParts
	// With a Session, a date needs more than a literal.
	isList := len(keyParts) == 1 && (b.table.Session == nil || !b.table.GetSourceColumn(b.keyReaders[keyParts[0]].FieldEncoder).IsDate())
	var items []string
	for _, key := range keys {
		terms := b.formatKeyLiterals(key)
		if !isList {
			for i := range terms {
				terms[i] = b.keyReaders[keyParts[i]].Codec.BuildComparison("=", terms[i])
			}
		}
		if terms != nil {
			items = append(items, strings.Join(terms, " AND "))
		}
	}
	if isList && items != nil {
		return b.quoteColumn(b.keyReaders[keyParts[0]].Column) + " IN (" + strings.Join(items, ",") + ")"
	}
	return strings.Join(items, " OR ")
}

// formatKeyLiterals returns a literal for each column of the scan key, or nil if no row can have key.
func (b *SelectBuilder) formatKeyLiterals(key []byte) []string {
	parts := b.table.Mapping.Space.SplitKey(key)
	for i, reader := range b.keyReaders {
		if reader.Codec == nil && !bytes.Equal(parts[i], reader.Constant) {
			return nil
		}
	}
	literals := make([]string, len(b.table.ScanKeyParts))
	for i, keyPart := range b.table.ScanKeyParts {
		literal, ok := b.keyReaders[keyPart].Codec.FormatKeyLiteral(parts[keyPart])
		if !ok {
			return nil
		}
		literals[i] = literal
	}
	return literals
}

// buildDenseRangeCondition returns a BETWEEN if keys are integers with small gaps, or else "". The
// source executes it several times faster than a list.
func (b *SelectBuilder) buildDenseRangeCondition(keys [][]byte) string {
	const maxAverageGap = 4
	reader := &b.keyReaders[0]
	if len(b.keyReaders) != 1 || len(keys) < 2 || !mapping.IsIntegerType(reader.GetFieldType()) ||
		!b.table.Version.Table.Columns[reader.Column].IsInteger() {
		return ""
	}
	minKey := uint64(math.MaxUint64)
	maxKey := uint64(0)
	for _, key := range keys {
		number, _, err := msgp.ReadUint64Bytes(key[1:])
		if err != nil {
			return ""
		}
		minKey = min(minKey, number)
		maxKey = max(maxKey, number)
	}
	if maxKey-minKey > maxAverageGap*uint64(len(keys)) {
		return ""
	}
	return fmt.Sprintf("%s BETWEEN %d AND %d", b.quoteColumn(reader.Column), minKey, maxKey)
}

// ConvertRow converts a result row to an Insert or a ConversionError, or to NoChange if the filter
// rejects it. The change is valid until the next call.
func (b *SelectBuilder) ConvertRow(cells [][]byte) change.Change {
	row := change.Change{Table: b.table}
	if b.filterCell >= 0 && string(cells[b.filterCell]) != "1" {
		return row
	}
	b.buffer = msgp.AppendArrayHeader(b.buffer[:0], uint32(len(b.keyReaders)))
	err := b.appendValues(b.keyReaders, cells)
	if err == nil {
		keySize := len(b.buffer)
		err = b.appendValues(b.valueReaders, cells)
		row.Kind = change.Insert
		row.Key = b.buffer[:keySize]
		row.Values = b.buffer[keySize:]
	}
	if message, isMasked := b.mask.errorsByKey[string(row.Key)]; isMasked {
		err = errors.New(message)
	}
	if err != nil {
		row.Kind = change.ConversionError
		row.Values = []byte(err.Error())
	}
	return row
}

func (b *SelectBuilder) appendValues(readers []cellReader, cells [][]byte) error {
	for i := range readers {
		reader := &readers[i]
		switch {
		case reader.cell < 0:
			b.buffer = append(b.buffer, reader.Constant...)
		case cells[reader.cell] == nil:
			b.buffer = append(b.buffer, reader.Codec.GetNull()...)
		default:
			extended, err := reader.encode(b.buffer, cells[reader.cell])
			if err != nil {
				return b.table.WrapConversionError(reader.FieldEncoder, err)
			}
			b.buffer = extended
		}
	}
	return nil
}
