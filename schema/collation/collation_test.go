package collation

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

var sampleTexts = strings.Split("|a|A|a |a\u00a0|a\t| a|á|a\u0301|ä|ae|æ|å|aa|Ａ|a\u00ad|s|ss|ß|ﬁ|fi|ch|cH|CH|i|I|ı|İ|"+
	"l|ł|ll|n|ñ|o|ø|ö|dz|dž|v|w|y|ü|и|й|и\u0306|е|ё|Ё|あ|ア|ｱ|ぁ|中|😀|😃|𝐀|?", "|")

var testedCollations = []string{
	"utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci", "utf8mb4_bin", "utf8_general_ci", "utf8mb3_general_ci",
	"utf8mb4_0900_ai_ci", "utf8mb4_0900_as_ci", "utf8mb4_0900_as_cs", "utf8mb4_0900_bin", "utf8mb4_cs_0900_ai_ci",
	"utf8mb4_general_nopad_ci", "utf8mb4_unicode_nopad_ci", "utf8mb4_nopad_bin", "utf8mb4_uca1400_ai_ci",
	"utf8mb4_czech_ci", "utf8mb4_danish_ci", "utf8mb4_turkish_ci", "utf8mb4_croatian_ci", "utf16_general_ci",
	"latin1_swedish_ci", "latin1_german2_ci", "latin1_general_cs", "latin1_bin", "cp1251_general_ci", "ascii_general_ci",
	"gbk_chinese_ci", "sjis_japanese_ci",
}

func newQuerier(conn *testbed.Conn) Querier {
	return func(sql string) ([][][]byte, error) {
		rows, err := conn.Query(sql)
		cells := make([][][]byte, len(rows))
		for i, row := range rows {
			for _, cell := range row {
				cells[i] = append(cells[i], []byte(cell.String))
			}
		}
		return cells, err
	}
}

func TestWeightsMatchSourceEquality(t *testing.T) {
	testbed.ForEachSource(t, func(t *testing.T, source testbed.Source) {
		conn := testbed.NewMySQL(t, source, testbed.MySQLOptions{}).MustConnect(t)
		require.NoError(t, conn.Exec("CREATE DATABASE d", "USE d", "SET sql_mode = 'STRICT_ALL_TABLES'"))
		for _, name := range testedCollations {
			err := conn.Exec("DROP TABLE IF EXISTS t", "CREATE TABLE t (v VARCHAR(9) COLLATE "+name+") ENGINE = MyISAM")
			if err != nil {
				require.ErrorContains(t, err, "Unknown collation")
				continue
			}
			for _, text := range sampleTexts {
				// The character set may lack a character of text.
				_ = conn.Exec("INSERT INTO t VALUES ('" + text + "')")
			}
			require.NoError(t, Load(name, newQuerier(conn)))
			c := Lookup(name)
			assert.True(t, HasExactWeights(name), name)
			pairs, err := conn.Query("SELECT a.v, b.v, a.v = b.v FROM t a, t b")
			require.NoError(t, err)
			require.NotEmpty(t, pairs)
			for _, pair := range pairs {
				isEqual := string(c.AppendWeights(nil, []byte(pair[0].String))) == string(c.AppendWeights(nil, []byte(pair[1].String)))
				assert.Equal(t, pair[2].String == "1", isEqual, "%s: %+q = %+q", name, pair[0].String, pair[1].String)
			}
		}
	})
}

func TestFoldsDescribeCollation(t *testing.T) {
	for _, test := range []struct {
		name     string
		text     string
		expected string
	}{
		{"utf8mb4_general_ci", "Strauß É", "STRAUS E"},
		{"utf8mb4_unicode_ci", "Strauß ａ\u200b", "STRAUSS A"},
		{"utf8mb4_0900_as_ci", "é", "É"},
		{"latin1_swedish_ci", "éå", "E["},
		{"utf8mb4_bin", "aß", "aß"},
	} {
		var folded []rune
		for _, r := range test.text {
			replacement, isReplaced := Lookup(test.name).GetFolds().Replacements[r]
			if !isReplaced {
				replacement = []rune{r}
			}
			folded = append(folded, replacement...)
		}
		assert.Equal(t, test.expected, string(folded), test.name)
	}
	assert.True(t, Lookup("utf8mb4_general_ci").GetFolds().AreSupplementaryEqual)
	assert.False(t, Lookup("utf8mb4_0900_ai_ci").GetFolds().AreSupplementaryEqual)
}

func TestLoadRejectsInvalidName(t *testing.T) {
	err := Load("utf8mb4_x; DROP TABLE t", func(sql string) ([][][]byte, error) { return nil, fmt.Errorf("unexpected query %s", sql) })
	assert.ErrorContains(t, err, "is not the name of a collation")
}
