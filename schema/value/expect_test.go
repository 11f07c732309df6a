package value_test

import (
	"encoding/binary"
	"encoding/hex"
	"math/big"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/test/testbed"
)

// kind says how to get from the source's text to what a field should hold, using none of the package's code.
type kind int

const (
	integerKind kind = iota
	floatKind
	decimalKind
	dateKind
	timestampKind
	textKind
	binaryKind
)

// exactDecimal is a decimal extension as a fraction in lowest terms.
type exactDecimal string

// decodeValue is testbed.DecodeMsgpack with decimals made comparable.
func decodeValue(t *testing.T, packed []byte) any {
	v, err := testbed.DecodeMsgpack(packed)
	require.NoError(t, err)
	ext, isExt := v.(testbed.Ext)
	if !isExt || ext.Type != 1 {
		return v
	}
	nibbles := hex.EncodeToString(ext.Data[1:])
	sign := map[byte]string{'c': "", 'd': "-"}[nibbles[len(nibbles)-1]]
	number, ok := new(big.Rat).SetString(sign + nibbles[:len(nibbles)-1] + "e-" + strconv.Itoa(int(ext.Data[0])))
	require.True(t, ok, nibbles)
	return exactDecimal(number.String())
}

// getExpected returns nil for a value that the field must reject. zoned is the text of a TIMESTAMP in the source's zone.
func (k kind) getExpected(column value.Column, options value.Options, text, zoned string) any {
	switch {
	case k == floatKind:
		f, _ := strconv.ParseFloat(text, 64)
		if column.Type == "float" && options.Type != "double" {
			return float32(f)
		}
		return f
	case options.Type == "uuid" && k == binaryKind:
		return expectUUID(hex.EncodeToString([]byte(text)))
	case options.Type == "uuid":
		return expectUUID(strings.ReplaceAll(text, "-", ""))
	case options.Type == "datetime":
		return expectDatetime(text)
	case k == timestampKind && (options.Type == "unsigned" || options.Type == "integer" || options.Type == "number"):
		parsed, _ := time.Parse(time.DateTime, text)
		return max(0, parsed.Unix())
	case options.Type == "decimal" || k == decimalKind && options.Type == "number":
		return expectDecimal(text)
	case k == integerKind && options.Type != "string" || options.Type == "integer" || options.Type == "unsigned":
		return expectInteger(text, options.Type)
	case k == timestampKind && !options.IsKey && !strings.HasPrefix(text, "0000"):
		text = zoned
	}
	if options.Type == "varbinary" || k == binaryKind && options.IsManaged && options.Type == "" {
		return []byte(text)
	}
	return text
}

func expectInteger(text, fieldType string) any {
	n, _ := new(big.Int).SetString(text, 10)
	switch {
	case fieldType == "boolean" && (text == "0" || text == "1"):
		return text == "1"
	case fieldType == "boolean" || fieldType == "unsigned" && n.Sign() < 0:
		return nil
	case fieldType == "double":
		return float64(n.Int64())
	case n.IsInt64():
		return n.Int64()
	case n.IsUint64():
		return n.Uint64()
	}
	return nil
}

func expectDecimal(text string) any {
	whole, fraction, _ := strings.Cut(text, ".")
	if len(strings.TrimLeft(whole, "-0")+strings.TrimRight(fraction, "0")) > 38 {
		return nil
	}
	number, _ := new(big.Rat).SetString(text)
	return exactDecimal(number.String())
}

func expectUUID(digits string) any {
	if id, err := hex.DecodeString(digits); err == nil && len(id) == 16 {
		return testbed.Ext{Type: 2, Data: id}
	}
	return nil
}

func expectDatetime(text string) any {
	parsed, err := time.Parse(time.DateTime[:min(len(text), len(time.DateTime))], text)
	if err != nil {
		return nil
	}
	data := binary.LittleEndian.AppendUint64(nil, uint64(parsed.Unix()))
	if parsed.Nanosecond() > 0 {
		data = append(binary.LittleEndian.AppendUint32(data, uint32(parsed.Nanosecond())), 0, 0, 0, 0)
	}
	return testbed.Ext{Type: 4, Data: data}
}
