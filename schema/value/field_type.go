package value

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tinylib/msgp/msgp"
)

// Tarantool's field types.
const (
	typeAny       = "any"
	typeScalar    = "scalar"
	typeUnsigned  = "unsigned"
	typeInteger   = "integer"
	typeNumber    = "number"
	typeDouble    = "double"
	typeString    = "string"
	typeVarbinary = "varbinary"
	typeBoolean   = "boolean"
	typeDecimal   = "decimal"
	typeUUID      = "uuid"
	typeDatetime  = "datetime"
	typeMap       = "map"
	typeArray     = "array"
)

var (
	fieldTypes = []string{
		typeAny, typeScalar, typeUnsigned, typeInteger, typeNumber, typeDouble, typeString,
		typeVarbinary, typeBoolean, typeDecimal, typeUUID, typeDatetime, typeMap, typeArray,
	}
	oldTypeNames = map[string]string{"num": typeUnsigned, "str": typeString, "*": typeAny}
)

func normalizeFieldType(name string) (string, error) {
	if current, ok := oldTypeNames[name]; ok {
		return current, nil
	}
	if name != "" && !slices.Contains(fieldTypes, name) {
		return "", fmt.Errorf("a field of type %q is not supported; declare one of %s", name, strings.Join(fieldTypes, ", "))
	}
	return name, nil
}

// acceptsAnyScalar reports whether a field type leaves the encoding to the column.
func acceptsAnyScalar(fieldType string) bool {
	return fieldType == "" || fieldType == typeAny || fieldType == typeScalar
}

// newLossyTypeError rejects fieldType and suggests validTypes.
func newLossyTypeError(fieldType string, validTypes ...string) error {
	return fmt.Errorf("a field of type %s cannot hold its values without loss; declare the field as %s", fieldType, strings.Join(validTypes, " or "))
}

func writeString(dst, text []byte) ([]byte, error) { return msgp.AppendStringFromBytes(dst, text), nil }
func writeBinary(dst, data []byte) ([]byte, error) { return msgp.AppendBytes(dst, data), nil }

// newStringWriter encodes text unchanged. It returns nil if fieldType does not accept strings.
func newStringWriter(fieldType string) Encoder {
	switch {
	case fieldType == typeVarbinary:
		return writeBinary
	case fieldType == typeString || acceptsAnyScalar(fieldType):
		return writeString
	}
	return nil
}

// EncodeConstant returns the msgpack for a configured string, int64, uint64, float64 or bool in a
// field of the given type, or as it is if the type is empty. A map or array is given as JSON text.
func EncodeConstant(v any, fieldType string) ([]byte, error) {
	fieldType, err := normalizeFieldType(fieldType)
	if err != nil {
		return nil, err
	}
	var packed []byte
	switch v := v.(type) {
	case string:
		if fieldType == typeMap || fieldType == typeArray {
			packed, err = newJSONWriter(fieldType, msgp.AppendNil(nil))(nil, []byte(v))
		} else {
			packed, err = newJSONStringWriter(fieldType)(nil, []byte(v))
		}
	case int64, uint64, bool:
		packed, err = newJSONWriter(fieldType, nil)(nil, fmt.Append(nil, v))
	case float64:
		err = errors.ErrUnsupported
		if isFinite(v) {
			packed, err = newJSONWriter(fieldType, nil)(nil, strconv.AppendFloat(nil, v, 'e', -1, 64))
		}
	default:
		return nil, fmt.Errorf("a default cannot be a %T; give a string, a number or a boolean", v)
	}
	if err != nil {
		return nil, fmt.Errorf("%q does not fit a field of type %s; give a value of that type", truncateText(fmt.Sprint(v)), cmp.Or(fieldType, typeAny))
	}
	return packed, nil
}
