package value_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/value"
)

func (r random) generateDocument(depth int) string {
	var items []string
	switch choice := r.IntN(4 + 2*min(depth, 2)); choice {
	case 0:
		return r.generateDouble()
	case 1:
		return fmt.Sprint(int64(r.Uint64()) >> r.IntN(64))
	case 2, 3:
		scalars := []string{"null", "true", "false", `""`, `"é😀\ud83d\ude00"`, `"\"\\\/\b\f\n\r\t\u0000\u001f<"`, "1.0", "18446744073709551615"}
		return scalars[r.IntN(len(scalars))]
	case 4, 6:
		for range r.IntN(5) {
			items = append(items, r.generateDocument(depth-1))
		}
		return "[" + strings.Join(items, " , ") + "]"
	}
	for _, isKey := range []string{`"b"`, `"a b"`, `"a"`, `"é\""`} {
		if r.IntN(4) > 0 {
			items = append(items, isKey+":"+r.generateDocument(depth-1))
		}
	}
	return "{" + strings.Join(items, ",\n") + "}"
}

// expectJSON reads the source's text with encoding/json, after escaping what MySQL 5.7 leaves raw.
func (s *source) expectJSON(t *testing.T, text string) any {
	if !s.Source.MariaDB {
		text = strings.NewReplacer("\n", `\n`, "\x1f", `\u001f`).Replace(text)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var v any
	require.NoError(t, decoder.Decode(&v), text)
	return replaceNumbers(v, toNative)
}

// replaceNumbers replaces each number in a document.
func replaceNumbers(v any, replace func(json.Number) any) any {
	switch v := v.(type) {
	case []any:
		for i := range v {
			v[i] = replaceNumbers(v[i], replace)
		}
	case map[string]any:
		for isKey := range v {
			v[isKey] = replaceNumbers(v[isKey], replace)
		}
	case json.Number, int64, uint64, float64:
		return replace(json.Number(fmt.Sprint(v)))
	}
	return v
}

func toNative(number json.Number) any {
	if n, err := number.Int64(); err == nil {
		return n
	}
	if n, err := strconv.ParseUint(number.String(), 10, 64); err == nil {
		return n
	}
	f, _ := number.Float64()
	return f
}

func toFloat32(number json.Number) any {
	f, _ := number.Float64()
	return float32(f)
}

func (s *source) checkJSON(t *testing.T, r random) {
	var texts []string
	for range 60 {
		texts = append(texts, fmt.Sprintf("_utf8mb4 x'%x'", r.generateDocument(3)))
	}
	texts = append(texts, `CONCAT('{"b": "', REPEAT('x', 70000), '", "a": [70000, -70000, true', REPEAT(',1', 20), ']}')`)
	documents := append([]string{
		`'[1e15, 1e14, 1234567890123456e0, 1234567890123456.7, 1e-15, -1.2345678901234567e-15, 1e-16, -0.0, 1e308, 5e-324]'`,
		"JSON_OBJECT('p', 2.5, 'd', DATE'2031-04-05')",
		"JSON_ARRAY(1.50, -0.001, CAST(5 AS DECIMAL(30,0)), TIME'-101:02:03.5', TIMESTAMP'2031-04-05 06:07:08', CAST(REPEAT('a', 114) AS BINARY))",
	}, texts...)
	table := s.createTable(t, []sample{{definition: "JSON", values: documents}, {definition: "MEDIUMTEXT CHARACTER SET utf16", values: texts}})

	for i, column := range table.columns {
		for _, path := range []string{"", "$", "$.a", "$[0]", "$[1]", `$."a b".a`, `$."é\""`, "$.a[1]", "$[0].b[0]", "$.a[0][0]"} {
			if path == "" && column.Type != "json" {
				continue
			}
			codec, err := value.NewCodec(column, value.Options{Path: path}, s.env)
			require.NoError(t, err)
			fromImage, err := codec.NewImageEncoder(table.metadata[i])
			require.NoError(t, err)
			oracle := column.Name
			if path != "" {
				oracle = fmt.Sprintf("JSON_EXTRACT(%s, _utf8mb4 x'%x')", []string{"c0", "CONVERT(c1 USING utf8mb4)"}[i], path)
			}
			for id, row := range s.mustQuery(t, "SELECT %s, %s, %s FROM %s WHERE %[3]s IS NOT NULL ORDER BY id", codec.GetSelectExpression(), oracle, column.Name, table.name) {
				fromText := codec.GetTextEncoder()
				if row[0] == nil {
					fromText = func(dst, _ []byte) ([]byte, error) { return append(dst, codec.GetNull()...), nil }
				}
				packed, err := encodeBoth(t, fromText, row[0], fromImage, table.images[i][id])
				require.NoError(t, err)
				expected := s.expectJSON(t, cmp.Or(string(row[1]), "null"))
				if column.Type == "json" || s.Source.MariaDB {
					assert.Equal(t, expected, decodeValue(t, packed), "%s of %.300s", path, row[2])
				} else { // the oracle parses the text again, which shifts a double's last digit and on MySQL 5.7 turns 1.0 into 1
					assert.Equal(t, replaceNumbers(expected, toFloat32), replaceNumbers(decodeValue(t, packed), toFloat32), "%s of row %d", path, id)
				}
			}
		}
	}

	const repeated = `{"a": 1, "a": 2}`
	member, err := value.NewCodec(value.Column{Type: "text", Charset: "utf8mb4"}, value.Options{Path: "$.a"}, s.env)
	require.NoError(t, err)
	actual, err := member.GetTextEncoder()(nil, []byte(repeated))
	require.NoError(t, err)
	require.Equal(t, string(s.mustQuery(t, "SELECT JSON_EXTRACT('%s', '$.a')", repeated)[0][0]), value.FormatValue(actual))

	asText, err := value.NewCodec(table.columns[0], value.Options{Type: "string"}, s.env)
	require.NoError(t, err)
	fromImage, err := asText.NewImageEncoder(table.metadata[0])
	require.NoError(t, err)
	for id, row := range s.mustQuery(t, "SELECT c0 FROM %s ORDER BY id", table.name) {
		packed, err := encodeBoth(t, asText.GetTextEncoder(), row[0], fromImage, table.images[0][id])
		require.NoError(t, err)
		require.Equal(t, msgp.AppendStringFromBytes(nil, row[0]), packed)
	}
}

func TestPathIntoText(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, c := range []struct{ doc, fieldType, expected string }{
		{`{"a": 5}`, "", "5"},
		{`{"\u0061": {"b": [1.5, null]}}`, "map", `{"b": [1.5, null]}`},
		{`{"a": 5.0}`, "unsigned", "5"},
		{`{"a": 1.5e3}`, "integer", "1500"},
		{`{"a": 98765432109876543210.50}`, "decimal", "98765432109876543210.50"},
		{`{"a": "2031-04-05 06:07:08.5"}`, "datetime", "2031-04-05 06:07:08.5"},
		{`{"a": "x\n"}`, "varbinary", "x'780a'"},
		{`{"a": 1}`, "boolean", "true"},
		{`{"a": 1, "b": ` + nested(99) + `}`, "", "1"},
		{`{"a": null}`, "string", `"none"`},
		{`{"b": 1}`, "", `"none"`},
		{`{"a": 1} x`, "", `"none"`},
		{`{"a": 1, "b": [1,]}`, "", `"none"`},
		{`{"a": 1.}`, "", `"none"`},
		{``, "", `"none"`},
		{`{"a": 1, "b": ` + nested(100) + `}`, "", "error: the JSON is nested over 100"},
		{`{"a": 1e999}`, "", "error: the JSON holds a number beyond"},
		{`{"a": 5.5}`, "integer", "error: the value is not an integer"},
		{`{"a": 9007199254740993}`, "double", "error: a double field would round"},
		{`{"a": 5}`, "string", "error: a JSON number does not fit"},
		{`{"a": []}`, "scalar", "error: a JSON array does not fit"},
	} {
		codec := newOfflineCodec(t, "text", value.Options{Path: "$.a", Type: c.fieldType, Null: msgp.AppendString(nil, "none")})
		packed, err := codec.GetTextEncoder()(nil, []byte(c.doc))
		if message, fails := strings.CutPrefix(c.expected, "error: "); fails {
			assert.ErrorContains(t, err, message, c.doc)
		} else if assert.NoError(t, err, c.doc) {
			assert.Equal(t, c.expected, value.FormatValue(packed), c.doc)
		}
	}
}

func FuzzJSONText(f *testing.F) {
	f.Add(`{"a": [1, -2.5e3, "x\u00e9\ud83d\ude00\n", true, null, {}]}`)
	f.Add(`[01, 1., "\x"]`)
	absent := []byte("absent")
	encode := newOfflineCodec(f, "text", value.Options{Path: "$", Null: absent}).GetTextEncoder()
	f.Fuzz(func(t *testing.T, doc string) {
		packed, err := encode(nil, []byte(doc))
		if err != nil {
			return
		}
		if !json.Valid([]byte(doc)) || strings.TrimSpace(doc) == "null" {
			require.Equal(t, absent, packed)
			return
		}
		rest, err := msgp.Skip(packed)
		require.NoError(t, err)
		require.Empty(t, rest)
	})
}
