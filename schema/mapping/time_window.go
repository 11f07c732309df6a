package mapping

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/schema/value"
)

// TimeWindow is a time window of a space's root mapping, with the field that holds its column.
type TimeWindow struct {
	timewindow.Window
	Field int
	// offset is the index of Field in Space.Key if isKeyPart, and else in Mapping.Fields.
	offset    int
	isKeyPart bool
}

// GetValue returns the window's field of a full row of the root mapping.
func (w *TimeWindow) GetValue(space *Space, key, values []byte) []byte {
	if w.isKeyPart {
		values = key[space.KeyHeaderSize:]
	}
	packed, _ := CutValue(SkipValues(values, w.offset))
	return packed
}

// splitTimeWindows adds the time windows in the filter of tableMapping to the space, and returns the rest of the filter.
func (s *Space) splitTimeWindows(tableMapping *Mapping) (rest string, err error) {
	windows, rest, err := timewindow.Split(tableMapping.Where)
	if err != nil {
		return "", err
	}
	for _, window := range windows {
		fields, err := s.listWindowFields(tableMapping.Index, &tableMapping.Spec, window)
		if err != nil {
			return "", err
		}
		// The type of the column is unknown here. If it is a DECIMAL, only a numeric field has its order.
		field := fields[max(0, slices.IndexFunc(fields, s.isNumericField))]
		added := TimeWindow{Window: window, Field: field, offset: slices.Index(tableMapping.Fields, field)}
		if added.offset < 0 {
			added.offset = slices.Index(s.Key, field)
			added.isKeyPart = true
		}
		s.TimeWindows = append(s.TimeWindows, added)
	}
	return rest, nil
}

func (l *TupleLayout) isNumericField(number int) bool {
	fieldType := cmp.Or(l.Fields[number].DeclaredType, l.Fields[number].Type)
	return fieldType != "" && IsSupertype("number", fieldType)
}

// listWindowFields returns the fields, at least one, by whose index the rows outside window can be deleted.
func (l *TupleLayout) listWindowFields(mappingIndex int, spec *Spec, window timewindow.Window) ([]int, error) {
	if mappingIndex > 0 {
		return nil, errors.New("a time window cannot filter a joined mapping; move it to the first mapping of the space")
	}
	if spec.InsertCall != "" || spec.UpdateCall != "" || spec.DeleteCall != "" {
		return nil, errors.New("a time window finds expired rows by an index of the space, and a *_call decides what the space holds; " +
			"replace the *_call with an on_replace trigger, or remove the window")
	}
	unorderedTypes := []string{"varbinary", "boolean"}
	if window.IsNumeric {
		unorderedTypes = append(unorderedTypes, "string", "str")
	}
	var fields []int
	for i := range spec.Columns {
		column := &spec.Columns[i]
		if !column.IsPlain() || !strings.EqualFold(column.Name, window.Column) {
			continue
		}
		number := l.FieldIndexes[0][i]
		if l.Fields[number].IsNullable() && !slices.Contains(unorderedTypes, l.Fields[number].DeclaredType) {
			fields = append(fields, number)
		}
	}
	if fields == nil {
		return nil, fmt.Errorf("a time window finds expired rows by an index on column %s; add that column to columns, with no type, path or on_null",
			value.QuoteName(window.Column))
	}
	return fields, nil
}

// GetWindowFieldType returns the type to declare for the field of a time window on column of table, or "" if
// the default type has the column's order.
func GetWindowFieldType(table *schema.Table, column string) string {
	if index := table.FindColumn(column); index >= 0 && table.Columns[index].Type == "decimal" {
		return "decimal"
	}
	return ""
}

// CanExpireDirectly reports whether the space has a field for each time window of specs, whose first has rootTable. If it
// does not, their columns must be mapped to other spaces. It ignores the errors that those would have too.
func (l *TupleLayout) CanExpireDirectly(specs []Spec, rootTable *schema.Table) bool {
	for index := range specs {
		windows, _, _ := timewindow.Split(specs[index].Where)
		for _, window := range windows {
			fields, err := l.listWindowFields(index, &specs[index], window)
			if err != nil || GetWindowFieldType(rootTable, window.Column) != "" && !slices.ContainsFunc(fields, l.isNumericField) {
				return false
			}
		}
	}
	return true
}

// ListTimeWindows returns the time windows in the mapping's filter.
func (m *Mapping) ListTimeWindows() []TimeWindow {
	if m.Index > 0 {
		return nil
	}
	return m.Space.TimeWindows
}

// ListWindowEncoders returns the encoder of the field of each time window.
func (t *BoundTable) ListWindowEncoders() []FieldEncoder {
	var encoders []FieldEncoder
	for _, window := range t.Mapping.ListTimeWindows() {
		if window.isKeyPart {
			encoders = append(encoders, t.KeyEncoders[window.offset])
		} else {
			encoders = append(encoders, t.ValueEncoders[window.offset])
		}
	}
	return encoders
}

// bindTimeWindows must follow the choice of the scan order.
func (t *BoundTable) bindTimeWindows(env *value.ServerMetadata) error {
	for i, encoder := range t.ListWindowEncoders() {
		window := &t.Mapping.Space.TimeWindows[i]
		boundEncoder, err := value.NewTimeBoundEncoder(encoder.Codec, window.isKeyPart, window.IsNumeric, env)
		if err == nil && window.IncludesNull {
			err = checkWindowNullTest(t.GetSourceColumn(&encoder))
		}
		if err != nil {
			return fmt.Errorf("where, on %s: in the time window %s, %w", t.FormatName(), window.Window, err)
		}
		t.boundEncoders = append(t.boundEncoders, boundEncoder)
		t.TimeOrders = append(t.TimeOrders, t.newTimeOrder(window, env))
	}
	return nil
}

func checkWindowNullTest(column value.Column) error {
	if !column.MatchesZeroDateAsNull() {
		return nil
	}
	return fmt.Errorf("column %s is NOT NULL, where the server interprets IS NULL as the zero date; "+
		"remove the IS NULL test, or make the column nullable and store NULL in it", value.QuoteName(column.Name))
}

// checkWindowFormats rejects the tables of a wildcard if one bound cannot serve them all.
func checkWindowFormats(boundTables []*BoundTable) error {
	var first *BoundTable
	for _, table := range boundTables {
		if table.boundEncoders == nil {
			continue
		}
		first = cmp.Or(first, table)
		for i, encoder := range table.boundEncoders {
			firstFormat := first.boundEncoders[i].GetFormat()
			if format := encoder.GetFormat(); format != firstFormat {
				return fmt.Errorf("the field of the time window %s is %s in %s but %s in %s, so one cutoff cannot expire the rows of both; "+
					"give the columns the same type", table.Mapping.Space.TimeWindows[i].Window, firstFormat, first.FormatName(), format, table.FormatName())
			}
		}
	}
	return nil
}

// newTimeOrder returns the order of an InnoDB index on the column of window, whose entries end with the
// primary key. It returns nil if a scan cannot follow such an index.
func (t *BoundTable) newTimeOrder(window *TimeWindow, env *value.ServerMetadata) *ScanOrder {
	table := &t.Version.Table
	column := table.Columns[table.FindColumn(window.Column)]
	if !table.IsTransactional() || t.ScanOrder.IndexName != schema.PrimaryKey || !t.Mapping.canOrderBy(table, column.Name) ||
		window.IncludesNull && column.IsNullable {
		return nil
	}
	key := schema.UniqueKey{Columns: []string{column.Name}}
	for _, part := range t.ScanOrder.Parts {
		if part.IndexPart != (schema.IndexPart{}) {
			return nil
		}
		if name := table.Columns[part.Column].Name; name != column.Name {
			key.Columns = append(key.Columns, name)
		}
	}
	key.Parts = make([]schema.IndexPart, len(key.Columns))
	order, ok := t.newIndexOrder(key, env)
	if !ok {
		return nil
	}
	return &order
}

// WindowBound is a time window at one cutoff.
type WindowBound struct {
	*TimeWindow
	value.TimeBound
}

// FormatCondition returns SQL that holds for the rows inside the window.
func (b WindowBound) FormatCondition() string {
	if b.IncludesNull {
		return "(" + value.QuoteName(b.Column) + " IS NULL OR " + b.Condition + ")"
	}
	return b.Condition
}

// WindowBounds follows Space.TimeWindows. If it is empty, nothing has expired.
type WindowBounds []WindowBound

// EncodeBounds returns the table's time windows at cutoffs, or nil unless each of them has a cutoff.
func (t *BoundTable) EncodeBounds(cutoffs timewindow.Cutoffs) WindowBounds {
	var bounds WindowBounds
	for i, encoder := range t.boundEncoders {
		window := &t.Mapping.Space.TimeWindows[i]
		cutoff := cutoffs.Get(window.Window)
		if cutoff == nil {
			return nil
		}
		bounds = append(bounds, WindowBound{TimeWindow: window, TimeBound: encoder.EncodeBound(cutoff, window.IsInclusive)})
	}
	return bounds
}

// ApplyCutoffs returns tables, with copies in place of those that have time windows. A SELECT from a
// copy rejects the rows that are outside the windows at cutoffs.
func ApplyCutoffs(tables []*BoundTable, cutoffs timewindow.Cutoffs) []*BoundTable {
	tables = slices.Clone(tables)
	for i, table := range tables {
		if table.boundEncoders != nil {
			tables[i] = new(*table)
			tables[i].Bounds = table.EncodeBounds(cutoffs)
		}
	}
	return tables
}

// ExcludesRow reports whether a full row of the root mapping of space is outside a window.
func (b WindowBounds) ExcludesRow(space *Space, key, values []byte) bool {
	for _, bound := range b {
		packed := bound.GetValue(space, key, values)
		if packed[0] == packedNil && !bound.IncludesNull || bound.IsExpired(packed) {
			return true
		}
	}
	return false
}

// IsTupleExpired reports whether expiry deletes tuple. It keeps one that has nil in the field of a
// window, which a scan may have yet to fill.
func (b WindowBounds) IsTupleExpired(tuple Tuple) bool {
	return slices.ContainsFunc(b, func(bound WindowBound) bool { return bound.IsExpired(tuple.GetField(bound.Field)) })
}

// IsExpired reports whether packed, a value of the window's field, is before the bound. nil is not.
func (b WindowBound) IsExpired(packed []byte) bool {
	return packed[0] != packedNil && value.CompareTimes(packed, b.Packed) < 0
}
