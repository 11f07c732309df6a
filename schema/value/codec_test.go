package value_test

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/test/testbed"
)

// newOfflineColumn describes a column that needs no server: its text is utf8mb4 and its zone a fixed offset.
func newOfflineColumn(tb testing.TB, definition string) (value.Column, *value.ServerMetadata) {
	name := strings.FieldsFunc(definition, func(r rune) bool { return r == '(' || r == ' ' })[0]
	column := value.Column{Name: "c", Type: name, Definition: definition}
	if slices.Contains([]string{"char", "varchar", "text", "enum", "set"}, name) {
		column.Charset = "utf8mb4"
		column.Collation = "utf8mb4_bin"
	}
	serverMetadata := value.NewServerMetadata(true, "+05:30")
	require.NoError(tb, serverMetadata.LoadMetadata(nil, "`d`.`t`", &column))
	return column, serverMetadata
}

func newOfflineCodec(tb testing.TB, definition string, options value.Options) *value.Codec {
	column, serverMetadata := newOfflineColumn(tb, definition)
	codec, err := value.NewCodec(column, options, serverMetadata)
	require.NoError(tb, err)
	return codec
}

// example is one value with its TABLE_MAP entry: the type, then the metadata.
type example struct{ definition, fieldType, tableMap, image, cell string }

var examples = []example{
	{"int", "", "\x03", "\xfe\xff\xff\xff", "-2"},
	{"bigint unsigned", "decimal", "\x08", "\xc8\x00\x00\x00\x00\x00\x00\x00", "200"},
	{"bit(10)", "", "\x10\x02\x01", "\x01\x00", "256"},
	{"year", "", "\x0d", "\x83", "2031"},
	{"float", "", "\x04\x04", "\x00\x00\xc0\x3f", "1.5"},
	{"double", "", "\x05\x08", "\x00\x00\x00\x00\x00\x00\x00\x80", "0"},
	{"decimal(5,2)", "", "\xf6\x05\x02", "\x80\x0c\x32", "12.50"},
	{"decimal(5,2)", "decimal", "\xf6\x05\x02", "\x80\x0c\x32", "12.50"},
	{"date", "datetime", "\x0a", "\x85\xde\x0f", "2031-04-05"},
	{"time(2)", "", "\x13\x02", "\x7f\xff\xff\xf9", "-00:00:00.07"},
	{"time(2) /* mariadb-5.3 */", "", "\x0b", "\x12\x00\xc3\xc0", "00:00:00.00"},
	{"datetime", "", "\x12\x00", "\x99\xb2\x42\x00\x00", "2024-01-01 00:00:00"},
	{"timestamp", "", "\x11\x00", "\x00\x00\x00\x3c", "1970-01-01 00:01:00"},
	{"varchar(10)", "", "\x0f\x28\x00", "é", "é"},
	{"binary(16)", "uuid", "\xfe\xfe\x10", "a", "a\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"},
	{"enum('a','b')", "", "\xfe\xf7\x01", "\x02", "2"},
	{"set('a','b')", "", "\xfe\xf8\x01", "\x03", "3"},
	{"uuid", "uuid", "\xfe\xfe\x10", "\x01", "01000000-0000-0000-0000-000000000000"},
	{"inet6", "", "\xfe\xfe\x10", "\x00\x01", "1::"},
	{"json", "", "\xf5\x04", "\x00\x01\x00\x19\x00\x0b\x00\x01\x00\x02\x0c\x00a\x02\x00\x0d\x00\x05\x07\x00\x0c\x0a\x00\x02x\n", `{"a": [7, "x\n"]}`},
}

func (e example) parseMetadata(tb testing.TB) value.ColumnMetadata {
	columns, err := value.ParseColumnMetadata([]byte(e.tableMap[:1]), []byte(e.tableMap[1:]))
	require.NoError(tb, err)
	column, _ := newOfflineColumn(tb, e.definition)
	return columns[0].ResolveSize(column)
}

func (e example) newEncoders(tb testing.TB) (codec *value.Codec, fromImage value.Encoder) {
	codec = newOfflineCodec(tb, e.definition, value.Options{Type: e.fieldType})
	fromImage, err := codec.NewImageEncoder(e.parseMetadata(tb))
	require.NoError(tb, err)
	return codec, fromImage
}

func TestEncodersDoNotAllocate(t *testing.T) {
	dst := make([]byte, 0, 1024)
	for _, e := range examples {
		codec, fromImage := e.newEncoders(t)
		cell := []byte(e.cell)
		image := []byte(e.image)
		_, err := encodeBoth(t, codec.GetTextEncoder(), cell, fromImage, image)
		require.NoError(t, err, e.definition)
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			_, _ = codec.GetTextEncoder()(dst, cell)
			_, _ = fromImage(dst, image)
		}), e.definition)
	}
}

func TestMismatchedMetadataIsRejected(t *testing.T) {
	others := []example{
		{definition: "varchar(11)", tableMap: "\x0f\x2c\x00"}, {definition: "decimal(6,2)", tableMap: "\xf6\x06\x02"},
		{definition: "time(1)", tableMap: "\x13\x01"}, {definition: "bit(9)", tableMap: "\x10\x01\x01"},
		{definition: "enum('a')", tableMap: "\xfe\xf7\x02"},
	}
	for _, e := range examples {
		codec, _ := e.newEncoders(t)
		for _, other := range append(others, examples...) {
			if other.tableMap != e.tableMap && !strings.HasPrefix(e.definition, other.definition+" /*") {
				_, err := codec.NewImageEncoder(other.parseMetadata(t))
				assert.Error(t, err, "%s accepted the metadata of %s", e.definition, other.definition)
			}
		}
	}
}

func TestKeyLiteralRejectsImpossibleValues(t *testing.T) {
	text := func(s string) []byte { return msgp.AppendString(nil, s) }
	for _, c := range []struct {
		definition string
		packed     []byte
	}{
		{"int", text("5")}, {"int", msgp.AppendInt64(nil, 200)}, {"int", msgp.AppendNil(nil)}, {"int", nil},
		{"tinyint", msgp.AppendUint64(nil, 128)}, {"int unsigned", msgp.AppendInt64(nil, -1)}, {"year", msgp.AppendUint64(nil, 5)},
		{"decimal(5,2)", text("1.5")}, {"decimal(5,2)", text("1 OR 1")}, {"date", text("2031-04-05 00:00:00")},
		{"varchar(9)", text("\xff")}, {"char(9)", text("a ")}, {"binary(2)", text("a")},
		{"float(9,2)", msgp.AppendFloat32(nil, 1e7)}, {"enum('a')", text("A")}, {"set('a','b')", text("b,a")}, {"inet6", text("::'")}, {"timestamp", text("1960-01-01 00:00:00")},
	} {
		literal, ok := newOfflineCodec(t, c.definition, value.Options{IsKey: true}).FormatKeyLiteral(c.packed)
		assert.False(t, ok, "%s gave %s", c.definition, literal)
	}
}

func TestNewCodecErrors(t *testing.T) {
	for _, c := range []struct {
		definition string
		opt        value.Options
		expected   string
	}{
		{"bigint", value.Options{Type: "double"}, "declare the field as integer"},
		{"int", value.Options{Type: "interval"}, "declare one of"},
		{"int", value.Options{Path: "$.a"}, "needs a JSON or text column"},
		{"year(2)", value.Options{}, "MODIFY it to YEAR"},
		{"text", value.Options{Type: "map"}, "add path: $"},
		{"json", value.Options{IsKey: true}, "generated column"},
		{"json", value.Options{Path: "$.*"}, "no wildcard"},
		{"json", value.Options{Path: "$[last]"}, "no wildcard"},
		{"json", value.Options{Path: "a.b"}, "write $"},
		{"json", value.Options{Path: "$" + strings.Repeat(".a", 101)}, "shorten it"},
		{"set(" + strings.Repeat("'a',", 53) + "'b')", value.Options{IsKey: true}, "choose another key"},
		{"tensor", value.Options{}, "unmap the column"},
	} {
		column, serverMetadata := newOfflineColumn(t, c.definition)
		_, err := value.NewCodec(column, c.opt, serverMetadata)
		assert.ErrorContains(t, err, c.expected)
	}
}

func TestLoadMetadataWrapsQueryError(t *testing.T) {
	queryErr := errors.New("connection lost")
	for _, column := range []value.Column{
		{Type: "timestamp"}, {Type: "json"}, {Type: "text", Charset: "gbk"}, {Type: "enum", Definition: "enum('?')", Charset: "utf8mb4"},
	} {
		err := value.NewServerMetadata(false, "SYSTEM").LoadMetadata(func(string) ([][][]byte, error) { return nil, queryErr }, "`d`.`t`", &column)
		assert.ErrorIs(t, err, queryErr)
	}
}

// Tarantool is the oracle for its extension types.
func TestTarantoolReadsConstants(t *testing.T) {
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	for _, c := range []struct {
		v                   any
		fieldType, expected string
	}{
		{"-98765432109876543210.500", "decimal", "-98765432109876543210.500"},
		{"0.00", "decimal", "0.00"},
		{strings.Repeat("9", 38) + ".000", "decimal", strings.Repeat("9", 38)},
		{int64(-12), "decimal", "-12"},
		{0.25, "decimal", "0.25"},
		{"123e4567-e89b-12d3-a456-426614174000", "uuid", "123e4567-e89b-12d3-a456-426614174000"},
		{int64(200), "num", "200"},
		{int64(3), "double", "3"},
		{1.5, "", "1.5"},
		{true, "boolean", "true"},
	} {
		packed, err := value.EncodeConstant(c.v, c.fieldType)
		require.NoError(t, err)
		assert.Equal(t, c.expected, value.FormatValue(packed))
		assert.Equal(t, []any{c.expected}, target.MustEval(t, "require('decimal') require('uuid') return tostring((require('msgpack').decode(...)))", string(packed)))
	}
}

func TestEncodeConstantRejectsWrongType(t *testing.T) {
	for fieldType, v := range map[string]any{
		"unsigned": int64(-1), "integer": 1.5, "string": int64(0), "number": "5", "boolean": uint64(2),
		"double": math.Inf(1), "uuid": "x", "map": "[]", "datetime": "0000-00-00", "": []int{},
	} {
		_, err := value.EncodeConstant(v, fieldType)
		assert.Error(t, err, fieldType)
	}
}

func FuzzEncoders(f *testing.F) {
	codecs := make([]*value.Codec, len(examples))
	images := make([]value.Encoder, len(examples))
	for i, e := range examples {
		codecs[i], images[i] = e.newEncoders(f)
		f.Add(uint8(i), []byte(e.image))
		f.Add(uint8(i), []byte(e.cell))
		packed, _ := images[i](nil, []byte(e.image))
		f.Add(uint8(i), packed)
	}
	f.Fuzz(func(t *testing.T, which uint8, src []byte) {
		i := int(which) % len(examples)
		for _, encode := range []value.Encoder{images[i], codecs[i].GetTextEncoder()} {
			packed, err := encode(nil, src)
			if err == nil {
				packed, err = msgp.Skip(packed)
				require.NoError(t, err)
			}
			require.Empty(t, packed)
		}
		fromCell, _ := codecs[i].FormatCellLiteral(src)
		fromKey, _ := codecs[i].FormatKeyLiteral(src)
		require.Regexp(t, `^([-+.e\d]*|(_\w+ x|x)?'[-:. \w]*'|CONVERT\(x'\w*' USING \w+\) COLLATE \w+)$`, cmp.Or(fromCell, fromKey))
		described := value.FormatValue(src)
		require.LessOrEqual(t, len(described), 83)
		require.False(t, strings.ContainsFunc(described, unicode.IsControl))
	})
}

func FuzzParseColumnMetadata(f *testing.F) {
	for _, e := range examples {
		f.Add([]byte(e.tableMap[:1]), []byte(e.tableMap[1:]))
	}
	f.Add([]byte{20, 140, 141, 242}, []byte{15, 1, 0, 0, 2, 0, 1, 4})
	f.Fuzz(func(t *testing.T, types, metadata []byte) {
		columns, _ := value.ParseColumnMetadata(types, metadata)
		for _, metadata := range columns {
			require.True(t, metadata.Prefix == 0 && metadata.Size >= 0 || metadata.Prefix <= 4 && metadata.Size == 0, "%+v", metadata)
		}
	})
}

func BenchmarkFromImage(b *testing.B) {
	dst := make([]byte, 0, 1024)
	for _, e := range examples {
		_, encode := e.newEncoders(b)
		image := []byte(e.image)
		b.Run(e.definition+" "+e.fieldType, func(b *testing.B) {
			for b.Loop() {
				_, _ = encode(dst, image)
			}
		})
	}
}
