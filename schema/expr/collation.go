package expr

import (
	"bytes"
	"cmp"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/replicatord/replicatord/schema/value"
)

// In these collations no printable ASCII character is ignored, forms a contraction, or equals
// another but for its case. Language-specific ones differ, as with Turkish i or Czech ch.
var simpleCollationPattern = regexp.MustCompile(`^(utf8(mb[34])?|latin1|ascii|cp1251)_` +
	`((general|unicode|unicode_520|0900|uca1400)(_nopad)?(_a[is])?_c[is]|(0900_|nopad_)?bin)$|^latin1_swedish(_nopad)?_ci$`)

// collation holds the properties of a collation that are known without its weight tables.
type collation struct {
	isUnicode, isSimple, isBinary, ignoresCase, isPadSpace bool
}

func getCollation(column value.Column) collation {
	name := column.Collation
	return collation{
		isUnicode:   strings.HasPrefix(column.Charset, "utf8"),
		isSimple:    simpleCollationPattern.MatchString(name),
		isBinary:    strings.HasSuffix(name, "_bin"),
		ignoresCase: strings.HasSuffix(name, "_ci"),
		isPadSpace:  !strings.Contains(name, "_0900_") && !strings.Contains(name, "_nopad_"),
	}
}

// compare takes UTF-8.
func (c collation) compare(a, b []byte) order {
	switch {
	case c.isUnicode && bytes.Equal(a, b):
		return equal
	case !c.isSimple:
		return anyOrder
	}
	for i := range max(len(a), len(b)) {
		x := c.getWeight(a, i)
		y := c.getWeight(b, i)
		switch {
		case x == unknownWeight || y == unknownWeight:
			return anyOrder
		case x == y:
		case c.isBinary:
			return getOrder(cmp.Compare(x, y))
		default:
			return unequal
		}
	}
	return equal
}

const (
	pastEnd       = -1
	unknownWeight = -2
)

func (c collation) getWeight(text []byte, i int) int {
	switch {
	case i >= len(text) && c.isPadSpace:
		return ' '
	case i >= len(text):
		return pastEnd
	}
	switch b := text[i]; {
	case c.isBinary && (c.isUnicode || b < utf8.RuneSelf):
		return int(b)
	case b < ' ' || b > '~':
		return unknownWeight
	case c.ignoresCase && 'a' <= b && b <= 'z':
		return int(b - 'a' + 'A')
	default:
		return int(b)
	}
}

// IsSimpleCollation reports whether printable ASCII characters are equal in the named collation only if they are
// the same character, or in a case-insensitive one the same letter.
func IsSimpleCollation(name string) bool { return simpleCollationPattern.MatchString(name) }
