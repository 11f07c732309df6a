package cascade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
)

// Table is a source table of a mapping. Version is projected to the mapping's columns.
type Table struct {
	Mapping *mapping.Mapping
	Version *schema.TableVersion
}

// Plan says where the child rows of each foreign key are looked up.
//
// If the foreign key's columns are plain fields of a configured space, an index on that space finds
// them. Otherwise an auxiliary space holds the table's keys and those columns. Each ancestor table
// whose rows a cascade can delete has an auxiliary space too.
type Plan struct {
	// Auxiliaries is ordered by name.
	Auxiliaries []*mapping.Space

	lookups    map[*mapping.Mapping][]mapping.Lookup
	byOwner    map[*mapping.Mapping]*auxiliaryBuilder
	byAncestor map[ddl.Name]*auxiliaryBuilder
}

// NewPlan plans the cascades to tables. The names of the auxiliary spaces start with namePrefix.
func NewPlan(tables []Table, namePrefix string) *Plan {
	p := &Plan{
		lookups:    map[*mapping.Mapping][]mapping.Lookup{},
		byOwner:    map[*mapping.Mapping]*auxiliaryBuilder{},
		byAncestor: map[ddl.Name]*auxiliaryBuilder{},
	}
	tables = slices.Clone(tables)
	slices.SortStableFunc(tables, func(a, b Table) int {
		return strings.Compare(schema.FormatName(a.Version.Table.Name), schema.FormatName(b.Version.Table.Name))
	})
	var builders []*auxiliaryBuilder
	for _, table := range tables {
		if p.byOwner[table.Mapping] == nil {
			p.byOwner[table.Mapping] = &auxiliaryBuilder{owner: table.Mapping}
			builders = append(builders, p.byOwner[table.Mapping])
		}
		p.byOwner[table.Mapping].versions = append(p.byOwner[table.Mapping].versions, table.Version)
	}
	for _, table := range tables {
		builders = append(builders, p.collectColumns(table)...)
	}
	for _, table := range tables {
		p.addRemainingColumns(table)
	}
	var auxiliaryTables []Table
	for _, builder := range builders {
		builder.build(namePrefix)
		if builder.space == nil {
			continue
		}
		p.Auxiliaries = append(p.Auxiliaries, builder.space)
		for _, version := range builder.versions {
			auxiliaryTables = append(auxiliaryTables, Table{Mapping: builder.space.Mappings[0], Version: version})
		}
	}
	slices.SortFunc(p.Auxiliaries, func(a, b *mapping.Space) int { return strings.Compare(a.Name, b.Name) })
	for _, table := range slices.Concat(tables, auxiliaryTables) {
		for _, rule := range ListRules(table.Mapping, table.Version) {
			p.addLookup(table.Mapping, &rule)
		}
	}
	return p
}

// collectColumns adds the columns that the rules of table need, and returns the builders that it created.
func (p *Plan) collectColumns(table Table) (created []*auxiliaryBuilder) {
	getAncestorBuilder := func(ancestor *schema.Table) *auxiliaryBuilder {
		if p.byAncestor[ancestor.Name] == nil {
			version := &schema.TableVersion{Table: *ancestor, Ancestors: table.Version.Ancestors}
			p.byAncestor[ancestor.Name] = &auxiliaryBuilder{versions: []*schema.TableVersion{version}}
			created = append(created, p.byAncestor[ancestor.Name])
		}
		return p.byAncestor[ancestor.Name]
	}
	rules := ListRules(table.Mapping, table.Version)
	hasIndirectLookup := slices.ContainsFunc(rules, func(rule Rule) bool { return !rule.IsDirect && rule.needsLookup() })
	for _, rule := range rules {
		switch {
		case !rule.needsLookup():
			continue
		case !rule.IsDirect:
			getAncestorBuilder(rule.Child).addColumns(rule.ForeignKey.Columns)
		case rule.findMappedFields(table.Mapping) == nil:
			p.byOwner[table.Mapping].addColumns(rule.ForeignKey.Columns)
		}
		if hasIndirectLookup && rule.isParentDeletable() {
			getAncestorBuilder(rule.Parent).addColumns(rule.ForeignKey.ParentColumns)
		}
	}
	return created
}

// addRemainingColumns gives the auxiliary space of table, if it has one, the columns of every
// foreign key. That space replicates the same table, so it has the same cascades to follow.
func (p *Plan) addRemainingColumns(table Table) {
	builder := p.byOwner[table.Mapping]
	if len(builder.columns) == 0 {
		return
	}
	for _, rule := range ListRules(table.Mapping, table.Version) {
		if rule.IsDirect && rule.needsLookup() {
			builder.addColumns(rule.ForeignKey.Columns)
		}
	}
}

// locateChildren returns the fields that find the children of rule. They are nil if no space has them.
func (p *Plan) locateChildren(tableMapping *mapping.Mapping, rule *Rule) mapping.FieldSet {
	space := tableMapping.Space
	switch {
	case !rule.IsDirect:
		space = p.byAncestor[rule.Child.Name].getSpace()
	case space.Auxiliary != nil:
	case rule.findMappedFields(tableMapping) != nil:
		return mapping.FieldSet{Space: space, Fields: rule.findMappedFields(tableMapping)}
	default:
		space = p.byOwner[tableMapping].getSpace()
	}
	return mapping.FieldSet{Space: space, Fields: findNormalizedFields(space, rule.ForeignKey.Columns)}
}

func (p *Plan) addLookup(tableMapping *mapping.Mapping, rule *Rule) {
	isKnown := slices.ContainsFunc(p.lookups[tableMapping], func(lookup mapping.Lookup) bool {
		return rule.isServedBy(tableMapping, &lookup)
	})
	children := p.locateChildren(tableMapping, rule)
	if isKnown || !rule.needsLookup() || children.Fields == nil {
		return
	}
	lookup := mapping.Lookup{FieldSet: children, Child: rule.getChildName(), ForeignKey: rule.ForeignKey}
	childMapping := children.Space.Mappings[0]
	if children.Space == tableMapping.Space {
		childMapping = tableMapping
	}
	for _, field := range children.Fields {
		lookup.ParentColumns = append(lookup.ParentColumns, rule.GetReferencedColumn(childMapping.GetColumn(field).Name))
	}
	parentSpace := p.byAncestor[rule.Parent.Name].getSpace()
	parentFields := findNormalizedFields(parentSpace, lookup.ParentColumns)
	if rule.isParentDeletable() && parentFields != nil {
		lookup.IsPropagated = true
		addDependent(parentSpace.Auxiliary, mapping.Dependent{ParentFields: parentFields, Children: children})
	}
	p.lookups[tableMapping] = append(p.lookups[tableMapping], lookup)
}

func addDependent(parent *mapping.Auxiliary, dependent mapping.Dependent) {
	isKnown := slices.ContainsFunc(parent.Dependents, func(known mapping.Dependent) bool {
		return known.Children.Space == dependent.Children.Space &&
			slices.Equal(known.Children.Fields, dependent.Children.Fields) && slices.Equal(known.ParentFields, dependent.ParentFields)
	})
	if !isKnown {
		parent.Dependents = append(parent.Dependents, dependent)
	}
}

// Apply gives the mappings their Lookups, and the spaces their LookupFields. Call it before they are shared.
func (p *Plan) Apply() {
	for tableMapping, lookups := range p.lookups {
		tableMapping.Lookups = lookups
		for _, lookup := range lookups {
			space := lookup.Space
			space.LookupFields = append(space.LookupFields, lookup.Fields)
			slices.SortFunc(space.LookupFields, slices.Compare)
			space.LookupFields = slices.CompactFunc(space.LookupFields, slices.Equal)
		}
	}
}

// GetSignature returns a text that is equal for plans with the same lookups. It is empty for a plan with none.
func (p *Plan) GetSignature() string {
	var lines []string
	for tableMapping, lookups := range p.lookups {
		for _, lookup := range lookups {
			lines = append(lines, fmt.Sprintf("%q/%d %q %q %q %q: %q %v %t", tableMapping.Space.Name, tableMapping.Index, lookup.Child,
				lookup.ForeignKey.Columns, lookup.ForeignKey.Parent, lookup.ParentColumns, lookup.Space.Name, lookup.Fields, lookup.IsPropagated))
		}
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "\n")
}

// ListLookupFields returns the LookupFields that Apply adds to space.
func (p *Plan) ListLookupFields(space *mapping.Space) (fieldSets [][]int) {
	for _, lookups := range p.lookups {
		for _, lookup := range lookups {
			if lookup.Space == space {
				fieldSets = append(fieldSets, lookup.Fields)
			}
		}
	}
	return fieldSets
}
