package mapping

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/value"
)

// MaxFields is the maximum field count: Tarantool accepts 4000 operations in an update.
const MaxFields = 4000

// TupleLayout assigns columns to the fields of a space. It is stored, so that a space keeps
// its fields while a table is missing.
type TupleLayout struct {
	Fields []Field `msgpack:"Fields"`
	// Key lists the key's field numbers in the order of the primary index.
	Key []int `msgpack:"Key"`
	// FieldIndexes gives, for each mapping, the field number of each column.
	FieldIndexes [][]int `msgpack:"Placement"`
	// IsManaged is set when the daemon created the space and maintains its format.
	IsManaged bool `msgpack:"Created"`
	// Sharding is nil for a space that is whole on each target.
	Sharding *Sharding `msgpack:"Sharding,omitempty"`
}

// Field is one position in a tuple. A gap has no SourceColumn.
type Field struct {
	Name         string `msgpack:"Name"`
	SourceColumn string `msgpack:"Origin"`
	// MappingIndex is the index of the mapping that fills the field.
	MappingIndex int `msgpack:"Source"`
	// ConfiguredType is the `type` in the configuration; DeclaredType is that, or else the type in the space's format.
	ConfiguredType string `msgpack:"Configured"`
	DeclaredType   string `msgpack:"Declared"`
	// Type and Collation are what a format and an index need to hold the values.
	Type      string `msgpack:"Type"`
	Collation string `msgpack:"Collation"`
	// SourceCollation is the column's collation, if Collation approximates it.
	SourceCollation string `msgpack:"SourceCollation,omitempty"`
	// IsNormalized is value.Options.IsNormalized. Only an auxiliary space sets it.
	IsNormalized bool `msgpack:"IsNormalized,omitempty"`
	// NullReplacement replaces a NULL, and the value of a row that is absent.
	NullReplacement []byte `msgpack:"Null"`
	// AbsentValue is set if a row that is absent gives another value, as with COALESCE.
	AbsentValue []byte `msgpack:"Absent,omitempty"`
}

// IsGap reports whether no column fills the field. A query has a gap where it selects NULL.
func (f *Field) IsGap() bool {
	return f.SourceColumn == "" || strings.HasSuffix(strings.ToUpper(f.SourceColumn), ".NULL")
}

// GetAbsentValue returns the field's value when its mapping has no row.
func (f *Field) GetAbsentValue() []byte {
	if f.AbsentValue != nil {
		return f.AbsentValue
	}
	return f.NullReplacement
}

// FormatFieldName returns name without the characters that Tarantool may reject in a field's name.
func FormatFieldName(name string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return -1
		}
		return r
	}, name)
}

// IsNullable reports whether the field has no replacement for NULL.
func (f *Field) IsNullable() bool { return f.NullReplacement[0] == packedNil }

// ExistingFormat is the format and the primary key of a space that already exists.
type ExistingFormat struct {
	// Types holds the declared type of each field that has one.
	Types map[int]string
	// Key lists the fields of the primary index, if there is one.
	Key []int
	// IsManaged is set when the daemon creates or maintains the space.
	IsManaged bool
	// MinFieldCount is the length of the stored tuples, which they keep when their last column is removed.
	MinFieldCount int
	// BucketField is the number of the field that holds the bucket, if the space is sharded and has one.
	BucketField *int
}

// NewTupleLayout assigns the columns of a space's mappings to fields. tables holds one table for
// each mapping. The error lists every problem.
func NewTupleLayout(mappings []Spec, tables []*schema.Table, options SpaceOptions, target ExistingFormat) (TupleLayout, error) {
	b := layoutBuilder{TupleLayout: TupleLayout{IsManaged: target.IsManaged}, isReserved: map[int]bool{}}
	for _, spec := range mappings {
		for _, column := range spec.Columns {
			if column.Field != nil {
				b.isReserved[*column.Field] = true
			}
		}
	}
	if target.BucketField != nil {
		b.isReserved[*target.BucketField] = true
	}
	for i := range mappings {
		b.assignFields(i, &mappings[i], tables[i])
	}
	for len(b.Fields) < target.MinFieldCount {
		b.Fields = append(b.Fields, Field{})
	}
	if len(b.problems) == 0 {
		b.applyIndexOrder(&mappings[0], target.Key)
		b.resolveFieldTypes(mappings, options, target.Types)
		b.addBucketField(&mappings[0], options.Sharding, target)
	}
	return b.TupleLayout, errors.Join(b.problems...)
}

type layoutBuilder struct {
	TupleLayout
	isReserved map[int]bool
	nextField  int
	// rootKeyFields lists the key's fields in the order of the root table's key columns.
	rootKeyFields []int
	rootKeyNames  []string
	problems      []error
}

// LineError is a problem with one line of the configuration file.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

func (b *layoutBuilder) addProblem(line int, format string, args ...any) {
	b.problems = append(b.problems, &LineError{Line: line, Err: fmt.Errorf(format, args...)})
}

func (b *layoutBuilder) assignFields(mappingIndex int, spec *Spec, table *schema.Table) {
	for _, column := range spec.Columns {
		if column.Expression == "" && !IsPseudoColumn(column.Name) && table.FindColumn(column.Name) < 0 {
			b.addProblem(column.Line, "%w", schema.NewMissingColumnError(table, column.Name))
		}
	}
	keys, err := findKeyColumns(spec, table)
	hasSourceInKey := slices.ContainsFunc(keys, func(index int) bool { return spec.Columns[index].Name == SourceNameColumn })
	if err == nil && !hasSourceInKey && slices.Contains(b.rootKeyNames, SourceNameColumn) {
		err = fmt.Errorf("the key of the root table has $source, and that of %s does not; add {name: $source, key: true} to its columns", spec.Pattern)
	}
	if err == nil && mappingIndex > 0 && b.rootKeyFields != nil && len(keys) != len(b.rootKeyFields) {
		err = fmt.Errorf("the key of %s has %d columns and that of the root table %d; name the columns to join on with key_fields",
			spec.Pattern, len(keys), len(b.rootKeyFields))
	}
	if err != nil {
		b.addProblem(spec.Line, "%v", err)
	}
	if err != nil || mappingIndex > 0 && b.rootKeyFields == nil {
		return
	}
	if len(spec.KeyFields) > 0 {
		b.nextField = max(b.nextField, slices.Max(spec.KeyFields)+1)
	}
	if mappingIndex == 0 {
		for _, index := range keys {
			b.rootKeyNames = append(b.rootKeyNames, spec.Columns[index].Name)
		}
	} else if len(spec.KeyFields) == 0 {
		keys = b.pairWithRootKey(spec, keys)
	}
	fieldIndexes := make([]int, len(spec.Columns))
	for i := range spec.Columns {
		column := &spec.Columns[i]
		part := slices.Index(keys, i)
		switch {
		case part >= 0 && len(spec.KeyFields) > 0:
			fieldIndexes[i] = spec.KeyFields[part]
		case column.Field != nil:
			fieldIndexes[i] = *column.Field
		case part >= 0 && mappingIndex > 0:
			fieldIndexes[i] = b.rootKeyFields[part]
		default:
			for b.isReserved[b.nextField] {
				b.nextField++
			}
			fieldIndexes[i] = b.nextField
			b.nextField++
		}
		if part < 0 || mappingIndex == 0 {
			b.assignField(fieldIndexes[i], mappingIndex, spec, column)
		}
	}
	b.FieldIndexes = append(b.FieldIndexes, fieldIndexes)
	b.assignKey(mappingIndex, spec, keys, fieldIndexes)
}

// pairWithRootKey orders keys, the indexes of a joined table's key columns, like the root table's key.
// Columns with the same name are paired, and the others keep their order.
func (b *layoutBuilder) pairWithRootKey(spec *Spec, keys []int) []int {
	paired := slices.Repeat([]int{-1}, len(keys))
	var unpaired []int
	for _, index := range keys {
		part := schema.FindName(b.rootKeyNames, spec.Columns[index].Name)
		if part >= 0 && paired[part] < 0 {
			paired[part] = index
		} else {
			unpaired = append(unpaired, index)
		}
	}
	for _, index := range unpaired {
		paired[slices.Index(paired, -1)] = index
	}
	return paired
}

func (b *layoutBuilder) assignKey(mappingIndex int, spec *Spec, keys, fieldIndexes []int) {
	fields := make([]int, len(keys))
	for part, column := range keys {
		fields[part] = fieldIndexes[column]
	}
	switch {
	case mappingIndex > 0 && !isSameSet(fields, b.rootKeyFields):
		b.addProblem(spec.Line, "%s puts its key in fields %v, and the root table in %v; give both the same key fields",
			spec.Pattern, fields, b.rootKeyFields)
	case mappingIndex == 0:
		b.rootKeyFields = fields
		b.Key = slices.Clone(fields)
		if len(spec.KeyFields) > 0 {
			slices.Sort(b.Key)
		}
	}
}

func (b *layoutBuilder) assignField(number, mappingIndex int, spec *Spec, column *Column) {
	if number >= MaxFields {
		b.addProblem(column.Line, "field %d is past the limit of %d fields in a tuple; use a lower number", number, MaxFields)
		return
	}
	for len(b.Fields) <= number {
		b.Fields = append(b.Fields, Field{})
	}
	if owner := b.Fields[number].SourceColumn; owner != "" {
		b.addProblem(column.Line, "column %s goes to field %d, which %s already has; give it another with `field:`", column.Name, number, owner)
		return
	}
	sourceColumn := spec.String() + "." + column.Name + column.Expression
	if column.Path != "" {
		sourceColumn += " " + column.Path
	}
	if column.As != "" && b.FindField(column.As) >= 0 {
		b.addProblem(column.Line, "two fields are named %q; give one another name with `as:`", column.As)
	}
	name := column.As
	if name == "" {
		name = b.getUniqueName(strings.TrimPrefix(column.Name, "$"), strings.ReplaceAll(spec.Table, "*", ""))
	}
	b.Fields[number] = Field{Name: name, SourceColumn: sourceColumn, MappingIndex: mappingIndex, ConfiguredType: column.Type}
}

// getUniqueName returns a name that no field has yet, as a space format requires.
func (b *layoutBuilder) getUniqueName(column, table string) string {
	name := column
	for attempt := 1; b.FindField(name) >= 0; attempt++ {
		name = table + "_" + column
		if attempt > 1 {
			name += fmt.Sprint("_", attempt)
		}
	}
	return name
}

// FindField finds a field by name, or returns -1.
func (l *TupleLayout) FindField(name string) int {
	return slices.IndexFunc(l.Fields, func(f Field) bool { return f.Name == name })
}

func (b *layoutBuilder) applyIndexOrder(root *Spec, index []int) {
	switch {
	case index == nil:
	case isSameSet(index, b.Key):
		b.Key = index
	case !b.IsManaged:
		b.addProblem(root.Line, "the key of %s is in fields %v, but the primary index of space %s is on fields %v (both counted from 0); reorder the columns, or set key_fields",
			root.Pattern, b.Key, root.Space, index)
	}
}

func (b *layoutBuilder) resolveFieldTypes(mappings []Spec, options SpaceOptions, types map[int]string) {
	defaults := map[int]Literal{}
	maps.Copy(defaults, options.ReplaceNull)
	for mappingIndex, spec := range mappings {
		for i, column := range spec.Columns {
			if column.OnNull != nil {
				defaults[b.FieldIndexes[mappingIndex][i]] = *column.OnNull
			}
		}
	}
	for number := range b.Fields {
		field := &b.Fields[number]
		line := mappings[field.MappingIndex].Line
		if field.SourceColumn == "" {
			field.Name = b.getUniqueName(fmt.Sprint("unused_", number), "")
		}
		field.DeclaredType = field.ConfiguredType
		if format := types[number]; field.ConfiguredType == "" {
			field.DeclaredType = format
		} else if format != "" && getCommonType(format, field.ConfiguredType, false) != format {
			b.addProblem(line, "%s has `type: %s`, but field %d of the space is %s; remove the type, or change the space's format",
				field.SourceColumn, field.ConfiguredType, number, format)
		}
		field.NullReplacement = []byte{packedNil}
		if literal, ok := defaults[number]; ok {
			null, err := value.EncodeConstant(literal.Value, field.DeclaredType)
			if err != nil && field.DeclaredType == "string" {
				null, err = value.EncodeConstant(literal.Text, field.DeclaredType)
			}
			if err != nil {
				b.addProblem(line, "the default for field %d (%s): %v", number, field.Name, err)
			}
			field.NullReplacement = null
		}
	}
}

// findKeyColumns returns the indexes of the key columns in spec.Columns.
func findKeyColumns(spec *Spec, table *schema.Table) ([]int, error) {
	var keys []int
	if len(spec.KeyFields) > 0 {
		for i := range spec.KeyFields {
			keys = append(keys, i)
		}
		return keys, nil
	}
	for i, column := range spec.Columns {
		if column.Key {
			keys = append(keys, i)
		}
	}
	if len(table.UniqueKeys) == 0 {
		return nil, schema.NewNoKeyError(table)
	}
	// A table whose primary key is not mapped, or was generated, may have another that is.
	var missing string
	for _, unique := range table.UniqueKeys {
		found := slices.Clone(keys)
		for _, name := range unique.Columns {
			i := slices.IndexFunc(spec.Columns, func(c Column) bool { return c.IsPlain() && strings.EqualFold(c.Name, name) })
			if i >= 0 {
				found = append(found, i)
			} else if missing == "" {
				missing = name
			}
		}
		if len(found) == len(keys)+len(unique.Columns) {
			return found, nil
		}
		if unique.Name == schema.PrimaryKey && missing != schema.GeneratedKey {
			break
		}
	}
	return nil, fmt.Errorf("column %s is part of the key of %s; add it to columns, or name another unique key with key_fields",
		missing, schema.FormatName(table.Name))
}

// IsPseudoColumn reports whether name stands for a value that no column of the source holds.
func IsPseudoColumn(name string) bool {
	return name == TableNameColumn || name == DatabaseNameColumn || name == SourceNameColumn
}

func isSameSet(a, b []int) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
