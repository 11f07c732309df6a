package value

import (
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
)

// ColumnMetadata is one column of a TABLE_MAP event: enough to skip its values in a row image.
type ColumnMetadata struct {
	Type byte
	// Meta is the column's metadata. For CHAR, ENUM, SET and DECIMAL its first byte is the high one.
	Meta uint16
	// Size is the bytes of a fixed-size value, when Prefix is 0.
	Size int
	// Prefix is the bytes, 1 to 4, of the little-endian length before a variable-size value.
	Prefix int
}

// Binlog types that go-mysql has no name for.
const (
	binlogTypedArray        = 20  // the hidden column of a multi-valued index
	binlogBlobCompressed    = 140 // MariaDB
	binlogVarcharCompressed = 141 // MariaDB
)

// fixedSizes has the types with no metadata.
var fixedSizes = map[byte]int{
	mysql.MYSQL_TYPE_NULL: 0, mysql.MYSQL_TYPE_TINY: 1, mysql.MYSQL_TYPE_SHORT: 2, mysql.MYSQL_TYPE_INT24: 3,
	mysql.MYSQL_TYPE_LONG: 4, mysql.MYSQL_TYPE_LONGLONG: 8, mysql.MYSQL_TYPE_YEAR: 1, mysql.MYSQL_TYPE_DATE: 3,
	mysql.MYSQL_TYPE_NEWDATE: 3, mysql.MYSQL_TYPE_TIME: 3, mysql.MYSQL_TYPE_DATETIME: 8, mysql.MYSQL_TYPE_TIMESTAMP: 4,
}

// wholeSecondSizes has the types whose metadata is the digits of a second's fraction.
var wholeSecondSizes = map[byte]int{mysql.MYSQL_TYPE_TIME2: 3, mysql.MYSQL_TYPE_DATETIME2: 5, mysql.MYSQL_TYPE_TIMESTAMP2: 4}

// ParseColumnMetadata reads the type and metadata blocks of a TABLE_MAP event.
func ParseColumnMetadata(types, metadata []byte) ([]ColumnMetadata, error) {
	columns := make([]ColumnMetadata, len(types))
	for i, binlogType := range types {
		size := getMetadataSize(binlogType, metadata)
		if size > len(metadata) {
			return nil, fmt.Errorf("the table map's metadata ends at column %d of %d; the binlog is corrupt", i+1, len(types))
		}
		var ok bool
		columns[i], ok = decodeMetadata(binlogType, uint16(binaryformat.ReadLittleEndian(metadata[:size])))
		if !ok {
			return nil, fmt.Errorf("column %d of the table map has type %d with metadata %#x, which this version does not know; "+
				"change the column's type, or upgrade replicatord", i+1, binlogType, metadata[:size])
		}
		metadata = metadata[size:]
	}
	if len(metadata) > 0 {
		return nil, errors.New("the table map has more metadata than its columns use; the binlog is corrupt")
	}
	return columns, nil
}

func getMetadataSize(binlogType byte, metadata []byte) int {
	switch binlogType {
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_VAR_STRING, binlogVarcharCompressed, mysql.MYSQL_TYPE_STRING,
		mysql.MYSQL_TYPE_ENUM, mysql.MYSQL_TYPE_SET, mysql.MYSQL_TYPE_BIT, mysql.MYSQL_TYPE_NEWDECIMAL:
		return 2
	case binlogTypedArray: // the element's type, then that type's metadata
		if len(metadata) == 0 {
			return 1
		}
		if metadata[0] == mysql.MYSQL_TYPE_VARCHAR {
			return 4
		}
		return 1 + getMetadataSize(metadata[0], nil)
	}
	if _, plain := fixedSizes[binlogType]; plain {
		return 0
	}
	return 1
}

// decodeMetadata takes the metadata as a little-endian number.
func decodeMetadata(binlogType byte, meta uint16) (metadata ColumnMetadata, ok bool) {
	first := int(meta & 0xFF)
	second := int(meta >> 8)
	metadata = ColumnMetadata{Type: binlogType, Meta: meta}
	switch binlogType {
	case mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_DOUBLE:
		metadata.Size = first
		return metadata, first == 4 || first == 8
	case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_DATETIME2, mysql.MYSQL_TYPE_TIMESTAMP2:
		return newTemporalMetadata(binlogType, first), first <= binaryformat.MaxFraction
	case mysql.MYSQL_TYPE_BIT:
		return newBitMetadata(second*8 + first), first < 8 && second*8+first <= 64
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		metadata = newDecimalMetadata(first, second)
		return metadata, metadata.Size > 0
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_VAR_STRING, binlogVarcharCompressed:
		return newVarcharMetadata(binlogType, int(meta)), true
	case mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_ENUM, mysql.MYSQL_TYPE_SET:
		if realType := byte(first); realType == mysql.MYSQL_TYPE_ENUM || realType == mysql.MYSQL_TYPE_SET {
			return newLabelMetadata(realType, second), second >= 1 && second <= 8
		}
		return newCharMetadata((first&0x30^0x30)<<4 | second), byte(first|0x30) == mysql.MYSQL_TYPE_STRING
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_TINY_BLOB, mysql.MYSQL_TYPE_MEDIUM_BLOB, mysql.MYSQL_TYPE_LONG_BLOB,
		binlogBlobCompressed, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_VECTOR:
		return newBlobMetadata(binlogType, first), first >= 1 && first <= 4
	case binlogTypedArray:
		return newBlobMetadata(binlogType, 4), true
	}
	metadata.Size, ok = fixedSizes[binlogType]
	return metadata, ok
}

// ResolveSize returns m with the size that it has for column. That differs only for a TIME, DATETIME or
// TIMESTAMP with a fraction in MariaDB's format from before 10.1, whose size TABLE_MAP omits.
// A row with such a column, mapped or not, cannot be parsed without it.
func (m ColumnMetadata) ResolveSize(column Column) ColumnMetadata {
	sizes, isOldFormat := oldFractionSizes[m.Type]
	if !isOldFormat {
		return m
	}
	if fraction, _ := column.ParseSize(); fraction < len(sizes) {
		m.Size = sizes[fraction]
	}
	return m
}

// NeedsColumnDefinition reports whether ResolveSize can change m.
func (m ColumnMetadata) NeedsColumnDefinition() bool {
	_, isOldFormat := oldFractionSizes[m.Type]
	return isOldFormat
}

var oldFractionSizes = map[byte][binaryformat.MaxFraction + 1]int{
	mysql.MYSQL_TYPE_TIME:      {3, 4, 4, 5, 5, 5, 6},
	mysql.MYSQL_TYPE_DATETIME:  {8, 6, 6, 7, 7, 7, 8},
	mysql.MYSQL_TYPE_TIMESTAMP: {4, 5, 5, 6, 6, 7, 7},
}

// The constructors below serve ParseColumnMetadata, and give the metadata expected for a column.

func newFixedMetadata(binlogType byte) ColumnMetadata {
	return ColumnMetadata{Type: binlogType, Size: fixedSizes[binlogType]}
}

func newTemporalMetadata(binlogType byte, fraction int) ColumnMetadata {
	return ColumnMetadata{Type: binlogType, Meta: uint16(fraction), Size: wholeSecondSizes[binlogType] + binaryformat.GetFractionSize(fraction)}
}

func newBitMetadata(bits int) ColumnMetadata {
	return ColumnMetadata{Type: mysql.MYSQL_TYPE_BIT, Meta: uint16(bits/8<<8 | bits%8), Size: (bits + 7) / 8}
}

func newDecimalMetadata(precision, scale int) ColumnMetadata {
	return ColumnMetadata{Type: mysql.MYSQL_TYPE_NEWDECIMAL, Meta: uint16(precision<<8 | scale), Size: binaryformat.GetDecimalSize(precision, scale)}
}

func newLabelMetadata(realType byte, size int) ColumnMetadata {
	return ColumnMetadata{Type: mysql.MYSQL_TYPE_STRING, Meta: uint16(realType)<<8 | uint16(size), Size: size}
}

func newBlobMetadata(binlogType byte, prefix int) ColumnMetadata {
	return ColumnMetadata{Type: binlogType, Meta: uint16(prefix), Prefix: prefix}
}

func newVarcharMetadata(binlogType byte, maxBytes int) ColumnMetadata {
	metadata := ColumnMetadata{Type: binlogType, Meta: uint16(maxBytes), Prefix: 1}
	if maxBytes > 255 {
		metadata.Prefix = 2
	}
	return metadata
}

// newCharMetadata folds the two high bits of a long CHAR's length into the type byte, as the server does.
func newCharMetadata(maxBytes int) ColumnMetadata {
	metadata := newVarcharMetadata(mysql.MYSQL_TYPE_STRING, maxBytes)
	metadata.Meta = uint16(mysql.MYSQL_TYPE_STRING)<<8 ^ uint16(maxBytes&0x300)<<4 | uint16(maxBytes&0xFF)
	return metadata
}

// newStringMetadata returns the metadata of a text or binary column whose characters take up to maxLen bytes.
func newStringMetadata(column Column, maxLen int, isMariaDB bool) (ColumnMetadata, error) {
	length, _ := column.ParseSize()
	switch column.getStorageType() {
	case "char", "binary":
		return newCharMetadata(length * maxLen), nil
	case "varchar", "varbinary":
		return newVarcharMetadata(mysql.MYSQL_TYPE_VARCHAR, length*maxLen), nil
	case "tinytext", "tinyblob":
		return newBlobMetadata(mysql.MYSQL_TYPE_BLOB, 1), nil
	case "text", "blob":
		return newBlobMetadata(mysql.MYSQL_TYPE_BLOB, 2), nil
	case "mediumtext", "mediumblob":
		return newBlobMetadata(mysql.MYSQL_TYPE_BLOB, 3), nil
	case "longtext", "longblob":
		return newBlobMetadata(mysql.MYSQL_TYPE_BLOB, 4), nil
	case "geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon",
		"geometrycollection", "geomcollection":
		return newBlobMetadata(mysql.MYSQL_TYPE_GEOMETRY, 4), nil
	case "vector":
		if isMariaDB {
			return newVarcharMetadata(mysql.MYSQL_TYPE_VARCHAR, 4*length), nil
		}
		return newBlobMetadata(mysql.MYSQL_TYPE_VECTOR, 4), nil
	}
	return ColumnMetadata{}, errors.New("this version does not know the type; unmap the column, or upgrade replicatord")
}
