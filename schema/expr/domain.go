package expr

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/value"
)

// domain is a set of values that the server compares with each other in a way known here.
type domain struct {
	// name is equal for columns that compare with each other.
	name string
	// compare is nil if only the source can compare the values.
	compare comparer
	// encodeConstant returns a literal's msgpack, or nil if the server would convert it by rules of its own.
	encodeConstant func(literal operand) []byte
}

const (
	exactDomain    = "exact"
	doubleDomain   = "double"
	dateTimeDomain = "datetime"
)

var (
	// The server rounds a literal that has more digits than a DECIMAL.
	exactNumber = regexp.MustCompile(`^-?\d{0,35}(\.\d{0,30})?$`)
	// A quoted number is compared as a double, which holds 15 digits exactly.
	quotedInteger = regexp.MustCompile(`^-?\d{1,15}$`)
	// A YEAR reads smaller numbers as years of two digits.
	fullYear = regexp.MustCompile(`^(19[1-9]\d|20\d\d|21[0-4]\d)$`)
	// MySQL rounds a literal's fraction to that of the TIME column.
	timeOfDay = regexp.MustCompile(`^-?[0-7]?\d\d:[0-5]\d:[0-5]\d$`)
	anyText   = regexp.MustCompile(``)
)

var unknownDomain = domain{encodeConstant: newLiteralEncoder(nil, nil)}

func getDomain(column value.Column) domain {
	if column.IsInteger() {
		return domain{exactDomain, newTextComparer(compareDigits), newLiteralEncoder(exactNumber, quotedInteger)}
	}
	switch column.Type {
	case "decimal", "bit":
		return domain{exactDomain, newTextComparer(compareDigits), newLiteralEncoder(exactNumber, nil)}
	case "year":
		return domain{column.Type, newTextComparer(compareDigits), newLiteralEncoder(fullYear, fullYear)}
	case "float", "double":
		// With a declared scale, values that are near each other count as equal.
		if !strings.Contains(column.Definition, ",") {
			return domain{doubleDomain, compareDoubles, encodeDoubleLiteral}
		}
	case "date", "datetime", "timestamp":
		return domain{dateTimeDomain, newTextComparer(compareDateTimes), newLiteralEncoder(nil, anyText)}
	case "time":
		return domain{column.Type, newTextComparer(compareDigits), newLiteralEncoder(nil, timeOfDay)}
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return domain{"binary", newTextComparer(compareBytes), newLiteralEncoder(nil, anyText)}
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set":
		return domain{column.Collation, newTextComparer(getCollation(column).compare), newLiteralEncoder(nil, anyText)}
	}
	return unknownDomain
}

// newLiteralEncoder encodes as text the number literals that match numbers and the strings that match texts.
func newLiteralEncoder(numbers, texts *regexp.Regexp) func(operand) []byte {
	return func(literal operand) []byte {
		pattern := texts
		if literal.kind == numberLiteral {
			pattern = numbers
		}
		if pattern == nil || !pattern.MatchString(literal.text) {
			return nil
		}
		return msgp.AppendString(nil, literal.text)
	}
}

func encodeDoubleLiteral(literal operand) []byte {
	f, err := strconv.ParseFloat(literal.text, 64)
	if err != nil || literal.kind != numberLiteral || !exactNumber.MatchString(literal.text) && !strings.ContainsAny(literal.text, "eE") {
		return nil
	}
	return msgp.AppendFloat64(nil, f)
}

func isFloat(column value.Column) bool { return column.Type == "float" || column.Type == "double" }

func isInteger(column value.Column) bool {
	return getDomain(column).name == exactDomain && column.Type != "decimal"
}

// keepsSignedness reports whether a literal reads the same as a signed and, if the column is one, an unsigned BIGINT.
func keepsSignedness(column value.Column, literal string) bool {
	n, err := strconv.ParseInt(literal, 10, 64)
	return err == nil && (n >= 0 || column.Type != "bit" && !strings.Contains(column.Definition, "unsigned"))
}

// getCodecOptions selects the encoding that the column's comparer reads. As a key, a TIMESTAMP is in UTC.
func getCodecOptions(column value.Column) value.Options {
	if isFloat(column) {
		return value.Options{Type: "double"}
	}
	return value.Options{Type: "string", IsKey: column.Type == "timestamp"}
}
