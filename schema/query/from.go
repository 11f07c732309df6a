package query

import (
	"maps"
	"slices"
)

// resolvedBlock holds the FROM and WHERE clauses of a SELECT, with what its select list and its subqueries need.
type resolvedBlock struct {
	From
	names        *scope
	equalColumns equivalence
}

// resolveFrom resolves the FROM and WHERE clauses of syntax. outer is nil unless that is a subquery.
func (r *resolver) resolveFrom(syntax *selectBlock, outer *resolvedBlock) (*resolvedBlock, error) {
	block := &resolvedBlock{equalColumns: equivalence{}}
	var outerNames *scope
	if outer != nil {
		outerNames = outer.names
		block.equalColumns = maps.Clone(outer.equalColumns)
	}
	var err error
	block.names, err = r.newScope(syntax, outerNames)
	if err != nil {
		return nil, err
	}
	planner := joinPlanner{resolver: r, resolvedBlock: block, outer: outer, onClauses: map[*Table]conjunction{}}
	if err := planner.resolveClauses(syntax); err != nil {
		return nil, err
	}
	planner.convertLeftJoins()
	if err := planner.checkWindows(); err != nil {
		return nil, err
	}
	if err := planner.resolveNullTests(); err != nil {
		return nil, err
	}
	if err := planner.planJoins(); err != nil {
		return nil, err
	}
	planner.addConditions()
	for _, test := range planner.filter.existsTests {
		subquery, err := r.resolveExists(test.subquery, test.isNegated, block)
		if err != nil {
			return nil, err
		}
		if test.isNegated {
			block.NotExists = append(block.NotExists, subquery)
		} else {
			block.Exists = append(block.Exists, subquery)
		}
	}
	return block, nil
}

// resolveClauses fills p.filter and p.onClauses.
func (p *joinPlanner) resolveClauses(syntax *selectBlock) error {
	for i, table := range p.names.tables {
		names := p.names.getJoinScope(i)
		on, err := p.resolveConjunction(table.reference.on, names)
		if err != nil {
			return err
		}
		using, err := p.resolveUsing(names)
		if err != nil {
			return err
		}
		on.equalities = append(on.equalities, using...)
		if table.IsOptional {
			p.onClauses[table.Table] = on
		} else {
			p.filter.addAll(on)
		}
	}
	where, err := p.resolveConjunction(syntax.where, p.names)
	p.filter.addAll(where)
	return err
}

// convertLeftJoins turns a LEFT JOIN into the equal inner join if an equality in p.filter needs its row.
// The equalities of p.filter then compare only tables that every result has.
func (p *joinPlanner) convertLeftJoins() {
	// An ON clause reads no later table, so one pass from the end finds every such join.
	for _, table := range slices.Backward(p.names.tables) {
		if table.IsOptional && p.filter.rejectsMissingRow(table.Table) {
			table.IsOptional = false
			p.filter.addAll(p.onClauses[table.Table])
			delete(p.onClauses, table.Table)
		}
	}
}

func (p *joinPlanner) checkWindows() error {
	for _, item := range p.filter.conditions {
		if item.acceptsNull && item.Table.IsOptional {
			return p.newErrorAt(item.tokenIndex, "this time window accepts NULL, so it cannot tell an expired row of the LEFT JOIN of "+item.Table.Alias+" from a missing one",
				"move it to the ON of that join, or use JOIN")
		}
	}
	for _, table := range p.names.tables {
		for _, item := range p.onClauses[table.Table].conditions {
			if item.isWindow && item.Table != table.Table {
				return p.newErrorAt(item.tokenIndex, "a time window in the ON of a LEFT JOIN must be on the joined table, "+table.Alias,
					"move it to WHERE, or to the ON of "+item.Table.Alias)
			}
		}
	}
	return nil
}

// addConditions copies the conjuncts that read one table to the result. The root table evaluates the constant ones of p.filter.
func (p *joinPlanner) addConditions() {
	for _, item := range p.filter.conditions {
		if item.isConstant {
			item.Table = p.names.root
		}
		p.Conditions = append(p.Conditions, item.Expression)
	}
	for table, on := range p.onClauses {
		for _, item := range on.conditions {
			table.OnConditions = append(table.OnConditions, item.Expression)
		}
	}
}
