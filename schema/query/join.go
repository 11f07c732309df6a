package query

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/value"
)

// joinPlanner orders the tables of one SELECT, and gives each its parent and its equalities.
type joinPlanner struct {
	*resolver
	*resolvedBlock
	outer *resolvedBlock
	// filter holds the conjuncts that every result satisfies: those of WHERE and of the inner joins.
	filter conjunction
	// onClauses holds the conjuncts of each LEFT JOIN.
	onClauses map[*Table]conjunction
}

// planJoins fills p.Tables. It keeps the written order where each table's parent precedes it.
func (p *joinPlanner) planJoins() error {
	root := p.names.tables[0]
	if p.outer != nil {
		var err error
		root, err = p.planCorrelation()
		if err != nil {
			return err
		}
	}
	p.names.root = root.Table
	p.addTable(root)
	for len(p.Tables) < len(p.names.tables) {
		if err := p.planNextJoin(); err != nil {
			return err
		}
	}
	return nil
}

func (p *joinPlanner) addTable(table *scopedTable) {
	if !table.IsOptional {
		for _, equality := range p.listEqualities(table) {
			p.equalColumns.addEquality(equality)
		}
	}
	p.Tables = append(p.Tables, table.Table)
}

// isPlanned reports whether table is in p.Tables, or belongs to the enclosing query.
func (p *joinPlanner) isPlanned(table *Table) bool {
	return slices.Contains(p.Tables, table) || !p.names.containsTable(table)
}

// getJoinClause returns the conjuncts that decide which rows of table match.
func (p *joinPlanner) getJoinClause(table *scopedTable) conjunction {
	if table.IsOptional {
		return p.onClauses[table.Table]
	}
	return p.filter
}

// listEqualities returns the equalities between table, on the left, and the planned tables.
func (p *joinPlanner) listEqualities(table *scopedTable) []columnEquality {
	var equalities []columnEquality
	for _, equality := range p.getJoinClause(table).equalities {
		if equality.right.table == table.Table {
			equality.left, equality.right = equality.right, equality.left
		}
		if equality.left.table == table.Table && p.isPlanned(equality.right.table) {
			equalities = append(equalities, equality)
		}
	}
	return equalities
}

// planNextJoin adds the first table that can be joined. If none can, it returns the error of the first one that has an equality.
func (p *joinPlanner) planNextJoin() error {
	var joinError, missingEqualityError error
	for _, table := range p.names.tables {
		if p.isPlanned(table.Table) || p.readsUnplannedTable(table) {
			continue
		}
		equalities := p.listEqualities(table)
		if len(equalities) == 0 {
			missingEqualityError = cmp.Or[error](missingEqualityError,
				p.newErrorAt(table.reference.start, "no equality of columns joins "+table.Alias+" to an earlier table", joinRewrite))
			continue
		}
		err := p.planJoin(table, equalities)
		if err == nil {
			p.addTable(table)
			return nil
		}
		joinError = cmp.Or(joinError, err)
	}
	return cmp.Or(joinError, missingEqualityError)
}

// readsUnplannedTable reports whether the ON of table's LEFT JOIN must wait for another table.
func (p *joinPlanner) readsUnplannedTable(table *scopedTable) bool {
	on := p.onClauses[table.Table]
	isUnplanned := func(other *Table) bool { return other != table.Table && !p.isPlanned(other) }
	return slices.ContainsFunc(on.conditions, func(c condition) bool { return isUnplanned(c.Table) }) ||
		slices.ContainsFunc(on.equalities, func(e columnEquality) bool { return isUnplanned(e.left.table) || isUnplanned(e.right.table) })
}

func (p *joinPlanner) planJoin(table *scopedTable, equalities []columnEquality) error {
	if err := p.checkOnClause(table); err != nil {
		return err
	}
	parentIndex := slices.IndexFunc(p.Tables, func(parent *Table) bool { return p.canSubstitute(equalities, parent) })
	if parentIndex < 0 {
		last := equalities[len(equalities)-1]
		return p.newErrorAt(last.tokenIndex,
			fmt.Sprintf("the equalities of %s must all compare it with one earlier table of its SELECT, and they read %s", table.Alias, formatRightColumns(equalities)),
			"keep those with one table, and compare the other columns in the application")
	}
	if err := p.setParent(table.Table, p.Tables[parentIndex], equalities); err != nil {
		return err
	}
	table.UniqueColumns = p.findCoveredKey(table)
	if table.UniqueColumns == nil {
		return p.newMultiplyingJoinError(table)
	}
	return nil
}

func (p *joinPlanner) checkOnClause(table *scopedTable) error {
	on := p.onClauses[table.Table]
	if len(on.existsTests) > 0 {
		return p.newErrorAt(on.existsTests[0].subquery.start, "EXISTS is not supported in the ON of a LEFT JOIN", "select it as a field of its own")
	}
	for _, equality := range on.equalities {
		if equality.left.table != table.Table && equality.right.table != table.Table {
			return p.newErrorAt(equality.tokenIndex, "this equality of two tables does not read the joined table, "+table.Alias,
				"move it to the ON of the later of those tables")
		}
	}
	return nil
}

func (p *joinPlanner) canSubstitute(equalities []columnEquality, parent *Table) bool {
	for _, equality := range equalities {
		if _, isFound := p.equalColumns.substituteRight(equality, parent); !isFound {
			return false
		}
	}
	return true
}

// setParent sets the Parent and the Equalities of table. canSubstitute must hold for equalities and parent.
func (p *joinPlanner) setParent(table, parent *Table, equalities []columnEquality) error {
	table.Parent = parent
	table.Equalities = nil
	for _, equality := range equalities {
		parentColumn, _ := p.equalColumns.substituteRight(equality, parent)
		resolved := Equality{Column: equality.left.getDefinition().Name, ParentColumn: parentColumn.getDefinition().Name}
		var err error
		resolved.Comparison, resolved.ParentComparison, err = value.ResolveJoinComparisons(equality.left.getDefinition(), parentColumn.getDefinition())
		if err != nil {
			return p.wrapErrorAt(equality.tokenIndex, err.Error())
		}
		if !slices.Contains(table.Equalities, resolved) {
			table.Equalities = append(table.Equalities, resolved)
		}
	}
	return nil
}

// findCoveredKey returns the columns of a unique key of table that its equalities and constants determine, or nil.
// It prefers a key that needs no constant.
func (p *joinPlanner) findCoveredKey(table *scopedTable) []string {
	var columns []string
	for _, equality := range table.Equalities {
		if equality.Comparison.PreservesUniqueness() {
			columns = append(columns, equality.Column)
		}
	}
	if key := table.Definition.FindUniqueKeyWithin(columns); key != nil {
		return key
	}
	clause := p.getJoinClause(table)
	return table.Definition.FindUniqueKeyWithin(append(columns, clause.listConstantColumns(table.Table)...))
}

func (p *joinPlanner) newMultiplyingJoinError(table *scopedTable) error {
	clause := p.getJoinClause(table)
	var columns, correlation []string
	for _, equality := range table.Equalities {
		columns = append(columns, equality.Column)
		correlation = append(correlation, table.Alias+"."+equality.Column+" = "+table.Parent.Alias+"."+equality.ParentColumn)
	}
	columns = append(columns, clause.listConstantColumns(table.Table)...)
	if table.Definition.FindUniqueKeyWithin(columns) != nil {
		return p.newErrorAt(table.reference.start,
			fmt.Sprintf("the join of %s multiplies rows, since it compares text in the collation of %s, in which different values of the unique key can be equal", table.Alias, table.Parent.Alias),
			"give both columns one collation with ALTER TABLE … MODIFY")
	}
	name := schema.FormatName(table.Definition.Name)
	rewrite := "if the columns are unique, run " + table.Definition.FormatAddUnique(columns)
	if p.outer == nil {
		from := fmt.Sprintf("FROM %s %s WHERE %s", name, table.Alias, strings.Join(correlation, " AND "))
		rewrite = fmt.Sprintf("select (SELECT JSON_ARRAYAGG(…) %s) or (SELECT COUNT(*) %[1]s) instead; for a tuple per row of %s, start FROM with it; %s", from, name, rewrite)
	}
	return p.newErrorAt(table.reference.start,
		fmt.Sprintf("the join of %s multiplies rows, since (%s) contains no unique key of %s", table.Alias, strings.Join(columns, ", "), name), rewrite)
}

func formatRightColumns(equalities []columnEquality) string {
	var names []string
	for _, equality := range equalities {
		names = append(names, equality.right.formatName())
	}
	return strings.Join(names, ", ")
}

// planCorrelation returns the child table of a subquery: the first one whose equalities with the query's root
// table cover a unique key of either.
func (p *joinPlanner) planCorrelation() (*scopedTable, error) {
	var firstError error
	for _, table := range p.names.tables {
		equalities := p.listEqualities(table)
		if table.IsOptional || len(equalities) == 0 {
			continue
		}
		err := p.correlateTable(table, equalities)
		if err == nil {
			return table, nil
		}
		firstError = cmp.Or(firstError, err)
	}
	root := p.outer.names.root
	return nil, cmp.Or[error](firstError, p.newErrorAt(p.names.tables[0].reference.start, "the subquery is not correlated with the root table",
		fmt.Sprintf("add an equality with %s.%s to its WHERE", root.Alias, strings.Join(root.Definition.UniqueKeys[0].Columns, " and "+root.Alias+"."))))
}

func (p *joinPlanner) correlateTable(table *scopedTable, equalities []columnEquality) error {
	root := p.outer.names.root
	if p.canSubstitute(equalities, root) {
		if err := p.setParent(table.Table, root, equalities); err != nil {
			return err
		}
		var rootColumns []string
		for _, equality := range table.Equalities {
			rootColumns = append(rootColumns, equality.ParentColumn)
		}
		table.UniqueColumns = p.findCoveredKey(table)
		if table.UniqueColumns != nil || root.Definition.FindUniqueKeyWithin(rootColumns) != nil {
			return nil
		}
	}
	return p.newErrorAt(equalities[0].tokenIndex,
		fmt.Sprintf("a subquery must be correlated with the root table %s, on a unique key of that or of its own table, and this one is correlated on %s",
			root.Alias, formatRightColumns(equalities)),
		"to read one row by its unique key, use JOIN or LEFT JOIN; to aggregate, define another space whose root table has those columns as its key")
}
