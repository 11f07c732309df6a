package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/query"
)

// childRows is the input that one or more subqueries read: the child table's own, or a space
// that is derived from it and its lookups.
type childRows struct {
	space *Space
	// Either child or joined is set.
	child  *source
	joined *scope

	link      int
	keyFields []int
	// filters are the conditions that every row of space meets.
	filters []query.Expression
}

// getSharingKey returns a text that is equal for the subqueries that can read the same input.
func getSharingKey(subquery *query.Subquery) string {
	if len(subquery.Tables) > 1 {
		return fmt.Sprintf("%p", subquery)
	}
	child := subquery.Tables[0]
	windows := slices.DeleteFunc(slices.Clone(subquery.Conditions), func(condition query.Expression) bool { return !hasWindow(condition) })
	return fmt.Sprintf("%q %q %v %q", child.Definition.Name, child.UniqueColumns, strings.ToLower(fmt.Sprint(child.Equalities)), joinConditions(windows))
}

func containsCondition(conditions []query.Expression, condition query.Expression) bool {
	return slices.ContainsFunc(conditions, func(other query.Expression) bool { return other.SQL == condition.SQL })
}

// newChildRows adds the input of subqueries, which have the same sharing key, and links it to the root of outer.
func newChildRows(outer *scope, subqueries []*query.Subquery) (*childRows, error) {
	first := subqueries[0]
	table := first.Tables[0]
	root := outer.sources[table.Parent]
	equalities := sortEqualities(table.Equalities, func(equality query.Equality) string { return equality.ParentColumn }, root.input)
	rows := &childRows{filters: slices.Clone(first.Conditions)}
	for _, subquery := range subqueries[1:] {
		rows.filters = slices.DeleteFunc(rows.filters, func(filter query.Expression) bool { return !containsCondition(subquery.Conditions, filter) })
	}
	var err error
	if len(first.Tables) == 1 {
		err = rows.addChildInput(outer.compiler, table, equalities)
	} else {
		err = rows.addJoinedInput(outer.compiler, &first.From, equalities)
	}
	if err != nil {
		return nil, err
	}
	rows.link = outer.builder.addLink(rows.space, rows.keyFields, rootLink, root.addKeyFields(equalities, getParentColumn))
	outer.builder.getLink(rows.link).HasOneParent = hasOneParent(table)
	return rows, nil
}

func (r *childRows) addChildInput(c *compiler, table *query.Table, equalities []query.Equality) (err error) {
	r.space, err = c.addInput(table)
	if err != nil {
		return err
	}
	r.child = &source{table: table, input: r.space}
	r.child.addFilters(r.filters)
	r.keyFields = r.child.addKeyFields(equalities, getOwnColumn)
	return nil
}

func (r *childRows) addJoinedInput(c *compiler, from *query.From, equalities []query.Equality) error {
	table := from.Tables[0]
	keyColumns, keyFields, err := listKeyColumns(table)
	if err != nil {
		return err
	}
	r.space = c.plan.addSpace(c.isManaged)
	r.joined, err = c.newScope(from, r.space, keyColumns, keyFields)
	if err != nil {
		return err
	}
	for part, column := range keyColumns {
		r.space.Layout.Key = append(r.space.Layout.Key, r.space.appendField(column.Name, keyFields[part]))
		r.joined.appendKeyPart(part)
		r.joined.builder.endField()
	}
	for _, equality := range equalities {
		field, err := r.addColumn(table, getOwnColumn(equality), newField(""))
		if err != nil {
			return err
		}
		r.keyFields = append(r.keyFields, field)
	}
	return nil
}

// addColumn returns the field that holds column of table like template.
func (r *childRows) addColumn(table *query.Table, column mapping.Column, template mapping.Field) (int, error) {
	if r.joined == nil {
		return r.child.addColumn(column, template), nil
	}
	link, field, err := r.joined.appendColumn(table, column, template)
	r.joined.builder.setOrigin(link, field)
	r.joined.builder.endField()
	return r.space.appendField(column.Name, template), err
}

// addDocument returns the field that holds document, which reads several tables.
func (r *childRows) addDocument(document query.Document, template mapping.Field) (int, error) {
	err := r.joined.appendValue(document, &template)
	r.joined.builder.endField()
	return r.space.appendField("document", template), err
}

// addFlag returns the field, from 1, that selects the rows which meet conditions. It is 0 if all do.
func (r *childRows) addFlag(conditions []query.Expression) (int, error) {
	conditions = slices.DeleteFunc(slices.Clone(conditions), func(condition query.Expression) bool {
		return slices.Contains(r.filters, condition) || r.joined == nil && containsCondition(r.filters, condition)
	})
	if len(conditions) == 0 {
		return 0, nil
	}
	field, err := r.addColumn(conditions[0].Table, newFlagColumn(joinConditions(conditions)), newField("unsigned"))
	return field + 1, err
}
