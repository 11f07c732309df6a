package testbed

import (
	"bytes"
	"fmt"
	"math"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Ext is a msgpack extension value, such as a decimal (1), uuid (2) or datetime (4).
type Ext struct {
	Type int8
	Data []byte
}

// DecodeMsgpack turns msgpack into values that compare equal regardless of the widths that encoded
// them: nil, bool, int64 (uint64 only above its range), float32, float64, string
// for STR, []byte for BIN, Ext, []any, and map[string]any with keys as printed.
func DecodeMsgpack(raw []byte) (any, error) {
	return decodeValue(msgpack.NewDecoder(bytes.NewReader(raw)))
}

func decodeValues[T any](raws []msgpack.RawMessage) ([]T, error) {
	values := make([]T, len(raws))
	for i, raw := range raws {
		if len(raw) == 0 { // the library's representation of nil
			continue
		}
		value, err := DecodeMsgpack(raw)
		if err != nil {
			return nil, err
		}
		values[i], _ = value.(T)
	}
	return values, nil
}

func decodeValue(d *msgpack.Decoder) (any, error) {
	code, err := d.PeekCode()
	switch {
	case err != nil:
		return nil, err
	case msgpcode.IsFixedArray(code), code == msgpcode.Array16, code == msgpcode.Array32:
		return decodeArray(d)
	case msgpcode.IsFixedMap(code), code == msgpcode.Map16, code == msgpcode.Map32:
		return decodeMap(d)
	case msgpcode.IsExt(code):
		extType, size, err := d.DecodeExtHeader()
		if err != nil {
			return nil, err
		}
		ext := Ext{Type: extType, Data: make([]byte, size)}
		return ext, d.ReadFull(ext.Data)
	}
	value, err := d.DecodeInterface()
	number := reflect.ValueOf(value)
	switch {
	case number.CanInt():
		return number.Int(), err
	case number.CanUint() && number.Uint() <= math.MaxInt64:
		return int64(number.Uint()), err
	}
	return value, err
}

func decodeArray(d *msgpack.Decoder) ([]any, error) {
	size, err := d.DecodeArrayLen()
	items := make([]any, size)
	for i := 0; i < size && err == nil; i++ {
		items[i], err = decodeValue(d)
	}
	return items, err
}

func decodeMap(d *msgpack.Decoder) (map[string]any, error) {
	size, err := d.DecodeMapLen()
	entries := map[string]any{}
	for i := 0; i < size && err == nil; i++ {
		var key any
		key, err = decodeValue(d)
		if err == nil {
			entries[fmt.Sprint(key)], err = decodeValue(d)
		}
	}
	return entries, err
}
