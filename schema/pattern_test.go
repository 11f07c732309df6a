package schema

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
)

func TestPatternMatch(t *testing.T) {
	for _, testCase := range []struct{ pattern, matches, mismatches string }{
		{"shard_*.users", "shard_.users shard_07.users", "shardX1.users shard_1.Users"},
		{"d.a*a", "d.aa d.aba", "d.a d.ab"},
		{"*.*", "d.t d._t d.t_old", "mysql.user sys.t d._t_gho d._t_ghc d._t_del d._t_new d.__t_new d._t_old d.lhmn_t d.#sql-1 d._t_20240101120000_del"},
		{"mysql._t_old", "mysql._t_old", "mysql.t"},
	} {
		database, table, _ := strings.Cut(testCase.pattern, ".")
		pattern := Pattern{database, table}
		for names, expected := range map[string]bool{testCase.matches: true, testCase.mismatches: false} {
			for name := range strings.FieldsSeq(names) {
				database, table, _ := strings.Cut(name, ".")
				assert.Equal(t, expected, pattern.Match(database, table, false), "%s for %s", pattern, name)
			}
		}
	}
	assert.True(t, Pattern{"Shop", "Log*"}.Match("shop", "LOG1", true))
}

func FuzzMatchName(f *testing.F) {
	f.Add("a*b*ab", "abab")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		oracle, err := regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		if err == nil && utf8.ValidString(name) {
			assert.Equal(t, oracle.MatchString(name), matchName(pattern, name, false))
		}
	})
}
