package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/query"
)

// maxDefaultDigits is the precision of a Tarantool decimal.
const maxDefaultDigits = 38

func getFieldType(field *mapping.Field) string { return cmp.Or(field.DeclaredType, field.Type) }

// addAggregate adds COUNT, SUM or AVG to the one summary step of its link.
func (c *subqueryCompiler) addAggregate(subquery *query.Subquery, field *mapping.Field, slot int) (err error) {
	rows := c.rows[subquery]
	aggregate := mapping.Aggregate{Slot: slot, IsAverage: subquery.Function == query.Average, Absent: string(field.NullReplacement)}
	conditions := subquery.Conditions
	naturalType := "unsigned"
	argument, hasArgument := subquery.Argument.(query.Expression)
	if subquery.Function != query.Count {
		naturalType, err = c.addOperand(rows, argument, &aggregate)
	} else if hasArgument {
		conditions = append(slices.Clone(conditions), query.Expression{Table: argument.Table, SQL: "(" + argument.SQL + ") IS NOT NULL"})
	}
	if err != nil {
		return err
	}
	aggregate.FlagField, err = rows.addFlag(conditions)
	if err != nil {
		return err
	}
	field.Type = cmp.Or(getFieldType(field), naturalType)
	aggregate.Encoding, err = chooseEncoding(field, naturalType, aggregate.Scale)
	if err != nil {
		return err
	}
	aggregate.Default = strings.ReplaceAll(subquery.Default, " ", "")
	if _, fraction, _ := strings.Cut(aggregate.Default, "."); len(fraction) > aggregate.Scale || strings.ContainsAny(aggregate.Default, "eE") {
		return fmt.Errorf("the default %s would change the type of a result with %d fraction digits; write it with no more, as in 0", subquery.Default, aggregate.Scale)
	}
	if whole, _, _ := strings.Cut(strings.TrimLeft(aggregate.Default, "+-0"), "."); len(whole)+aggregate.Scale > maxDefaultDigits {
		return fmt.Errorf("the default %s has over %d digits with the result's fraction; write a smaller number", subquery.Default, maxDefaultDigits)
	}
	link := c.builder.getLink(rows.link)
	i := slices.IndexFunc(link.Steps, func(step mapping.Step) bool { return step.Kind == mapping.SummaryStep })
	if i < 0 {
		i = len(link.Steps)
		link.Steps = append(link.Steps, mapping.Step{Kind: mapping.SummaryStep})
	}
	link.Steps[i].Aggregates = append(link.Steps[i].Aggregates, aggregate)
	return nil
}

// addOperand sets the operand and the scale of a SUM or AVG, and returns the field type of its result.
func (c *subqueryCompiler) addOperand(rows *childRows, argument query.Expression, aggregate *mapping.Aggregate) (resultType string, err error) {
	column := newColumn(argument)
	operand, err := c.pinFormat(argument.Table, &column)
	if err != nil {
		return "", err
	}
	scale := operand.GetScale()
	operandType := "decimal"
	resultType = "string"
	switch {
	case operand.IsInteger():
		operandType = "integer"
		resultType = "integer"
	case operand.Type != "decimal":
		return "", fmt.Errorf("the source adds the values of %s, a %s, as floating-point numbers, so the result depends on the order of the rows; "+
			"write CAST(%s AS DECIMAL(28, 6))", argument.SQL, operand.Type, argument.SQL)
	case hasUnroundedQuotient(argument):
		return "", fmt.Errorf("the source adds the values of %s with more than their %d fraction digits, and how many depends on its release; "+
			"write ROUND(%[1]s, %[2]d)", argument.SQL, scale)
	}
	if aggregate.IsAverage {
		quotient, err := c.catalog.DescribeExpression(argument.Table.Definition, "("+argument.SQL+") / 1")
		if err != nil {
			return "", err
		}
		scale = quotient.GetScale()
		resultType = "string"
	}
	aggregate.Scale = scale
	number, err := rows.addColumn(argument.Table, column, newField(operandType))
	aggregate.OperandField = number + 1
	return resultType, err
}

func hasUnroundedQuotient(expression query.Expression) bool {
	analysis, err := expr.Inspect(expression.SQL)
	return err == nil && analysis.HasUnroundedQuotient()
}

// chooseEncoding returns the encoding that field gives to a number of naturalType, as the types page has it for a column.
func chooseEncoding(field *mapping.Field, naturalType string, scale int) (mapping.NumberEncoding, error) {
	isInteger := mapping.IsIntegerType(naturalType)
	switch fieldType := field.Type; {
	case mapping.IsIntegerType(fieldType) && scale == 0:
		return mapping.IntegerEncoding, nil
	case isInteger && slices.Contains([]string{"number", "scalar", "any"}, fieldType):
		return mapping.IntegerEncoding, nil
	case fieldType == "decimal" || fieldType == "number":
		return mapping.DecimalEncoding, nil
	case slices.Contains([]string{"string", "scalar", "any"}, fieldType):
		return mapping.TextEncoding, nil
	case scale == 0:
		return "", newTypeError(field, "integer, decimal or string")
	}
	return "", newTypeError(field, "decimal or string")
}
