package mapping

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/value"
)

// InferFieldTypes returns the fields with the collations of their columns in boundTables. A field
// that has no type yet gets the narrowest one that holds their values.
func (l *TupleLayout) InferFieldTypes(boundTables []*BoundTable) []Field {
	fields := slices.Clone(l.Fields)
	types := make([]string, len(fields))
	for _, boundTable := range boundTables {
		for _, encoder := range slices.Concat(boundTable.KeyEncoders, boundTable.ValueEncoders) {
			if encoder.Column == gapColumn {
				continue
			}
			types[encoder.Field] = getCommonType(types[encoder.Field], encoder.GetFieldType(), slices.Contains(l.Key, encoder.Field))
			isCompared := boundTable.Mapping.GetColumn(encoder.Field).Comparison != value.Comparison{}
			if encoder.Codec != nil && fields[encoder.Field].MappingIndex == boundTable.Mapping.Index && !isCompared {
				fields[encoder.Field].setCollation(boundTable.GetSourceColumn(&encoder).Collation)
			}
		}
	}
	for number := range fields {
		field := &fields[number]
		fieldType := cmp.Or(field.Type, types[number])
		if !slices.Contains(l.Key, number) {
			fieldType = widenForNullReplacement(fieldType, field.NullReplacement)
		}
		field.Type = cmp.Or(field.DeclaredType, fieldType, "any")
	}
	return fields
}

// InheritFieldTypes gives each field that stored has too the type that it has there, unless its
// declared type has changed.
func (l *TupleLayout) InheritFieldTypes(stored *TupleLayout) {
	for number := range min(len(l.Fields), len(stored.Fields)) {
		switch {
		case l.Fields[number].IsGap() && !stored.Fields[number].IsGap():
			// The field has its old values until the space has been scanned.
			l.Fields[number].Type = "any"
		case l.hasSameField(stored, number) && l.Fields[number].DeclaredType == stored.Fields[number].DeclaredType:
			l.Fields[number].Type = stored.Fields[number].Type
		}
	}
}

// hasSameField reports whether the field with the given number has the same column as in stored, or
// the same name after a rename of the column or its table.
func (l *TupleLayout) hasSameField(stored *TupleLayout, number int) bool {
	old := stored.Fields[number]
	if old.SourceColumn == "" || number >= len(l.Fields) {
		return false
	}
	current := l.Fields[number]
	isRenamed := current.Name == old.Name && l.findFieldBySource(old.SourceColumn) < 0 && stored.findFieldBySource(current.SourceColumn) < 0
	return isRenamed || strings.EqualFold(current.SourceColumn, old.SourceColumn)
}

// NewFieldCodec returns the codec from column to the field with the given number. It sets the Type
// and IsManaged of options.
//
// Invariant: a field that has a type keeps it, whatever type the column has later.
// Counter-example: ALTER TABLE makes a SMALLINT a DECIMAL, and applications read strings from an integer field.
// Test: TestFieldKeepsItsType.
func (s *Space) NewFieldCodec(number int, column value.Column, options value.Options, env *value.ServerMetadata) (*value.Codec, error) {
	field := &s.Fields[number]
	options.Type = field.DeclaredType
	options.IsManaged = s.IsManaged || field.IsNormalized
	options.IsNormalized = field.IsNormalized
	codec, err := value.NewCodec(column, options, env)
	if err != nil || field.DeclaredType != "" || field.Type == "" || IsSupertype(field.Type, codec.GetFieldType()) {
		return codec, err
	}
	options.Type = field.Type
	converter, err := value.NewCodec(column, options, env)
	if err != nil {
		return nil, &FieldTypeError{Field: number, message: fmt.Sprintf("the field has the type %s, which cannot hold the values of a %.80s column; "+
			"restore the column's type, or run replicatord rebuild %s, which gives the field the type %s",
			field.Type, column.Definition, s.GetVisibleName(), codec.GetFieldType())}
	}
	return converter, nil
}

// FieldTypeError reports a column whose values cannot be converted to the type that its field has.
type FieldTypeError struct {
	Field   int
	message string
}

// NewFieldTypeError returns the error for a field of a derived space.
func NewFieldTypeError(message string) error { return &FieldTypeError{message: message} }

func (e *FieldTypeError) Error() string { return e.message }

// IsSupertype reports whether a field of type wide accepts every value of type narrow.
func IsSupertype(wide, narrow string) bool {
	return wide == "any" || getCommonType(wide, narrow, false) == wide
}

// widenForNullReplacement widens fieldType so that it also accepts the value null.
func widenForNullReplacement(fieldType string, null []byte) string {
	kind := "any"
	next := msgp.NextType(null)
	switch {
	case next == msgp.NilType || fieldType == "":
		return fieldType
	case next == msgp.StrType:
		kind = "string"
	case next == msgp.Float64Type:
		kind = "double"
	case next == msgp.UintType || null[0] < 0x80:
		kind = "unsigned"
	case next == msgp.IntType:
		kind = "integer"
	}
	return getCommonType(fieldType, kind, false)
}

// getCommonType returns the narrowest type that holds the values of both.
func getCommonType(a, b string, isIndexed bool) string {
	numeric := []string{"unsigned", "integer", "double", "decimal", "number"}
	switch {
	case a == b || b == "":
		return a
	case a == "":
		return b
	case IsIntegerType(a) && IsIntegerType(b):
		return "integer"
	case slices.Contains(numeric, a) && slices.Contains(numeric, b):
		return "number"
	case isIndexed || a == "scalar" && b != "any" && b != "map" && b != "array":
		return "scalar"
	}
	return "any"
}

// IsIntegerType reports whether fieldType is unsigned or integer.
func IsIntegerType(fieldType string) bool { return fieldType == "unsigned" || fieldType == "integer" }

func (f *Field) setCollation(sourceCollation string) {
	f.Collation = getIndexCollation(sourceCollation)
	f.SourceCollation = ""
	if f.Collation != "" {
		f.SourceCollation = sourceCollation
	}
}

// getIndexCollation returns the Tarantool collation with the same strength as the source's.
func getIndexCollation(collation string) string {
	switch {
	case strings.HasSuffix(collation, "_as_ci"):
		// Tarantool has no language-neutral collation of this strength; Afrikaans sorts like one.
		return "unicode_af_s2"
	case strings.HasSuffix(collation, "_ci"):
		return "unicode_ci"
	}
	return ""
}

// ReplacedColumnError reports a stored field that a column which is new to the space would take.
type ReplacedColumnError struct {
	Field   int
	message string
}

func (e *ReplacedColumnError) Error() string { return e.message }

// CheckCompatibility reports each stored field that the layout would move, retype or give to another
// column. Applications read fields by number. The field of a removed column becomes a gap.
func (l *TupleLayout) CheckCompatibility(stored *TupleLayout) error {
	var problems []error
	freeField := len(stored.Fields)
	for number, old := range stored.Fields {
		if old.SourceColumn == "" {
			continue
		}
		var current Field
		if number < len(l.Fields) {
			current = l.Fields[number]
		}
		movedTo := l.findFieldBySource(old.SourceColumn)
		switch {
		case current.IsGap() && movedTo < 0:
		case l.hasSameField(stored, number):
			// The owner of a space can change a type in its format.
			isFormatChange := current.ConfiguredType == old.ConfiguredType && current.DeclaredType != old.DeclaredType
			if current.Type != old.Type && !isFormatChange {
				problems = append(problems, fmt.Errorf("field %d (%s) would change from %s to %s; keep it, and add the column again with `as:`, `type: %s` and `field: %d`",
					number, old.SourceColumn, old.Type, current.Type, current.Type, freeField))
				freeField++
			}
		case current.SourceColumn != "" && stored.findFieldBySource(current.SourceColumn) < 0:
			message := fmt.Sprintf("%s would take field %d from %s; append it instead, with `field: %d`", current.SourceColumn, number, old.SourceColumn, freeField)
			problems = append(problems, &ReplacedColumnError{Field: number, message: message})
			freeField++
		case movedTo >= 0:
			problems = append(problems, fmt.Errorf("%s would move from field %d to %d; `field: %d` keeps its number", old.SourceColumn, number, movedTo, number))
		}
	}
	if !reflect.DeepEqual(l.Sharding, stored.Sharding) {
		problems = append(problems, fmt.Errorf("the bucket would change from %s to %s", stored.FormatSharding(), l.FormatSharding()))
	}
	if !slices.Equal(l.Key, stored.Key) {
		problems = append(problems, fmt.Errorf("the key would move from fields %v to %v", stored.Key, l.Key))
	}
	return errors.Join(problems...)
}

func (l *TupleLayout) findFieldBySource(sourceColumn string) int {
	return slices.IndexFunc(l.Fields, func(f Field) bool { return strings.EqualFold(f.SourceColumn, sourceColumn) })
}
