package value

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
	"github.com/replicatord/replicatord/schema/value/internal/jsondoc"
	"github.com/replicatord/replicatord/schema/value/internal/sqltext"
)

// newJSONConversion converts a JSON column, or a path into text that contains JSON.
func newJSONConversion(column Column, options Options, serverMetadata *ServerMetadata) (conv conversion, err error) {
	if column.Type != "json" && (!column.isText() || column.hasLabels()) {
		return conv, errors.New("a path needs a JSON or text column; remove it")
	}
	if options.IsKey {
		return conv, errors.New("JSON cannot be part of a key; use a generated column with a unique index")
	}
	var path jsondoc.Path
	if options.Path != "" {
		path, err = jsondoc.ParsePath(options.Path)
		if err != nil {
			return conv, err
		}
	}
	dialect, err := serverMetadata.dialects.get("")
	if err != nil {
		return conv, err
	}
	write := newJSONWriter(options.Type, options.Null)
	if options.Path == "" && (options.Type == typeString || options.Type == typeVarbinary) {
		write = newStringWriter(options.Type)
	}
	if column.isText() {
		if options.Path != "" {
			write = newPathWriter(path, column, dialect, write)
		}
		conv, err = newTextConversionTo(write, column, false, serverMetadata)
	} else {
		conv = newBinaryJSONConversion(column, path, dialect, write)
	}
	conv.fieldType = typeAny
	conv.formatLiteral = nil
	if !serverMetadata.isMariaDB && dialect != (jsondoc.Dialect{}) {
		conv.signature = fmt.Sprint("json:", dialect)
	}
	return conv, err
}

func newBinaryJSONConversion(column Column, path jsondoc.Path, dialect jsondoc.Dialect, write Encoder) conversion {
	printImage := printer(func(dst, src []byte) ([]byte, error) { return dialect.Print(dst, src, path) })
	conv := conversion{fromText: write, fromImage: requireMetadata(newBlobMetadata(mysql.MYSQL_TYPE_JSON, 4), printImage.encodeWith(write))}
	if len(path) > 0 {
		conv.fromResult = newPathWriter(path, column, dialect, write)
		conv.selectExpr = "JSON_EXTRACT(" + column.formatOperand() + ", " + sqltext.QuoteText("utf8mb4", []byte(path.String())) + ")"
	}
	return conv
}

var jsonNull = []byte("null")

// newPathWriter passes the value at path in a JSON text to write. Invalid JSON counts as null,
// except from an expression: MariaDB puts a BIT or a ZEROFILL number into a document as it prints it.
func newPathWriter(path jsondoc.Path, column Column, dialect jsondoc.Dialect, write Encoder) Encoder {
	syntax := jsondoc.Strict
	if column.Type == "json" {
		syntax = jsondoc.Lenient
	}
	return func(dst, doc []byte) ([]byte, error) {
		text, err := path.Find(doc, syntax, dialect)
		switch {
		case errors.Is(err, jsondoc.ErrTooDeep):
			return dst, err
		case err != nil && column.IsExpression:
			return dst, fmt.Errorf("%w; CAST a BIT or ZEROFILL member AS UNSIGNED", err)
		case err != nil || text == nil:
			return write(dst, jsonNull)
		}
		return write(dst, text)
	}
}

// newJSONWriter encodes the text of one JSON value, if fieldType accepts its kind.
func newJSONWriter(fieldType string, null []byte) Encoder {
	acceptKind := func(kind string, otherTypes ...string) Encoder {
		if fieldType == "" || fieldType == typeAny || slices.Contains(otherTypes, fieldType) {
			return jsondoc.Pack
		}
		return newJSONTypeErrorWriter(kind, fieldType)
	}
	object := acceptKind("object", typeMap)
	array := acceptKind("array", typeArray)
	boolean := acceptKind("boolean", typeBoolean, typeScalar)
	number := newJSONNumberWriter(fieldType)
	text := printer(unquote).encodeWith(newJSONStringWriter(fieldType))
	return func(dst, src []byte) ([]byte, error) {
		src = bytes.Trim(src, " \t\r\n")
		switch {
		case len(src) == 0:
			return dst, jsondoc.ErrInvalid
		case src[0] == '{':
			return object(dst, src)
		case src[0] == '[':
			return array(dst, src)
		case src[0] == '"':
			return text(dst, src)
		case src[0] == 't' || src[0] == 'f':
			return boolean(dst, src)
		case bytes.Equal(src, jsonNull):
			return append(dst, null...), nil
		}
		return number(dst, src)
	}
}

func newJSONTypeErrorWriter(kind, fieldType string) Encoder {
	err := fmt.Errorf("a JSON %s does not fit a field of type %s; fix the value, or declare the field as any", kind, fieldType)
	return func(dst, _ []byte) ([]byte, error) { return dst, err }
}

func unquote(dst, quoted []byte) ([]byte, error) {
	if _, err := jsondoc.Path(nil).Find(quoted, jsondoc.Lenient, jsondoc.Dialect{}); err != nil {
		return dst, err
	}
	return jsondoc.Unescape(dst, quoted[1:len(quoted)-1]), nil
}

// newJSONStringWriter encodes the text of a JSON string, which may represent a decimal, UUID or datetime.
func newJSONStringWriter(fieldType string) Encoder {
	switch fieldType {
	case typeDecimal:
		return writeDecimal
	case typeUUID:
		return writeUUIDText
	case typeDatetime:
		return writeDatetimeText
	}
	if write := newStringWriter(fieldType); write != nil {
		return write
	}
	return newJSONTypeErrorWriter("string", fieldType)
}

var errNotDatetime = errors.New("the value is not a date such as 2031-04-05 or 2031-04-05 06:07:08; fix it, or declare the field as string")

func writeDatetimeText(dst, text []byte) ([]byte, error) {
	m, ok := binaryformat.ParseDateTime(text)
	if !ok {
		return dst, errNotDatetime
	}
	return writeDatetime(dst, m)
}

func newJSONNumberWriter(fieldType string) Encoder {
	switch fieldType {
	case "", typeAny, typeScalar, typeNumber:
		return jsondoc.Pack
	case typeUnsigned, typeInteger, typeBoolean:
		return printer(printWithoutExponent).encodeWith(newDigitsWriter(newIntegerWriter(fieldType)))
	case typeDecimal:
		return printer(printWithoutExponent).encodeWith(writeDecimal)
	case typeDouble:
		return writeNumberAsDouble
	}
	return newJSONTypeErrorWriter("number", fieldType)
}

func printWithoutExponent(dst, number []byte) ([]byte, error) {
	if !bytes.ContainsAny(number, "eE") {
		return append(dst, number...), nil
	}
	f, err := parseJSONNumber(number)
	return strconv.AppendFloat(dst, f, 'f', -1, 64), err
}

func writeNumberAsDouble(dst, number []byte) ([]byte, error) {
	if abs, isNegative, ok := binaryformat.ParseInteger(number); ok {
		return writeIntegerAsDouble(dst, abs, isNegative)
	}
	f, err := parseJSONNumber(number)
	if err != nil {
		return dst, err
	}
	return msgp.AppendFloat64(dst, f), nil
}

func parseJSONNumber(number []byte) (float64, error) {
	f, err := strconv.ParseFloat(msgp.UnsafeString(number), 64)
	if err != nil || !isFinite(f) {
		return 0, jsondoc.ErrRange
	}
	return f, nil
}
