package suggest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/internal/suggest"
)

var knownNames = []string{"host", "port", "id", "password", "password_file", "Columns", "größe"}

func TestFindNearest(t *testing.T) {
	for word, expected := range map[string]string{
		"hots":                     "host",
		"post":                     "host", // the first of two at the same distance
		"PORT":                     "port",
		"colums":                   "Columns",
		"pass":                     "password",
		"hostname":                 "host",
		"password_fiel":            "password_file",
		"grosse":                   "",
		"gröse":                    "größe",
		"x":                        "",
		"":                         "",
		"database":                 "",
		strings.Repeat("host", 65): "",
	} {
		assert.Equal(t, expected, suggest.FindNearest(word, knownNames), word)
	}
}

func TestHint(t *testing.T) {
	assert.Equal(t, `; did you mean "host"?`, suggest.FormatHint("hots", knownNames))
	assert.Empty(t, suggest.FormatHint("database", knownNames))
	assert.Empty(t, suggest.FormatHint("host", nil))
}

func FuzzFindNearest(f *testing.F) {
	f.Add("hots", "host")
	f.Add("İ", "\xff")
	f.Fuzz(func(t *testing.T, word, other string) {
		assert.Contains(t, []string{"", other}, suggest.FindNearest(word, []string{other}))
		if word != "" && len(word) <= 256 {
			assert.Equal(t, strings.ToLower(word), strings.ToLower(suggest.FindNearest(word, []string{other, word})))
		}
	})
}
