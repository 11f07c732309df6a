// Package query parses the SELECT that defines a space, and resolves it against the source's tables.
// It refuses what the daemon cannot maintain exactly. Package view turns the result into spaces.
package query

import (
	"slices"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/value"
)

// Query is a resolved SELECT that returns at most one row for each row of its root table.
type Query struct {
	From
	Fields []Field
	// Key lists the indexes in Fields of the root table's key columns, in the order of Options.Key or else of that key.
	Key []int
}

// ReserveField inserts a field that the query does not fill at the index number, and others before it if the list is shorter.
func (q *Query) ReserveField(number int) {
	for len(q.Fields) < number {
		q.Fields = append(q.Fields, Field{})
	}
	q.Fields = slices.Insert(q.Fields, number, Field{})
	for i := range q.Key {
		if q.Key[i] >= number {
			q.Key[i]++
		}
	}
}

// Field is one item of the select list. One that ReserveField adds has no Value.
type Field struct {
	Name  string
	Value Value
}

// From holds the FROM and WHERE clauses of a query or a subquery.
type From struct {
	// Tables starts with the root table, and has each table after its Parent.
	Tables []*Table
	// Conditions are the conjuncts of WHERE and of the inner joins' ON, except for the Equalities.
	Conditions []Expression
	// Exists and NotExists are the conjuncts with those operators. A subquery has none.
	Exists, NotExists []*Subquery
}

// Table is one occurrence of a table.
type Table struct {
	Alias      string
	Definition *schema.Table
	// Parent is the table that Equalities refer to. For the root table of a subquery it is the
	// query's root table, and for that one it is nil.
	Parent     *Table
	Equalities []Equality
	// UniqueColumns is the unique key of a joined table that Equalities and constants cover.
	// The root table of a subquery has it only for FirstRow with no Order.
	UniqueColumns []string
	// IsOptional is set for a LEFT JOIN, unless an equality in WHERE or in an inner join needs its row.
	// OnConditions holds the other conjuncts of its ON. Each reads this table or an earlier one.
	IsOptional   bool
	OnConditions []Expression
}

// Equality is one term of a join condition or a correlation.
type Equality struct {
	Column, ParentColumn string
	// Comparison and ParentComparison give equal bytes to the values that the source considers equal.
	Comparison, ParentComparison value.Comparison
}

// Value is an Expression, a Document or a *Subquery.
type Value interface{ isValue() }

// Expression is a deterministic expression on one table's row, or a time window if it is a condition.
type Expression struct {
	// Table is the root table for a constant.
	Table *Table
	// SQL names the table's columns without a qualifier.
	SQL string
	// Column is set if SQL is only that column.
	Column string
}

// Document is a JSON_OBJECT or JSON_ARRAY whose members read several tables. It has no Subquery.
type Document struct {
	// Keys is nil for an array. Otherwise it follows Members, in the order in which the source returns them.
	Keys    []string
	Members []Value
}

// Function says how a subquery reduces its rows to one value.
type Function uint8

// The functions. FirstRow is ORDER BY … LIMIT 1.
const (
	Count Function = iota
	Sum
	Average
	Min
	Max
	Exists
	NotExists
	ArrayAggregate
	FirstRow
)

// Subquery computes one value from the child rows of the query's root row.
type Subquery struct {
	From
	Function Function
	// Argument is nil for COUNT(*) and EXISTS. Only ArrayAggregate and FirstRow accept a Document.
	Argument Value
	Order    []OrderTerm
	// Default is the SQL of the constant in an enclosing COALESCE or IFNULL, or "". It is a
	// number for Sum and Average, an empty array for ArrayAggregate, and "" for Count and EXISTS.
	Default string
	// Text is the subquery as it was written, for messages.
	Text string
}

// OrderTerm is one item of ORDER BY.
type OrderTerm struct {
	Expression
	IsDescending bool
}

func (Expression) isValue() {}
func (Document) isValue()   {}
func (*Subquery) isValue()  {}
