package mapping

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/expr/evaluator"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/schema/value"
)

// BoundExpression is a computed column or a general filter, bound to one table version.
type BoundExpression struct {
	Result value.Column
	// Operands has the columns that the expression reads. They have codecs only if there is a Program.
	Operands []FieldEncoder
	// Program is nil if only the source can evaluate the expression, and UnsupportedReason then says why.
	Program           *evaluator.Program
	UnsupportedReason error
}

// CheckFilter returns the error that NewSpace would return for Where.
func (s Spec) CheckFilter() error {
	_, rest, err := timewindow.Split(s.Where)
	if err != nil {
		return err
	}
	return new(Mapping).parseFilter(rest)
}

func (m *Mapping) parseFilter(where string) error {
	if where == "" {
		return nil
	}
	var err error
	m.filter, err = expr.Parse(where)
	if err != nil {
		m.generalFilter, err = expr.Inspect(where)
	}
	return err
}

func (m *Mapping) parseExpressions() error {
	m.expressions = map[string]*expr.Analysis{}
	for _, column := range m.Columns {
		if column.Expression == "" {
			continue
		}
		analysis, err := expr.Inspect(column.Expression)
		if err != nil {
			return &LineError{Line: column.Line, Err: fmt.Errorf("field %s: %w", column.As, err)}
		}
		m.expressions[column.Expression] = analysis
	}
	return nil
}

// ListExpressions returns the expressions that a table version must describe before BindTable.
func (m *Mapping) ListExpressions() []*expr.Analysis {
	var expressions []*expr.Analysis
	for _, column := range m.Columns {
		if analysis := m.expressions[column.Expression]; analysis != nil && !slices.Contains(expressions, analysis) {
			expressions = append(expressions, analysis)
		}
	}
	if m.generalFilter != nil {
		expressions = append(expressions, m.generalFilter.ConvertToFlag())
	}
	return expressions
}

// bindExpression fails after an ALTER that has changed the type of an operand, so that the table is resynced.
//
// Counter-example: an INT UNSIGNED becomes a BIGINT, which keeps its values, but x + 1 can now be negative and its field cannot.
// Test: TestAlterOfOperandResyncsExpression.
func (t *BoundTable) bindExpression(analysis *expr.Analysis, env *value.ServerMetadata) (*BoundExpression, error) {
	table := &t.Version.Table
	operands, err := table.SelectColumns(analysis.Columns)
	if err != nil {
		return nil, err
	}
	result := t.Version.FindExpression(analysis.SQL)
	if result == nil || !slices.Equal(result.OperandTypes, schema.FormatColumnTypes(operands)) {
		return nil, fmt.Errorf("a column of %s that %.80s reads has a new type", t.FormatName(), analysis.SQL)
	}
	bound := &BoundExpression{Result: result.Column}
	bound.Program, bound.UnsupportedReason = evaluator.Compile(analysis, operands, result.Column, t.Session, env)
	for i, name := range analysis.Columns {
		bound.Operands = append(bound.Operands, FieldEncoder{Column: table.FindColumn(name)})
		if bound.Program != nil {
			bound.Operands[i].Codec = bound.Program.OperandCodecs[i]
		}
	}
	return bound, nil
}

func (t *BoundTable) bindGeneralFilter(env *value.ServerMetadata) error {
	condition := t.Mapping.generalFilter
	operands, err := t.Version.Table.SelectColumns(condition.Columns)
	if err == nil {
		err = condition.CheckCondition(operands)
	}
	if err != nil {
		return fmt.Errorf("where, on %s: %w", t.FormatName(), err)
	}
	flag, err := t.bindExpression(condition.ConvertToFlag(), env)
	if err != nil {
		return err
	}
	codec, err := value.NewCodec(flag.Result, value.Options{}, env)
	t.Filter = expr.NewComputedFilter(condition)
	t.FilterEncoders = []FieldEncoder{{Column: computedColumn, Codec: codec, Expression: flag}}
	return err
}

// listExpressionWarnings describes the expressions that only the source can evaluate.
func (t *BoundTable) listExpressionWarnings() []string {
	var warnings []string
	for _, encoder := range slices.Concat(t.ValueEncoders, t.FilterEncoders) {
		if encoder.Expression == nil || encoder.Expression.Program != nil {
			continue
		}
		text := fmt.Sprintf("%s: only the source can evaluate %.200s, because of %.80s: each row that is inserted, or in which an operand changes, "+
			"is read from the source; a stored column with the value avoids that", t.Mapping.Pattern, encoder.Expression.Result.Name, encoder.Expression.UnsupportedReason)
		warnings = append(warnings, strings.Join(strings.Fields(text), " "))
	}
	return warnings
}
