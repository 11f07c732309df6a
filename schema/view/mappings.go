package view

import (
	"slices"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

// newUnfilteredSpace returns the space of specs without their filters, which it may be unable to enforce.
func newUnfilteredSpace(layout mapping.TupleLayout, specs []mapping.Spec) *mapping.Space {
	specs = slices.Clone(specs)
	for i := range specs {
		specs[i].Where = ""
	}
	// Only a filter can be invalid.
	space, _ := mapping.NewSpace(specs[0].Space, layout, specs)
	return space
}

// IsNeeded reports whether specs cannot maintain a space with layout themselves, because they join on
// text, or their rows expire by a column that it does not hold. tables has one table for each spec.
func IsNeeded(layout mapping.TupleLayout, specs []mapping.Spec, tables []*schema.Table) bool {
	space := newUnfilteredSpace(layout, specs)
	joinsOnText := slices.ContainsFunc(space.Mappings[1:], func(joined *mapping.Mapping) bool {
		return joined.ListCollatedKeyParts(tables[joined.Index], tables[0]) != nil
	})
	return !space.HasCalls() && (joinsOnText || !layout.CanExpireDirectly(specs, tables[0]))
}

// CompileMappings plans a view that has the tuples which specs define. tables has one table for each spec.
func CompileMappings(layout mapping.TupleLayout, specs []mapping.Spec, tables []*schema.Table) (*Plan, error) {
	space := newUnfilteredSpace(layout, specs)
	plan := &Plan{Joins: space.DescribeJoins()}
	visible := plan.addSpace(space.IsManaged)
	visible.Layout = space.TupleLayout
	visible.Layout.Fields = slices.Clone(space.Fields)
	inputs := make([]*Space, len(space.Mappings))
	for i, tableMapping := range space.Mappings {
		inputs[i] = addMappingInput(plan, tableMapping, specs[i].Where)
		inputs[i].addWindowColumns(tables[i])
	}
	builder := newViewBuilder(plan, visible, inputs[0])
	for _, joined := range space.Mappings[1:] {
		if err := linkMapping(builder, joined, inputs[joined.Index], tables); err != nil {
			return nil, &mapping.LineError{Line: joined.Line, Err: err}
		}
	}
	for number, field := range space.Fields {
		// A mapping's index is the number of its link.
		link := field.MappingIndex
		column := space.Mappings[link].GetColumn(number)
		inputField := slices.Index(space.Key, number)
		if column == nil {
			builder.appendReservedField(number)
			builder.endField()
			continue
		}
		if inputField < 0 {
			inputField = inputs[link].addColumn(0, mapping.Column{Line: column.Line, Name: column.Name, Path: column.Path}, field)
		}
		builder.appendCopy(link, inputField, field.NullReplacement)
		builder.setOrigin(link, inputField)
		builder.endField()
	}
	builder.finishProgram()
	builder.shardInputs()
	return plan, nil
}

// addMappingInput adds the input of tableMapping, with the key of its space.
func addMappingInput(plan *Plan, tableMapping *mapping.Mapping, filter string) *Space {
	space := tableMapping.Space
	var keyColumns []mapping.Column
	var keyFields []mapping.Field
	for _, number := range space.Key {
		column := tableMapping.GetColumn(number)
		keyColumns = append(keyColumns, mapping.Column{Line: column.Line, Name: column.Name, Path: column.Path})
		field := space.Fields[number]
		if tableMapping.Index > 0 && field.DeclaredType == "" {
			field.Type = ""
		}
		keyFields = append(keyFields, field)
	}
	input := plan.addSpace(space.IsManaged)
	input.addMapping(mapping.Spec{Line: tableMapping.Line, Pattern: tableMapping.Pattern, Where: filter, SourceName: tableMapping.SourceName}, keyColumns, keyFields)
	return input
}

// linkMapping joins input, that of a mapping, to the root's: on join keys that compare as the source's columns do.
func linkMapping(builder *viewBuilder, joined *mapping.Mapping, input *Space, tables []*schema.Table) error {
	root := builder.inputs[rootLink]
	table := tables[joined.Index]
	if err := joined.CheckRelations(table, tables[0]); err != nil {
		return err
	}
	keyFields := slices.Clone(input.Layout.Key)
	rootKeyFields := slices.Clone(root.Layout.Key)
	for part := range keyFields {
		keyColumn, rootKeyColumn := joined.FindKeyColumns(part, table, tables[0])
		if keyColumn == nil || keyColumn.IsInteger() && rootKeyColumn.IsInteger() || input.Specs[0].Columns[part].Path != "" {
			continue
		}
		column := mapping.Column{Name: input.Specs[0].Columns[part].Name}
		rootColumn := mapping.Column{Name: root.Specs[0].Columns[part].Name}
		var err error
		column.Comparison, rootColumn.Comparison, err = joined.ResolveKeyComparisons(part, table, tables[0])
		if err != nil {
			return err
		}
		keyFields[part] = input.addColumn(0, column, newField(""))
		rootKeyFields[part] = root.addColumn(0, rootColumn, newField(""))
	}
	builder.getLink(builder.addLookup(input, keyFields, rootLink, rootKeyFields)).HasOneParent = true
	return nil
}
