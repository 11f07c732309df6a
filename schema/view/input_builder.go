package view

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/schema/value"
)

// The msgpack encodings of the constants that views use.
const (
	packedNil   = "\xc0"
	packedFalse = "\x00"
	packedTrue  = "\x01"
)

// newField returns the template of a field that no reader sees. declaredType may be empty.
func newField(declaredType string) mapping.Field {
	return mapping.Field{DeclaredType: declaredType, NullReplacement: []byte(packedNil)}
}

// addMapping adds spec to the space, whose key fields keyColumns fill. Those of the first mapping create them from keyFields.
func (s *Space) addMapping(spec mapping.Spec, keyColumns []mapping.Column, keyFields []mapping.Field) (mappingIndex int) {
	mappingIndex = len(s.Specs)
	s.Specs = append(s.Specs, spec)
	s.Layout.FieldIndexes = append(s.Layout.FieldIndexes, nil)
	for part, column := range keyColumns {
		if mappingIndex == 0 {
			s.Layout.Key = append(s.Layout.Key, s.appendColumn(0, column, keyFields[part]))
		} else {
			s.assignColumn(mappingIndex, column, s.Layout.Key[part])
		}
	}
	return mappingIndex
}

// assignColumn makes column of a mapping fill the field with the given number.
func (s *Space) assignColumn(mappingIndex int, column mapping.Column, number int) {
	spec := &s.Specs[mappingIndex]
	spec.Columns = append(spec.Columns, column)
	s.Layout.FieldIndexes[mappingIndex] = append(s.Layout.FieldIndexes[mappingIndex], number)
}

// appendField adds a field like template, and returns its number.
func (s *Space) appendField(label string, template mapping.Field) int {
	number := len(s.Layout.Fields)
	template.Name = fmt.Sprintf("%s_%d", mapping.FormatFieldName(label), number)
	for s.Layout.FindField(template.Name) >= 0 {
		template.Name += "_"
	}
	template.SourceColumn = label
	template.MappingIndex = 0
	s.Layout.Fields = append(s.Layout.Fields, template)
	return number
}

// appendColumn adds a field like template, which column of a mapping fills, and returns its number.
func (s *Space) appendColumn(mappingIndex int, column mapping.Column, template mapping.Field) int {
	number := s.appendField(cmp.Or(column.Name, "expression"), template)
	field := &s.Layout.Fields[number]
	field.MappingIndex = mappingIndex
	if column.Name != "" && s.Layout.FindField(mapping.FormatFieldName(column.Name)) < 0 {
		field.Name = cmp.Or(mapping.FormatFieldName(column.Name), field.Name)
	}
	s.assignColumn(mappingIndex, column, number)
	return number
}

// addColumn is like appendColumn, but reuses a field outside the key that has the same values.
func (s *Space) addColumn(mappingIndex int, column mapping.Column, template mapping.Field) int {
	for i, other := range s.Specs[mappingIndex].Columns {
		number := s.Layout.FieldIndexes[mappingIndex][i]
		field := &s.Layout.Fields[number]
		if !slices.Contains(s.Layout.Key, number) && isSameColumn(other, column) && hasSameEncoding(field, &template) {
			field.Type = cmp.Or(field.Type, template.Type)
			return number
		}
	}
	return s.appendColumn(mappingIndex, column, template)
}

func isSameColumn(a, b mapping.Column) bool {
	return strings.EqualFold(a.Name, b.Name) && a.Expression == b.Expression && a.Path == b.Path && a.Comparison == b.Comparison && a.Format == b.Format
}

func hasSameEncoding(a, b *mapping.Field) bool {
	return a.DeclaredType == b.DeclaredType && (a.Type == b.Type || a.Type == "" || b.Type == "") &&
		bytes.Equal(a.NullReplacement, b.NullReplacement) && bytes.Equal(a.AbsentValue, b.AbsentValue)
}

// findKeyField returns the key field that column of the first mapping fills with its integer value, or -1.
func (s *Space) findKeyField(column value.Column) int {
	for part, number := range s.Layout.Key {
		if strings.EqualFold(s.Specs[0].Columns[part].Name, column.Name) && column.IsInteger() && storesIntegers(&s.Layout.Fields[number]) {
			return number
		}
	}
	return -1
}

// storesIntegers reports whether field would store an integer column's values as integers.
func storesIntegers(field *mapping.Field) bool {
	fieldType := cmp.Or(field.DeclaredType, field.Type, "integer")
	return mapping.IsIntegerType(fieldType)
}

// addFilter adds a conjunct to the filter of a mapping.
func (s *Space) addFilter(mappingIndex int, condition string) {
	spec := &s.Specs[mappingIndex]
	spec.Where = joinConjuncts(spec.Where, condition)
}

// addWindowColumns adds the fields by which the rows of the first mapping, which replicates table, expire.
func (s *Space) addWindowColumns(table *schema.Table) {
	for _, name := range timewindow.ListColumns(s.Specs[0].Where) {
		s.addColumn(0, mapping.Column{Name: name}, newField(mapping.GetWindowFieldType(table, name)))
	}
}

func joinConjuncts(conditions ...string) string {
	conditions = slices.DeleteFunc(slices.Clone(conditions), func(condition string) bool { return condition == "" })
	if len(conditions) < 2 {
		return strings.Join(conditions, "")
	}
	return "(" + strings.Join(conditions, ") AND (") + ")"
}

// requireIndex returns the parts, from 1, of an index that has fields and then the rest of the key.
func (s *Space) requireIndex(fields []int) []int {
	parts := slices.Clone(fields)
	for _, number := range s.Layout.Key {
		if !slices.Contains(fields, number) {
			parts = append(parts, number)
		}
	}
	isKnown := slices.Equal(parts, s.Layout.Key) || slices.ContainsFunc(s.LookupFields, func(known []int) bool { return slices.Equal(known, parts) })
	if !isKnown {
		s.LookupFields = append(s.LookupFields, parts)
	}
	return convertToOneBased(parts)
}

// requireUnorderedIndex is like requireIndex, but accepts any index that starts with fields.
func (s *Space) requireUnorderedIndex(fields []int) []int {
	for _, parts := range slices.Concat([][]int{s.Layout.Key}, s.LookupFields) {
		if len(parts) >= len(fields) && slices.Equal(parts[:len(fields)], fields) {
			return convertToOneBased(parts)
		}
	}
	return s.requireIndex(fields)
}

func convertToOneBased(numbers []int) []int {
	shifted := make([]int, len(numbers))
	for i, number := range numbers {
		shifted[i] = number + 1
	}
	return shifted
}
