package value

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
)

// dateTimeColumn is a DATE, TIME or DATETIME.
type dateTimeColumn struct {
	fraction int
	parse    func(cell []byte) (binaryformat.DateTime, bool)
	print    func(m binaryformat.DateTime, dst []byte, fraction int) []byte
	// writeText is nil for a datetime field.
	writeText Encoder
}

type dateTimeReader func(src []byte, fraction int) binaryformat.DateTime

var errFraction = errors.New("a second has at most six digits of fraction")

func newDateTimeConversion(column Column, options Options) (conversion, error) {
	c := &dateTimeColumn{parse: binaryformat.ParseDateTime, print: binaryformat.DateTime.AppendDateTime, writeText: newStringWriter(options.Type)}
	c.fraction, _ = column.ParseSize()
	if c.fraction > binaryformat.MaxFraction {
		return conversion{}, errFraction
	}
	var readers map[ColumnMetadata]dateTimeReader
	switch column.Type {
	case "date":
		c.print = func(m binaryformat.DateTime, dst []byte, _ int) []byte { return m.AppendDate(dst) }
		readers = map[ColumnMetadata]dateTimeReader{newFixedMetadata(mysql.MYSQL_TYPE_DATE): binaryformat.ReadDate, newFixedMetadata(mysql.MYSQL_TYPE_NEWDATE): binaryformat.ReadDate}
	case "time":
		if c.writeText == nil {
			return conversion{}, newLossyTypeError(options.Type, typeString)
		}
		c.parse = binaryformat.ParseTime
		c.print = binaryformat.DateTime.AppendTime
		readers = map[ColumnMetadata]dateTimeReader{
			newTemporalMetadata(mysql.MYSQL_TYPE_TIME2, c.fraction):     binaryformat.ReadTime,
			newFixedMetadata(mysql.MYSQL_TYPE_TIME).ResolveSize(column): binaryformat.ReadOldTime,
		}
	default:
		readers = map[ColumnMetadata]dateTimeReader{
			newTemporalMetadata(mysql.MYSQL_TYPE_DATETIME2, c.fraction):     binaryformat.ReadDateTime,
			newFixedMetadata(mysql.MYSQL_TYPE_DATETIME).ResolveSize(column): binaryformat.ReadOldDateTime,
		}
	}
	if c.writeText == nil && options.Type != typeDatetime {
		return conversion{}, newLossyTypeError(options.Type, typeString, typeDatetime)
	}
	return conversion{
		keyFormat:     c.formatType(column.Type),
		fieldType:     typeString,
		fromText:      c.encodeCell,
		fromImage:     func(metadata ColumnMetadata) Encoder { return c.newImageEncoder(metadata, readers[metadata], column) },
		formatLiteral: c.formatLiteral,
	}, nil
}

// formatType returns the key format of a column of columnType.
func (c *dateTimeColumn) formatType(columnType string) string {
	switch {
	case c.writeText == nil:
		return "a datetime value"
	case c.fraction == 0:
		return "a " + strings.ToUpper(columnType)
	}
	return fmt.Sprintf("a %s(%d)", strings.ToUpper(columnType), c.fraction)
}

func (c *dateTimeColumn) newImageEncoder(metadata ColumnMetadata, read dateTimeReader, column Column) Encoder {
	if read == nil || !isFormatCompatible(metadata, column) {
		return nil
	}
	return func(dst, src []byte) ([]byte, error) {
		if len(src) != metadata.Size {
			return dst, errMalformed
		}
		return c.write(dst, read(src, c.fraction))
	}
}

// isFormatCompatible distinguishes a DATETIME(6) from an old DATETIME, which has the same size and no fraction.
// Only MariaDB has fractions in the old formats, and it marks them in the definition.
func isFormatCompatible(metadata ColumnMetadata, column Column) bool {
	_, isOldFormat := oldFractionSizes[metadata.Type]
	fraction, _ := column.ParseSize()
	return !isOldFormat || fraction == 0 || column.hasAttribute("mariadb-5.3")
}

func (c *dateTimeColumn) encodeCell(dst, cell []byte) ([]byte, error) {
	m, ok := c.parse(cell)
	if !ok {
		return dst, errMalformed
	}
	return c.write(dst, m)
}

func (c *dateTimeColumn) write(dst []byte, m binaryformat.DateTime) ([]byte, error) {
	if c.writeText == nil {
		return writeDatetime(dst, m)
	}
	return rewriteTail(c.print(m, dst, c.fraction), len(dst), c.writeText)
}

// formatLiteral rejects a cell with more precision than the column, which printing would truncate.
func (c *dateTimeColumn) formatLiteral(cell []byte) (string, bool) {
	m, ok := c.parse(cell)
	text := c.print(m, nil, c.fraction)
	reencoded, _ := c.parse(text)
	return "'" + string(text) + "'", ok && reencoded == m
}
