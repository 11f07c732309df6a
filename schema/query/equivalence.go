package query

import (
	"github.com/replicatord/replicatord/schema/value"
)

// equivalence maps a column to one representative of the columns that inner joins make equal to it.
// A column that is missing represents itself.
type equivalence map[tableColumn]tableColumn

func (e equivalence) findRepresentative(column tableColumn) tableColumn {
	for {
		next, isMerged := e[column]
		if !isMerged {
			return column
		}
		column = next
	}
}

// addEquality records that every result satisfies equality.
func (e equivalence) addEquality(equality columnEquality) {
	left := e.findRepresentative(equality.left)
	right := e.findRepresentative(equality.right)
	if left != right && equality.isTransitive() {
		e[left] = right
	}
}

// substituteRight returns the column of table that can replace equality.right.
func (e equivalence) substituteRight(equality columnEquality, table *Table) (column tableColumn, isFound bool) {
	if equality.right.table == table {
		return equality.right, true
	}
	representative := e.findRepresentative(equality.right)
	for i := range table.Definition.Columns {
		column = tableColumn{table, i}
		if e.findRepresentative(column) == representative {
			return column, equality.isTransitive()
		}
	}
	return tableColumn{}, false
}

// isTransitive reports whether the equality compares each column as that compares with itself.
// If a = b ignores letter case and b = c does not, they do not imply a = c.
func (e columnEquality) isTransitive() bool {
	left := e.left.getDefinition()
	right := e.right.getDefinition()
	leftComparison, _, leftErr := value.ResolveJoinComparisons(left, left)
	rightComparison, _, rightErr := value.ResolveJoinComparisons(right, right)
	return leftErr == nil && rightErr == nil && leftComparison == rightComparison
}
