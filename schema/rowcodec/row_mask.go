package rowcodec

import (
	"maps"
	"slices"
)

// rowMask keeps a SELECT from evaluating the expressions of some rows. An error in one row would fail the whole statement.
type rowMask struct {
	// substitutes has, for the cell of each expression, the SQL of its value in a masked row.
	substitutes map[int]string
	// condition is "" if no row is masked.
	condition string
	// errorsByKey has the message with which each masked row is rejected.
	errorsByKey map[string]string
}

// HasExpressions reports whether the statements evaluate a computed column or a general filter.
func (b *SelectBuilder) HasExpressions() bool { return len(b.mask.substitutes) > 0 }

// MaskRows makes later statements skip the expressions of the rows with the keys of errorsByKey, and ConvertRow reject those rows.
func (b *SelectBuilder) MaskRows(errorsByKey map[string]string) {
	var keys [][]byte
	for _, key := range slices.Sorted(maps.Keys(errorsByKey)) {
		keys = append(keys, []byte(key))
	}
	b.mask.condition = b.buildKeyListCondition(keys)
	b.mask.errorsByKey = errorsByKey
}

// MaskAllRows makes later statements evaluate no expression. Their rows have correct keys, and pass a general filter.
func (b *SelectBuilder) MaskAllRows() { b.mask.condition = "TRUE" }

func (m *rowMask) maskSelectList(selectList []string) []string {
	if m.condition == "" {
		return selectList
	}
	masked := slices.Clone(selectList)
	for cell, substitute := range m.substitutes {
		masked[cell] = "IF(" + m.condition + ", " + substitute + ", " + selectList[cell] + ")"
	}
	return masked
}
