package ddl

import (
	"cmp"
	"container/list"
	"strings"
)

// ComputeColumnOrder returns the column names of a table that has columns, after the clauses of one
// ALTER TABLE. As in the server, drops and changes refer to the old names, and AFTER to the new
// ones. isCertain is false if the clauses do not apply to columns, or if servers differ on the result.
func ComputeColumnOrder(columns []string, clauses []Clause) (names []string, isCertain bool) {
	clauses, isCertain = listEffectiveClauses(columns, clauses)
	if !isCertain {
		return nil, false
	}
	clauseByColumn := map[string]Clause{}
	for _, clause := range clauses {
		if clause.Kind != AddColumn {
			clauseByColumn[foldCase(clause.Name)] = clause
		}
	}
	order := columnOrder{elementByName: map[string]*list.Element{}}
	for _, name := range columns {
		clause, hasClause := clauseByColumn[foldCase(name)]
		if hasClause && clause.Kind == DropColumn {
			continue
		}
		if !order.appendColumn(cmp.Or(clause.NewName, name)) {
			return nil, false
		}
	}
	for _, clause := range clauses {
		if clause.Kind == AddColumn && !order.appendColumn(clause.Name) {
			return nil, false
		}
		if !order.moveColumn(clause) {
			return nil, false
		}
	}
	for element := order.names.Front(); element != nil; element = element.Next() {
		name, _ := element.Value.(string)
		names = append(names, name)
	}
	return names, len(names) > 0
}

// listEffectiveClauses returns the column clauses that IF [NOT] EXISTS does not cancel. Each column
// is dropped or changed by at most one of them.
func listEffectiveClauses(columns []string, clauses []Clause) (effective []Clause, isCertain bool) {
	isExisting := map[string]bool{}
	for _, name := range columns {
		isExisting[foldCase(name)] = true
	}
	referenceCounts := map[string]int{}
	for _, clause := range clauses {
		if !clause.IsColumnClause() {
			continue
		}
		referenceCounts[foldCase(clause.Name)]++
		if clause.NewName != "" && foldCase(clause.NewName) != foldCase(clause.Name) {
			referenceCounts[foldCase(clause.NewName)]++
		}
	}
	isChanged := map[string]bool{}
	for _, clause := range clauses {
		name := foldCase(clause.Name)
		switch {
		case !clause.IsColumnClause():
			continue
		case clause.IsConditional && referenceCounts[name] > 1: // servers differ on whether the condition sees the other clause
			return nil, false
		case clause.IsConditional && isExisting[name] == (clause.Kind == AddColumn):
			continue
		case clause.Kind != AddColumn:
			if !isExisting[name] || isChanged[name] {
				return nil, false
			}
			isChanged[name] = true
		}
		effective = append(effective, clause)
	}
	return effective, true
}

func foldCase(name string) string { return strings.ToLower(name) }

// columnOrder is an ordered set of column names.
type columnOrder struct {
	names         list.List
	elementByName map[string]*list.Element
}

// appendColumn returns false if name is a duplicate.
func (o *columnOrder) appendColumn(name string) bool {
	if o.elementByName[foldCase(name)] != nil {
		return false
	}
	o.elementByName[foldCase(name)] = o.names.PushBack(name)
	return true
}

// moveColumn applies the FIRST or AFTER of clause. It returns false if a column is missing.
func (o *columnOrder) moveColumn(clause Clause) bool {
	column := o.elementByName[foldCase(cmp.Or(clause.NewName, clause.Name))]
	switch {
	case !clause.IsFirst && clause.After == "":
		return true
	case column == nil:
		return false
	case clause.IsFirst:
		o.names.MoveToFront(column)
		return true
	}
	previous := o.elementByName[foldCase(clause.After)]
	if previous == nil || previous == column {
		return false
	}
	o.names.MoveAfter(column, previous)
	return true
}
