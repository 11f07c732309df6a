package mapping

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/value"
)

// Space is a tuple layout with its mappings.
type Space struct {
	TupleLayout
	// Index is the space's index among the daemon's spaces.
	Index    int
	Name     string
	Mappings []*Mapping
	// Auxiliary is nil for a configured space.
	Auxiliary *Auxiliary
	Derivation
	// JoinsByBytes is set for a space whose writer ignores the collation of a text key.
	JoinsByBytes bool
	// LookupFields lists the sets of fields by which cascades and views look up the space's tuples.
	LookupFields [][]int
	// TimeWindows are those of the root mapping, whose filter has the rest of its condition.
	TimeWindows []TimeWindow

	KeyHeaderSize int
	Segments      []FieldSegment
}

// Mapping replicates a table, or all tables that match a pattern, to a space.
type Mapping struct {
	Spec
	Space *Space
	// Index is 0 for the root table, which determines which tuples exist.
	Index int
	// Fields lists, in ascending order, the fields outside the key that the
	// mapping fills. The root mapping also fills the gaps.
	Fields []int
	// DefaultValues holds the values of those fields for a row that is absent.
	DefaultValues []byte
	// MayHaveKeyConflicts is set for a wildcard mapping in which two tables could hold the same key.
	MayHaveKeyConflicts bool
	// Lookups find the rows that the actions of foreign keys change.
	Lookups []Lookup

	// At most one of filter and generalFilter is set. The first is for a condition that only compares columns and constants.
	filter        *expr.Expr
	generalFilter *expr.Analysis
	// expressions holds each Column.Expression by its text.
	expressions map[string]*expr.Analysis
}

// NewSpace combines layout with the specs that it was built from.
func NewSpace(name string, layout TupleLayout, specs []Spec) (*Space, error) {
	s := &Space{TupleLayout: layout, Name: name, KeyHeaderSize: len(msgp.AppendArrayHeader(nil, uint32(len(layout.Key))))}
	for index, spec := range specs {
		tableMapping := &Mapping{Spec: spec, Space: s, Index: index}
		for i, field := range layout.Fields {
			if field.MappingIndex == index && !slices.Contains(layout.Key, i) && !layout.IsBucketField(i) {
				tableMapping.Fields = append(tableMapping.Fields, i)
				tableMapping.DefaultValues = append(tableMapping.DefaultValues, field.GetAbsentValue()...)
			}
		}
		tableMapping.MayHaveKeyConflicts = strings.Contains(spec.Table, "*") && !tableMapping.IsKeyColumn(TableNameColumn) ||
			strings.Contains(spec.Database, "*") && !tableMapping.IsKeyColumn(DatabaseNameColumn)
		filter, err := s.splitTimeWindows(tableMapping)
		if err == nil {
			err = tableMapping.parseFilter(filter)
		}
		if err != nil {
			return nil, &LineError{Line: spec.Line, Err: fmt.Errorf("where: %w", err)}
		}
		if err := tableMapping.parseExpressions(); err != nil {
			return nil, err
		}
		s.Mappings = append(s.Mappings, tableMapping)
	}
	if len(specs) > 0 {
		s.Segments = s.computeSegments()
	}
	return s, nil
}

// HasSameEncoding reports whether other, which is from the same configuration, encodes each row to the same bytes.
func (s *Space) HasSameEncoding(other *Space) bool {
	isSameField := func(a, b Field) bool {
		// Only the indexes depend on the collations.
		a.Collation = b.Collation
		a.SourceCollation = b.SourceCollation
		return reflect.DeepEqual(a, b)
	}
	return s.Name == other.Name && s.Index == other.Index && s.IsManaged == other.IsManaged && slices.Equal(s.Key, other.Key) &&
		reflect.DeepEqual(s.Sharding, other.Sharding) &&
		slices.EqualFunc(s.FieldIndexes, other.FieldIndexes, slices.Equal) && slices.EqualFunc(s.Fields, other.Fields, isSameField) &&
		slices.EqualFunc(s.Mappings, other.Mappings, (*Mapping).hasSameSelection)
}

// hasSameSelection compares what a query compiles to, which depends on the tables at that time.
func (m *Mapping) hasSameSelection(other *Mapping) bool {
	isSameColumn := func(a, b Column) bool {
		return a.Name == b.Name && a.Path == b.Path && a.Expression == b.Expression && a.Format == b.Format && reflect.DeepEqual(a.Comparison, b.Comparison)
	}
	return m.Pattern == other.Pattern && m.Where == other.Where && slices.Equal(m.UniqueColumns, other.UniqueColumns) &&
		slices.EqualFunc(m.Columns, other.Columns, isSameColumn)
}

// IsFlattened reports whether several mappings feed the space.
func (s *Space) IsFlattened() bool { return len(s.Mappings) > 1 }

// HasCalls reports whether a Lua function replaces any write to the space.
func (s *Space) HasCalls() bool { return slices.ContainsFunc(s.Mappings, (*Mapping).HasCalls) }

// MayHaveKeyConflicts reports whether any mapping of the space may have key conflicts.
func (s *Space) MayHaveKeyConflicts() bool {
	return slices.ContainsFunc(s.Mappings, func(tableMapping *Mapping) bool { return tableMapping.MayHaveKeyConflicts })
}

// FormatKey formats a key for messages, as in id=4711.
func (s *Space) FormatKey(key []byte) string {
	parts := s.SplitKey(key)
	pairs := make([]string, len(parts))
	for i, part := range parts {
		pairs[i] = s.Fields[s.Key[i]].Name + "=" + value.FormatValue(part)
	}
	return strings.Join(pairs, " ")
}

// SplitKey splits a key, which is a msgpack array, into its values.
func (s *Space) SplitKey(key []byte) [][]byte { return SplitValues(key[s.KeyHeaderSize:], len(s.Key)) }

// HasCalls reports whether a Lua function replaces any of the mapping's writes.
func (m *Mapping) HasCalls() bool {
	return m.InsertCall != "" || m.UpdateCall != "" || m.DeleteCall != ""
}

// UsesTableName reports whether a table's name is stored in the tuple.
func (m *Mapping) UsesTableName() bool {
	return slices.ContainsFunc(m.Columns, func(c Column) bool { return c.Name == TableNameColumn || c.Name == DatabaseNameColumn })
}

// GetColumn returns the mapping's column that fills a field, or nil for a gap.
func (m *Mapping) GetColumn(field int) *Column {
	if i := slices.Index(m.Space.FieldIndexes[m.Index], field); i >= 0 {
		return &m.Columns[i]
	}
	return nil
}

// IsKeyColumn reports whether column fills a key field.
func (m *Mapping) IsKeyColumn(column string) bool {
	return slices.ContainsFunc(m.Space.Key, func(field int) bool { return strings.EqualFold(m.GetColumn(field).Name, column) })
}

// ListFilterColumns lists the columns that the filter reads.
func (m *Mapping) ListFilterColumns() []string {
	switch {
	case m.filter != nil:
		return m.filter.ListColumns()
	case m.generalFilter != nil:
		return m.generalFilter.Columns
	}
	return nil
}

// ListNeededColumns lists the mapped columns, UniqueColumns, and those that the filter and the expressions read.
func (m *Mapping) ListNeededColumns() []string {
	names := slices.Concat(m.ListFilterColumns(), m.UniqueColumns)
	for _, column := range m.Columns {
		if column.Expression != "" {
			names = append(names, m.expressions[column.Expression].Columns...)
		} else {
			names = append(names, column.Name)
		}
	}
	return names
}

// ProjectColumns reduces version to the columns that the mapping depends on.
func (m *Mapping) ProjectColumns(version schema.TableVersion) schema.TableVersion {
	return version.ProjectColumns(append(m.ListNeededColumns(), m.listScanOrderColumns(&version.Table)...))
}
