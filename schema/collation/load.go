package collation

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Querier runs SQL on the source and returns rows of raw cells.
type Querier func(sql string) ([][][]byte, error)

var (
	namePattern = regexp.MustCompile(`^([a-z0-9]+)_\w+$`)
	// exactPattern matches the collations that have one level of weights, and no contractions
	// other than Unicode's own.
	exactPattern = regexp.MustCompile(`_(general|general_mysql500|german2|chinese)(_nopad)?_ci$|_uca1400(_nopad)?_ai_ci$`)
)

// Load makes the named collation available to Lookup. Unless it is built in, Load reads each
// character's WEIGHT_STRING from the source, once per process.
func Load(name string, query Querier) error {
	if Lookup(name) != nil {
		return nil
	}
	nameParts := namePattern.FindStringSubmatch(name)
	if nameParts == nil {
		return fmt.Errorf("%q is not the name of a collation", name)
	}
	table, err := readWeights(nameParts[1], name, query)
	if err != nil {
		return fmt.Errorf("read the weights of collation %s: %w", name, err)
	}
	weigh := table.appendWeights
	if strings.Contains(name, "_uca1400_") {
		// Unicode's contractions give a decomposed letter the weights of the composed one.
		weigh = func(dst, text []byte) ([]byte, bool) { return table.appendWeights(dst, norm.NFC.Bytes(text)) }
	}
	register(name, weigh)
	return nil
}

// HasExactWeights reports whether the named collation has the source's equality once it is loaded. It does
// not if only the weights of single characters are known, and the collation also weighs sequences of them.
func HasExactWeights(name string) bool {
	return findBuiltIn(name) != nil || exactPattern.MatchString(name)
}

// weightTable maps characters to their weights.
type weightTable map[rune]string

// appendWeights gives a character that is not in the table a weight that no other character has.
func (t weightTable) appendWeights(dst, text []byte) (weights []byte, isValid bool) {
	isValid = true
	for _, r := range string(text) {
		runeWeights, exists := t[r]
		if exists {
			dst = append(dst, runeWeights...)
		} else {
			dst = utf8.AppendRune(append(dst, 0xFF, 0xFF), r)
			isValid = false
		}
	}
	return dst, isValid
}

// weightQuery has the character set and the collation as parameters. It covers planes 0 and 1, and
// the ignorable characters at the start of plane 14.
const weightQuery = `SELECT n, WEIGHT_STRING(CONVERT(CHAR(n USING utf32) USING %[1]s) COLLATE %[2]s)
FROM (SELECT IF(a.n = 32, 224, a.n) * 4096 + b.n * 64 + c.n n FROM %[3]s a, %[3]s b, %[3]s c WHERE a.n <= 32) code_points
WHERE n NOT BETWEEN 0xD800 AND 0xDFFF AND (n = 63 OR HEX(CONVERT(CHAR(n USING utf32) USING %[1]s)) <> HEX(CONVERT('?' USING %[1]s)))`

func readWeights(charset, name string, query Querier) (weightTable, error) {
	selects := make([]string, 64)
	for n := range selects {
		selects[n] = fmt.Sprintf("SELECT %d n", n)
	}
	rows, err := query(fmt.Sprintf(weightQuery, charset, name, "("+strings.Join(selects, " UNION ALL ")+")"))
	if err != nil {
		return nil, err
	}
	table := weightTable{}
	for _, row := range rows {
		if len(row) != 2 {
			return nil, fmt.Errorf("the source returned %d columns instead of 2", len(row))
		}
		codePoint, err := strconv.ParseInt(string(row[0]), 10, 32)
		if err != nil {
			return nil, err
		}
		table[rune(codePoint)] = string(row[1])
	}
	if table['a'] == "" {
		return nil, fmt.Errorf("the source returned no weight for %q", "a")
	}
	return table, nil
}
