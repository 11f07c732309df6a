package jsondoc

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzExtract(f *testing.F) {
	f.Add(`{"items": [{"sku": "a"}, {"sku" :[1, {}]}]}`, "$.items[*].sku")
	f.Add(`[1, {"a b": "\u00e9, :"}]`, `$[1]."a b"`)
	f.Add(`{"a": 1, "a": 2}`, "$.*")
	f.Fuzz(func(t *testing.T, doc, path string) {
		pattern, isValid := ParsePattern(path)
		if !isValid {
			return
		}
		functions := Functions{IsMariaDB: true}
		result, isExact := functions.Extract([]byte{}, []byte(doc), pattern)
		if !isExact || result == nil {
			return
		}
		require.True(t, json.Valid([]byte(doc)))
		require.True(t, json.Valid(result), "%s", result)
		_, isExact = functions.AppendLength(nil, result)
		require.True(t, isExact)
		functions.AppendUnquoted(nil, result)
	})
}
