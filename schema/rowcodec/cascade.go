package rowcodec

import (
	"fmt"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/cascade"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// cascadeDecoder decodes the events of a table that a foreign key refers to. The source logs only
// the parent's row, so it invalidates the rows of table that the key's action may have changed.
type cascadeDecoder struct {
	imageParser
	table *mapping.BoundTable
	cause string
	rules []boundRule
}

// boundRule is a rule with the readers of the parent's columns.
type boundRule struct {
	cascade.Rule
	// lookupIndex is the rule's index in Mapping.Lookups.
	lookupIndex int
	// referenced has the cells of the referenced columns, and no codecs.
	referenced []columnReader
	// prefix encodes the lookup's fields, and newKey the key, which may be partial, for cascade.MoveKey.
	prefix, newKey []columnReader
}

// NewCascadeDecoder binds table to the table map of the table name. It returns nil if no change
// to that table cascades to table.
func NewCascadeDecoder(table *mapping.BoundTable, name ddl.Name, metadata []value.ColumnMetadata, env *value.ServerMetadata) (Decoder, error) {
	index := slices.IndexFunc(table.Version.Ancestors, func(ancestor schema.Table) bool { return ancestor.Name == name })
	if index < 0 {
		return nil, nil
	}
	parser, err := newImageParser(&table.Version.Ancestors[index], metadata)
	if err != nil {
		return nil, err
	}
	d := &cascadeDecoder{
		imageParser: parser,
		table:       table,
		cause:       fmt.Sprintf("a foreign key cascades from %s to %s", schema.FormatName(name), table.FormatName()),
	}
	rules, lookupIndexes := cascade.ListPlannedRules(table)
	for i, rule := range rules {
		if rule.Parent.Name != name {
			continue
		}
		bound := boundRule{Rule: rule, lookupIndex: lookupIndexes[i]}
		if err := d.bindRule(&bound, metadata, env); err != nil {
			return nil, err
		}
		d.rules = append(d.rules, bound)
	}
	if d.rules == nil {
		return nil, nil
	}
	return d, nil
}

func (d *cascadeDecoder) bindRule(rule *boundRule, metadata []value.ColumnMetadata, env *value.ServerMetadata) (err error) {
	for _, name := range rule.ForeignKey.ParentColumns {
		column := rule.Parent.FindColumn(name)
		if column < 0 {
			return schema.NewMissingColumnError(rule.Parent, name)
		}
		rule.referenced = append(rule.referenced, columnReader{cell: d.selectColumn(rule.Parent, column)})
	}
	if rule.lookupIndex < 0 {
		return nil
	}
	prefix, newKey, err := d.newEncoders(rule, env)
	if err != nil {
		// The parent's values cannot be converted to the child's fields.
		rule.ReplaceLookups()
		return nil
	}
	rule.prefix, err = d.newColumnReaders(rule.Parent, metadata, prefix)
	if err != nil {
		return err
	}
	rule.newKey, err = d.newColumnReaders(rule.Parent, metadata, newKey)
	return err
}

// newEncoders returns the encoders from the parent's columns to the lookup's fields, and to the child's key.
func (d *cascadeDecoder) newEncoders(rule *boundRule, env *value.ServerMetadata) (prefix, newKey []mapping.FieldEncoder, err error) {
	newEncoder := func(space *mapping.Space, field int, parentColumn string) (mapping.FieldEncoder, error) {
		column := rule.Parent.FindColumn(parentColumn)
		codec, err := space.NewFieldCodec(field, rule.Parent.Columns[column], value.Options{IsKey: slices.Contains(space.Key, field)}, env)
		return mapping.FieldEncoder{Field: field, Column: column, Codec: codec}, err
	}
	tableMapping := d.table.Mapping
	lookup := &tableMapping.Lookups[rule.lookupIndex]
	prefix = make([]mapping.FieldEncoder, len(lookup.Fields))
	for i, field := range lookup.Fields {
		prefix[i], err = newEncoder(lookup.Space, field, lookup.ParentColumns[i])
		if err != nil {
			return nil, nil, err
		}
	}
	if rule.OnUpdate != cascade.MoveKey {
		return prefix, nil, nil
	}
	newKey = slices.Clone(d.table.KeyEncoders)
	for i, encoder := range newKey {
		name := tableMapping.GetColumn(encoder.Field).Name
		switch {
		case encoder.Codec == nil:
		case schema.ContainsName(rule.ForeignKey.Columns, name):
			newKey[i], err = newEncoder(tableMapping.Space, encoder.Field, rule.GetReferencedColumn(name))
		default:
			newKey[i] = mapping.FieldEncoder{Field: encoder.Field, Constant: msgp.AppendNil(nil)}
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return prefix, newKey, nil
}

func (d *cascadeDecoder) Decode(rows *Rows, changes *change.Buffer) error {
	if rows.Action == Inserted {
		return nil
	}
	return d.forEachRow(rows, func() {
		for i := range d.rules {
			rule := &d.rules[i]
			if rows.Action == Deleted {
				d.applyOutcome(changes, rule, rule.OnDelete)
			} else if !d.areUnchanged(rule.referenced) {
				d.applyOutcome(changes, rule, rule.OnUpdate)
			}
		}
	})
}

func (d *cascadeDecoder) applyOutcome(changes *change.Buffer, rule *boundRule, outcome cascade.Outcome) {
	// No row refers to a NULL.
	if outcome == cascade.Unaffected || hasNull(rule.referenced, d.before) {
		return
	}
	if outcome == cascade.Resync {
		changes.InvalidateAllRows(d.table, d.cause)
		return
	}
	d.appendInvalidation(changes, change.Change{Kind: change.InvalidatePrefix, LookupIndex: uint16(rule.lookupIndex)}, rule.prefix, d.before)
	if outcome == cascade.MoveKey && !hasNull(rule.referenced, d.after) {
		d.appendInvalidation(changes, change.Change{Kind: change.InvalidateKey}, rule.newKey, d.after)
	}
}

// appendInvalidation appends invalidation, with the values of readers as its Key.
func (d *cascadeDecoder) appendInvalidation(changes *change.Buffer, invalidation change.Change, readers []columnReader, cells []cell) {
	key, _, err := appendArray(changes, readers, cells)
	if err != nil {
		// A minimal row image has only the parent's primary key.
		changes.InvalidateAllRows(d.table, d.cause)
		return
	}
	invalidation.Table = d.table
	invalidation.Key = key
	changes.Changes = append(changes.Changes, invalidation)
}

func hasNull(readers []columnReader, cells []cell) bool {
	return slices.ContainsFunc(readers, func(reader columnReader) bool { return cells[reader.cell].state == null })
}
