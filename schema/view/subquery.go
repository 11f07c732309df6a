package view

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/query"
	"github.com/replicatord/replicatord/schema/value"
)

// subqueryCompiler compiles the subqueries of a query into steps of its view.
type subqueryCompiler struct {
	*scope
	rows map[*query.Subquery]*childRows
}

func listSubqueries(q *query.Query) []*query.Subquery {
	subqueries := slices.Concat(q.Exists, q.NotExists)
	for _, field := range q.Fields {
		if subquery, isSubquery := field.Value.(*query.Subquery); isSubquery {
			subqueries = append(subqueries, subquery)
		}
	}
	return subqueries
}

// newSubqueryCompiler adds the inputs of the subqueries of q, and its EXISTS conditions.
func newSubqueryCompiler(outer *scope, q *query.Query) (*subqueryCompiler, error) {
	c := &subqueryCompiler{scope: outer, rows: map[*query.Subquery]*childRows{}}
	subqueries := listSubqueries(q)
	for _, first := range subqueries {
		if c.rows[first] != nil {
			continue
		}
		group := slices.DeleteFunc(slices.Clone(subqueries), func(other *query.Subquery) bool { return getSharingKey(other) != getSharingKey(first) })
		rows, err := newChildRows(outer, group)
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", first.Tables[0].Alias, err)
		}
		for _, subquery := range group {
			c.rows[subquery] = rows
		}
	}
	return c, errors.Join(c.addExistenceConditions(q.Exists, packedFalse), c.addExistenceConditions(q.NotExists, packedTrue))
}

func (c *subqueryCompiler) addExistenceConditions(subqueries []*query.Subquery, rejected string) error {
	for _, subquery := range subqueries {
		output := mapping.Output{Slot: c.builder.allocateOperand(), Constant: packedTrue, Absent: packedFalse}
		if err := c.addStep(subquery, mapping.FirstRowStep, nil, output); err != nil {
			return err
		}
		c.builder.addCondition(c.rows[subquery].link, mapping.Condition{Slot: output.Slot, Rejected: rejected})
	}
	return nil
}

// finishViews completes the views of the subqueries that have lookups.
func (c *subqueryCompiler) finishViews(q *query.Query) {
	for _, subquery := range listSubqueries(q) {
		if joined := c.rows[subquery].joined; joined != nil {
			joined.builder.finishProgram()
		}
	}
}

// appendValue appends the value of subquery as the whole of field.
func (c *subqueryCompiler) appendValue(subquery *query.Subquery, field *mapping.Field) error {
	slot := c.builder.appendPart(c.rows[subquery].link)
	switch subquery.Function {
	case query.Count, query.Sum, query.Average:
		return c.addAggregate(subquery, field, slot)
	case query.Exists, query.NotExists:
		return c.addExistence(subquery, field, slot)
	case query.ArrayAggregate:
		return c.addArray(subquery, field, slot)
	case query.Min, query.Max, query.FirstRow:
	}
	return c.addFirstRow(subquery, field, slot)
}

// sortTerm is a column whose bytes have the order of one term of ORDER BY.
type sortTerm struct {
	table  *query.Table
	column mapping.Column
}

func newSortTerm(expression query.Expression, comparison value.Comparison) sortTerm {
	column := newColumn(expression)
	column.Comparison = comparison
	column.Comparison.IsSortKey = true
	return sortTerm{table: expression.Table, column: column}
}

func listSortTerms(subquery *query.Subquery) []sortTerm {
	if subquery.Function == query.Min || subquery.Function == query.Max {
		comparison := value.Comparison{IsExtremum: true, IsDescending: subquery.Function == query.Max}
		return []sortTerm{newSortTerm(subquery.Argument.(query.Expression), comparison)}
	}
	var terms []sortTerm
	for _, term := range subquery.Order {
		terms = append(terms, newSortTerm(term.Expression, value.Comparison{IsDescending: term.IsDescending}))
	}
	return terms
}

// addStep adds a step that reads the rows of subquery in the order of terms, and then of their key.
func (c *subqueryCompiler) addStep(subquery *query.Subquery, kind mapping.StepKind, terms []sortTerm, output mapping.Output) error {
	rows := c.rows[subquery]
	flag, err := rows.addFlag(subquery.Conditions)
	if err != nil {
		return err
	}
	fields := slices.Clone(rows.keyFields)
	if flag > 0 {
		fields = append(fields, flag-1)
	}
	for _, term := range terms {
		field, err := rows.addColumn(term.table, term.column, newField(""))
		if err != nil {
			return err
		}
		if !slices.Contains(fields, field) {
			fields = append(fields, field)
		}
	}
	step := mapping.Step{Kind: kind, HasFlag: flag > 0, Outputs: []mapping.Output{output}}
	if step.HasFlag || len(terms) > 0 || output.Field > 0 {
		step.IndexFields = rows.space.requireIndex(fields)
	}
	link := c.builder.getLink(rows.link)
	link.Steps = append(link.Steps, step)
	return nil
}

func (c *subqueryCompiler) addExistence(subquery *query.Subquery, field *mapping.Field, slot int) error {
	if field.Type == "" && field.DeclaredType == "" {
		field.Type = "unsigned"
	}
	var encoded [2]string
	for number := range encoded {
		var constant any = int64(number)
		if getFieldType(field) == "string" {
			constant = strconv.Itoa(number)
		}
		packed, err := value.EncodeConstant(constant, getFieldType(field))
		if err != nil {
			return newTypeError(field, "unsigned or boolean")
		}
		encoded[number] = string(packed)
	}
	if subquery.Function == query.NotExists {
		slices.Reverse(encoded[:])
	}
	return c.addStep(subquery, mapping.FirstRowStep, nil, mapping.Output{Slot: slot, Constant: encoded[1], Absent: encoded[0]})
}

func (c *subqueryCompiler) addArray(subquery *query.Subquery, field *mapping.Field, slot int) error {
	const emptyArray = "\x90"
	if err := setDocumentType(field, false); err != nil {
		return err
	}
	rows := c.rows[subquery]
	var element int
	var err error
	switch argument := subquery.Argument.(type) {
	case query.Document:
		element, err = rows.addDocument(argument, newField(""))
	case query.Expression:
		element, err = rows.addColumn(argument.Table, newMemberColumn(argument), newField(""))
	}
	if err != nil {
		return err
	}
	output := mapping.Output{Slot: slot, Field: element + 1, Absent: string(field.NullReplacement)}
	if subquery.Default != "" {
		output.Absent = emptyArray
	}
	return c.addStep(subquery, mapping.ArrayStep, append(listSortTerms(subquery), listKeySortTerms(subquery.Tables[0])...), output)
}

// listKeySortTerms returns the terms that order the rows of table by its key. Integers need none.
func listKeySortTerms(table *query.Table) []sortTerm {
	definition := table.Definition
	var terms []sortTerm
	hasOnlyIntegers := true
	for _, name := range definition.UniqueKeys[0].Columns {
		terms = append(terms, newSortTerm(query.Expression{Table: table, Column: name}, value.Comparison{}))
		hasOnlyIntegers = hasOnlyIntegers && definition.Columns[definition.FindColumn(name)].IsInteger()
	}
	if hasOnlyIntegers {
		return nil
	}
	return terms
}

// addFirstRow adds MIN, MAX or ORDER BY … LIMIT 1.
func (c *subqueryCompiler) addFirstRow(subquery *query.Subquery, field *mapping.Field, slot int) error {
	rows := c.rows[subquery]
	output := mapping.Output{Slot: slot, Absent: string(field.NullReplacement)}
	var number int
	var err error
	switch argument := subquery.Argument.(type) {
	case query.Document:
		if subquery.Default != "" {
			return errors.New("a default for a JSON document makes it text; remove COALESCE, and set on_null under fields")
		}
		number, err = rows.addDocument(argument, *field)
	case query.Expression:
		column := newColumn(argument)
		if subquery.Default != "" {
			column, output.Absent, err = c.applyDefault(argument, subquery.Default, field)
			if err != nil {
				return err
			}
		}
		number, err = rows.addColumn(argument.Table, column, *field)
	}
	if err != nil {
		return err
	}
	c.builder.setOrigin(rows.link, number)
	output.Field = number + 1
	return c.addStep(subquery, mapping.FirstRowStep, listSortTerms(subquery), output)
}

// applyDefault moves the COALESCE around a subquery onto its argument, which gives the same type.
// It also returns the value of field when the subquery has no row.
func (c *subqueryCompiler) applyDefault(argument query.Expression, constant string, field *mapping.Field) (column mapping.Column, absent string, err error) {
	probe := mapping.Column{Expression: fmt.Sprintf("COALESCE(IF(FALSE, %s, NULL), %s)", argument.SQL, constant)}
	packed, err := c.catalog.EvaluateOnNullRow(argument.Table.Definition, probe, *field, c.isManaged)
	if err != nil {
		return column, "", err
	}
	column.Expression = fmt.Sprintf("COALESCE(%s, %s)", argument.SQL, constant)
	_, err = c.pinFormat(argument.Table, &column)
	return column, string(packed), err
}
