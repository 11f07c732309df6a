package view

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/query"
)

// scope compiles the tables of one FROM clause into inputs, and their joins into the links of one view.
type scope struct {
	*compiler
	builder *viewBuilder
	sources map[*query.Table]*source
}

// source says where the rows of a table are stored.
type source struct {
	table        *query.Table
	input        *Space
	mappingIndex int
	link         int
	// mayBeAbsent is set if a tuple can exist with no row of the table.
	mayBeAbsent bool
}

// newScope starts the view of output, whose key is keyColumns of the root table, encoded like keyFields.
func (c *compiler) newScope(from *query.From, output *Space, keyColumns []mapping.Column, keyFields []mapping.Field) (*scope, error) {
	root := &source{table: from.Tables[0], input: c.plan.addSpace(c.isManaged)}
	root.input.addMapping(NewSpec(root.table), keyColumns, keyFields)
	s := &scope{compiler: c, builder: newViewBuilder(c.plan, output, root.input), sources: map[*query.Table]*source{root.table: root}}
	filters, _ := splitConditions(from.Conditions, root.table)
	root.addFilters(filters)
	for _, table := range from.Tables[1:] {
		conditions, _ := splitConditions(from.Conditions, table)
		if err := s.addJoin(table, conditions, root, keyColumns); err != nil {
			return nil, fmt.Errorf("table %s: %w", table.Alias, err)
		}
	}
	return s, nil
}

// splitConditions separates the conditions that read table from the others.
func splitConditions(conditions []query.Expression, table *query.Table) (own, others []query.Expression) {
	for _, condition := range conditions {
		if condition.Table == table {
			own = append(own, condition)
		} else {
			others = append(others, condition)
		}
	}
	return own, others
}

func (s *source) addFilters(conditions []query.Expression) {
	s.input.addFilter(s.mappingIndex, joinConditions(conditions))
	if s.mappingIndex == 0 {
		s.input.addWindowColumns(s.table.Definition)
	}
}

// addJoin adds table, which conditions of the WHERE clause read.
func (s *scope) addJoin(table *query.Table, conditions []query.Expression, root *source, keyColumns []mapping.Column) error {
	isRequired, err := s.isRowRequired(table, conditions)
	if err != nil {
		return err
	}
	filters, guards := splitConditions(table.OnConditions, table)
	if isRequired {
		filters = append(filters, conditions...)
	}
	joined := &source{table: table, input: root.input, mayBeAbsent: !isRequired}
	s.sources[table] = joined
	// A minimal row image has only the first unique key.
	paired := pairWithKey(table, root.table, keyColumns, table.Definition.UniqueKeys[:min(1, len(table.Definition.UniqueKeys))])
	presence := mapping.Output{Constant: packedTrue, Absent: packedNil}
	if paired != nil && !slices.ContainsFunc(filters, hasWindow) {
		joined.mappingIndex = root.input.addMapping(NewSpec(table), paired, nil)
		if isRequired {
			presence = mapping.Output{Field: 1 + root.input.addColumn(joined.mappingIndex, paired[0], newField(""))}
		}
	} else if err := s.addLookup(joined, guards); err != nil {
		return err
	}
	joined.addFilters(filters)
	if isRequired {
		s.builder.addCondition(joined.link, mapping.Condition{Slot: s.builder.addOperand(joined.link, presence), Rejected: packedNil})
		return nil
	}
	for _, condition := range conditions {
		flag, err := s.addFlag(condition)
		if err != nil {
			return err
		}
		s.builder.addCondition(joined.link, flag)
	}
	return nil
}

// isRowRequired reports whether the query rejects a root row for which table has no row.
func (s *scope) isRowRequired(table *query.Table, conditions []query.Expression) (bool, error) {
	if !table.IsOptional || slices.ContainsFunc(conditions, hasWindow) {
		return true, nil
	}
	if len(conditions) == 0 {
		return false, nil
	}
	flag, err := s.catalog.EvaluateOnNullRow(table.Definition, newFlagColumn(joinConditions(conditions)), newField("unsigned"), s.isManaged)
	return string(flag) == packedFalse, err
}

// addLookup gives joined its own input, and links it to its parent.
func (s *scope) addLookup(joined *source, guards []query.Expression) (err error) {
	table := joined.table
	joined.input, err = s.addInput(table)
	if err != nil {
		return err
	}
	parent := s.sources[table.Parent]
	equalities := sortEqualities(table.Equalities, func(equality query.Equality) string { return equality.Column }, joined.input)
	keyFields := joined.addKeyFields(equalities, getOwnColumn)
	joined.link = s.builder.addLookup(joined.input, keyFields, parent.link, parent.addKeyFields(equalities, getParentColumn))
	s.builder.getLink(joined.link).HasOneParent = hasOneParent(table)
	for _, condition := range guards {
		guard, err := s.addFlag(condition)
		if err != nil {
			return err
		}
		link := s.builder.getLink(joined.link)
		link.Guards = append(link.Guards, guard)
	}
	return nil
}

// addInput adds an input space that has the key of table.
func (c *compiler) addInput(table *query.Table) (*Space, error) {
	keyColumns, keyFields, err := listKeyColumns(table)
	if err != nil {
		return nil, err
	}
	input := c.plan.addSpace(c.isManaged)
	input.addMapping(NewSpec(table), keyColumns, keyFields)
	return input, nil
}

func listKeyColumns(table *query.Table) (columns []mapping.Column, fields []mapping.Field, err error) {
	if len(table.Definition.UniqueKeys) == 0 {
		return nil, nil, schema.NewNoKeyError(table.Definition)
	}
	for _, name := range table.Definition.UniqueKeys[0].Columns {
		columns = append(columns, mapping.Column{Name: name})
		fields = append(fields, newField(""))
	}
	return columns, fields, nil
}

// sortEqualities orders equalities like the key of input, so that its primary index can serve the join.
func sortEqualities(equalities []query.Equality, getName func(query.Equality) string, input *Space) []query.Equality {
	var keyNames []string
	for _, column := range input.Specs[0].Columns[:len(input.Layout.Key)] {
		keyNames = append(keyNames, column.Name)
	}
	getRank := func(equality query.Equality) uint { return uint(schema.FindName(keyNames, getName(equality))) }
	return slices.SortedStableFunc(slices.Values(equalities), func(a, b query.Equality) int { return cmp.Compare(getRank(a), getRank(b)) })
}

func getOwnColumn(equality query.Equality) mapping.Column {
	return mapping.Column{Name: equality.Column, Comparison: equality.Comparison}
}

func getParentColumn(equality query.Equality) mapping.Column {
	return mapping.Column{Name: equality.ParentColumn, Comparison: equality.ParentComparison}
}

// addKeyFields returns the fields that hold one side of equalities. They are distinct, as an index requires.
func (s *source) addKeyFields(equalities []query.Equality, getColumn func(query.Equality) mapping.Column) []int {
	var fields []int
	for _, equality := range equalities {
		column := getColumn(equality)
		field := s.addColumn(column, newField(""))
		if slices.Contains(fields, field) {
			field = s.input.appendColumn(s.mappingIndex, column, newField(""))
		}
		fields = append(fields, field)
	}
	return fields
}

// addColumn returns the field of the input that holds column like template. An integer of the key is stored once.
func (s *source) addColumn(column mapping.Column, template mapping.Field) int {
	isPlain := column.IsPlain() && template.DeclaredType == "" && storesIntegers(&template) && template.IsNullable()
	if isPlain && s.mappingIndex == 0 {
		definition := s.table.Definition
		if field := s.input.findKeyField(definition.Columns[definition.FindColumn(column.Name)]); field >= 0 {
			return field
		}
	}
	return s.input.addColumn(s.mappingIndex, column, template)
}

// addOutput stores column of table like template, and returns the output that reads it, with no slot.
func (s *scope) addOutput(table *query.Table, column mapping.Column, template mapping.Field) (mapping.Output, error) {
	source := s.sources[table]
	absent := template.NullReplacement
	if source.mayBeAbsent {
		var err error
		absent, err = s.computeAbsentValue(table, &column, &template)
		if err != nil {
			return mapping.Output{}, err
		}
	}
	if source.mappingIndex > 0 {
		setAbsentValue(&template, absent)
	}
	return mapping.Output{Field: source.addColumn(column, template) + 1, Absent: string(absent)}, nil
}

// addFlag returns a condition of the view that holds if condition does.
func (s *scope) addFlag(condition query.Expression) (mapping.Condition, error) {
	output, err := s.addOutput(condition.Table, newFlagColumn(condition.SQL), newField("unsigned"))
	return mapping.Condition{Slot: s.builder.addOperand(s.sources[condition.Table].link, output), Rejected: packedFalse}, err
}

// appendKeyPart appends the value of a part of the key.
func (s *scope) appendKeyPart(part int) {
	s.builder.appendCopy(rootLink, part, nil)
	s.builder.setOrigin(rootLink, part)
}

// appendColumn appends the value of column of table, encoded like template, and returns the input's field.
func (s *scope) appendColumn(table *query.Table, column mapping.Column, template mapping.Field) (link, field int, err error) {
	output, err := s.addOutput(table, column, template)
	link = s.sources[table].link
	s.builder.appendCopy(link, output.Field-1, []byte(output.Absent))
	return link, output.Field - 1, err
}

// appendValue appends an Expression or a Document as the whole of field.
func (s *scope) appendValue(fieldValue query.Value, field *mapping.Field) error {
	if document, isDocument := fieldValue.(query.Document); isDocument {
		if err := setDocumentType(field, document.Keys != nil); err != nil {
			return err
		}
		return s.appendMember(document)
	}
	expression := fieldValue.(query.Expression)
	link, number, err := s.appendColumn(expression.Table, newColumn(expression), *field)
	s.builder.setOrigin(link, number)
	return err
}

// appendMember appends an Expression or a Document as a JSON value.
func (s *scope) appendMember(member query.Value) error {
	document, isDocument := member.(query.Document)
	if !isDocument {
		expression := member.(query.Expression)
		_, _, err := s.appendColumn(expression.Table, newMemberColumn(expression), newField(""))
		return err
	}
	header := msgp.AppendArrayHeader(nil, uint32(len(document.Members)))
	if document.Keys != nil {
		header = msgp.AppendMapHeader(nil, uint32(len(document.Members)))
	}
	s.builder.appendConstant(string(header))
	for i, member := range document.Members {
		if document.Keys != nil {
			s.builder.appendConstant(string(msgp.AppendString(nil, document.Keys[i])))
		}
		if err := s.appendMember(member); err != nil {
			return err
		}
	}
	return nil
}

// newMemberColumn returns a column with the value that expression has inside a JSON document.
func newMemberColumn(expression query.Expression) mapping.Column {
	return mapping.Column{Expression: "JSON_ARRAY(" + expression.SQL + ")", Path: "$[0]"}
}

// setDocumentType gives field the type of a map or an array, unless it has one that holds it.
func setDocumentType(field *mapping.Field, isMap bool) error {
	documentType := "array"
	if isMap {
		documentType = "map"
	}
	field.Type = cmp.Or(field.DeclaredType, field.Type, documentType)
	if !mapping.IsSupertype(field.Type, documentType) {
		return newTypeError(field, documentType)
	}
	return nil
}

func newTypeError(field *mapping.Field, validTypes string) error {
	if field.DeclaredType == "" {
		return mapping.NewFieldTypeError(fmt.Sprintf("the field has the type %s, and its values need %s; restore the query or the column's type, "+
			"or run replicatord rebuild, which gives the field the new type", field.Type, validTypes))
	}
	return fmt.Errorf("a field of type %s cannot hold its values; declare the field as %s", field.DeclaredType, validTypes)
}
