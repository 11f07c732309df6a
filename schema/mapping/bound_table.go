package mapping

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/value"
)

// BoundTable is one table of a mapping, with the codecs for its columns. It
// is immutable, so the stream and the scan can share it.
type BoundTable struct {
	Mapping *Mapping
	// ID stays with the table through renames and schema changes.
	ID      uint32
	Version schema.TableVersion

	// KeyEncoders follows Space.Key, ValueEncoders follow Mapping.Fields, and FilterEncoders follow the filter's columns.
	KeyEncoders, ValueEncoders, FilterEncoders []FieldEncoder
	Filter                                     *expr.Filter
	// ScanKey is the unique key by which rows are looked up, and ScanKeyParts the indexes of its columns in KeyEncoders.
	ScanKey      schema.UniqueKey
	ScanKeyParts []int
	ScanOrder    ScanOrder
	// Session is nil unless a virtual column or an expression needs other settings for a scan than a connection has.
	Session *value.Session
	// TimeOrders has, for each time window, the order of an index on its column, or nil. Bounds is set by ApplyCutoffs.
	TimeOrders    []*ScanOrder
	Bounds        WindowBounds
	boundEncoders []*value.TimeBoundEncoder
}

// FieldEncoder produces one msgpack value, from a column or a constant.
type FieldEncoder struct {
	Field    int
	Column   int
	Codec    *value.Codec
	Constant []byte
	// Expression is set for a computed column.
	Expression *BoundExpression
}

// The values of FieldEncoder.Column for a field that no source column fills.
const (
	gapColumn = -1 - iota
	pseudoColumn
	computedColumn
)

// GetFieldType returns the Tarantool type of the encoded values.
func (e FieldEncoder) GetFieldType() string {
	if e.Codec == nil {
		return "string"
	}
	return e.Codec.GetFieldType()
}

// BindTable creates the codecs for a projected version whose metadata is loaded. The error
// lists every incompatibility between the table and the mapping.
func (m *Mapping) BindTable(id uint32, version schema.TableVersion, env *value.ServerMetadata) (*BoundTable, error) {
	t := &BoundTable{Mapping: m, ID: id, Version: version}
	var err error
	t.Session, err = env.NewSession(append(t.listNeededColumns(), version.ListExpressionColumns()...))
	if err != nil {
		return nil, err
	}
	var problems []error
	newEncoders := func(fields []int, isKey bool) []FieldEncoder {
		encoders := make([]FieldEncoder, len(fields))
		for i, field := range fields {
			var err error
			encoders[i], err = t.newFieldEncoder(field, isKey, env)
			problems = append(problems, err)
		}
		return encoders
	}
	t.KeyEncoders = newEncoders(m.Space.Key, true)
	t.ValueEncoders = newEncoders(m.Fields, false)
	problems = append(problems, t.bindFilter(env), t.checkUniqueColumns())
	for _, table := range version.ListTables() {
		if table.IsVersioned {
			problems = append(problems, fmt.Errorf("%s is system-versioned, so the binlog shows its history instead of its deletions; run ALTER TABLE %s DROP SYSTEM VERSIONING, or unmap %s",
				schema.FormatName(table.Name), schema.QuoteName(table.Name), t.FormatName()))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	if err := t.chooseScanKey(); err != nil {
		return nil, err
	}
	if err := t.checkVirtualColumns(); err != nil {
		return nil, err
	}
	t.ScanOrder = t.chooseScanOrder(env)
	if err := t.bindTimeWindows(env); err != nil {
		return nil, err
	}
	t.Version.Signature = t.computeSignature()
	return t, nil
}

// FormatName returns the table's name for messages.
func (t *BoundTable) FormatName() string { return schema.FormatName(t.Version.Table.Name) }

// MayBeNull reports whether the table can leave a field without a value.
func (t *BoundTable) MayBeNull(field int) bool {
	return slices.ContainsFunc(t.ValueEncoders, func(encoder FieldEncoder) bool {
		return encoder.Field == field && encoder.Codec != nil && (t.GetSourceColumn(&encoder).IsNullable || t.Mapping.GetColumn(field).Path != "")
	})
}

func (t *BoundTable) newFieldEncoder(number int, isKey bool, env *value.ServerMetadata) (FieldEncoder, error) {
	space := t.Mapping.Space
	table := &t.Version.Table
	field := space.Fields[number]
	column := t.Mapping.GetColumn(number)
	if column == nil {
		return FieldEncoder{Field: number, Column: gapColumn, Constant: field.NullReplacement}, nil
	}
	if IsPseudoColumn(column.Name) {
		constant, err := t.Mapping.encodePseudoColumn(column, table.Name, &field)
		return FieldEncoder{Field: number, Column: pseudoColumn, Constant: constant}, err
	}
	encoder, err := t.findSourceColumn(column, env)
	if err != nil {
		return FieldEncoder{}, err
	}
	source := t.GetSourceColumn(&encoder)
	if column.Format != "" && column.Format != source.GetFormat() {
		return FieldEncoder{}, fmt.Errorf("%s.%s was %s when the query was planned, and is now %s", t.FormatName(), source.Name, column.Format, source.GetFormat())
	}
	if isKey && (column.Path != "" || source.IsNullable) {
		return FieldEncoder{}, fmt.Errorf("%s.%s can be NULL, so it cannot be part of a unique key; make the column NOT NULL, or use another", t.FormatName(), source.Name)
	}
	options := value.Options{IsKey: isKey, Comparison: column.Comparison, Path: column.Path, Null: field.NullReplacement, Session: t.Session}
	encoder.Field = number
	encoder.Codec, err = space.NewFieldCodec(number, source, options, env)
	if err != nil {
		return FieldEncoder{}, fmt.Errorf("%s.%s into field %d: %w", t.FormatName(), source.Name, number, err)
	}
	return encoder, nil
}

// findSourceColumn returns an encoder that has only its Column and its Expression.
func (t *BoundTable) findSourceColumn(column *Column, env *value.ServerMetadata) (FieldEncoder, error) {
	if column.Expression != "" {
		expression, err := t.bindExpression(t.Mapping.expressions[column.Expression], env)
		return FieldEncoder{Column: computedColumn, Expression: expression}, err
	}
	ordinal := t.Version.Table.FindColumn(column.Name)
	if ordinal < 0 {
		return FieldEncoder{}, schema.NewMissingColumnError(&t.Version.Table, column.Name)
	}
	return FieldEncoder{Column: ordinal}, nil
}

// GetSourceColumn returns the column, or the result of the expression, that encoder reads. encoder must not be a constant.
func (t *BoundTable) GetSourceColumn(encoder *FieldEncoder) value.Column {
	if encoder.Expression != nil {
		return encoder.Expression.Result
	}
	return t.Version.Table.Columns[encoder.Column]
}

func (t *BoundTable) bindFilter(env *value.ServerMetadata) error {
	if t.Mapping.generalFilter != nil {
		return t.bindGeneralFilter(env)
	}
	if t.Mapping.filter == nil {
		return nil
	}
	table := &t.Version.Table
	var columns []value.Column
	for _, name := range t.Mapping.ListFilterColumns() {
		ordinal := table.FindColumn(name)
		if ordinal < 0 {
			return fmt.Errorf("where: %w", schema.NewMissingColumnError(table, name))
		}
		columns = append(columns, table.Columns[ordinal])
		t.FilterEncoders = append(t.FilterEncoders, FieldEncoder{Column: ordinal})
	}
	var err error
	t.Filter, err = t.Mapping.filter.Bind(columns, env)
	if err != nil {
		return fmt.Errorf("where, on %s: %w", t.FormatName(), err)
	}
	for i, codec := range t.Filter.GetCodecs() {
		t.FilterEncoders[i].Codec = codec
	}
	return nil
}

func (t *BoundTable) checkUniqueColumns() error {
	table := &t.Version.Table
	columns := t.Mapping.UniqueColumns
	if len(columns) == 0 || table.FindUniqueKeyWithin(columns) != nil {
		return nil
	}
	return fmt.Errorf("a join relies on a unique key on (%s), which %s does not have; run %s",
		strings.Join(columns, ", "), t.FormatName(), table.FormatAddUnique(columns))
}

// chooseScanKey finds a unique key inside the mapped key. It proves that the mapped key is unique.
func (t *BoundTable) chooseScanKey() error {
	table := &t.Version.Table
	names := make([]string, len(t.KeyEncoders))
	for part, encoder := range t.KeyEncoders {
		names[part] = t.Mapping.GetColumn(encoder.Field).Name
	}
	for _, unique := range table.UniqueKeys {
		parts := make([]int, len(unique.Columns))
		for i, name := range unique.Columns {
			parts[i] = schema.FindName(names, name)
		}
		if !slices.Contains(parts, -1) {
			t.ScanKey = unique
			t.ScanKeyParts = parts
			return nil
		}
	}
	names = slices.DeleteFunc(names, IsPseudoColumn)
	return fmt.Errorf("the key (%s) is not unique in %s; run %s, or map the table's own key",
		value.QuoteNames(names), t.FormatName(), table.FormatAddUnique(names))
}

func (t *BoundTable) computeSignature() string {
	var signatures []string
	for _, encoder := range t.ValueEncoders {
		if encoder.Codec != nil {
			signatures = append(signatures, encoder.Codec.GetSignature())
		}
		if encoder.Expression != nil {
			result := encoder.Expression.Result
			signatures = append(signatures, result.Name, result.Definition, result.Collation)
		}
	}
	if t.Filter != nil {
		// The filter's times are rendered in UTC, so its text changes with the zone.
		signatures = append(signatures, t.Filter.GetSQL())
	}
	if t.Session != nil {
		signatures = append(signatures, t.Session.Signature)
	}
	return strings.Join(slices.Compact(signatures), "")
}

// WrapConversionError adds the table and column names to the conversion error of one row.
func (t *BoundTable) WrapConversionError(encoder *FieldEncoder, err error) error {
	return fmt.Errorf("%s.%s: %w", t.FormatName(), t.GetSourceColumn(encoder).Name, err)
}

// HasSameOrder reports whether the scan keys of two table versions have the same parts and sort order.
func (t *BoundTable) HasSameOrder(other *BoundTable) bool {
	return slices.Equal(t.ScanKeyParts, other.ScanKeyParts) && !slices.ContainsFunc(t.ScanKeyParts, func(part int) bool {
		a := t.Version.Table.Columns[t.KeyEncoders[part].Column]
		b := other.Version.Table.Columns[other.KeyEncoders[part].Column]
		return getSortOrder(a) != getSortOrder(b)
	})
}

// getSortOrder returns equal strings for columns whose values have the same order.
func getSortOrder(column value.Column) string {
	switch {
	case column.IsInteger():
		return "int"
	case strings.HasSuffix(column.Type, "char"):
		return column.Collation
	}
	return column.Definition + column.Collation
}
