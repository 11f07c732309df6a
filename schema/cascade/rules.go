// Package cascade plans how to find the rows that a foreign key's action changes. Most sources log
// only the parent's row, so its children are looked up in the target and re-read from the source.
package cascade

import (
	"slices"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/collation"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// Outcome is what a change of a parent row requires for a mapped table.
type Outcome uint8

// The outcomes.
const (
	// Unaffected means that no mapped value can have changed.
	Unaffected Outcome = iota
	// LookUp re-reads the rows that are stored under the parent's old values.
	LookUp
	// MoveKey is LookUp, and also reads the rows whose keys have the parent's new values.
	MoveKey
	// Resync scans the table.
	Resync
)

// Rule is the effect of one foreign key on a mapped table.
type Rule struct {
	// Child has ForeignKey. With IsDirect it is the mapped table, and otherwise an ancestor.
	Child, Parent *schema.Table
	IsDirect      bool
	ForeignKey    ddl.ForeignKey
	// OnDelete and OnUpdate are for a deleted parent row, and for new values in its referenced columns.
	OnDelete, OnUpdate Outcome
}

// ListRules returns the foreign keys whose actions can change what tableMapping stores of version.Table.
func ListRules(tableMapping *mapping.Mapping, version *schema.TableVersion) []Rule {
	var rules []Rule
	for i, table := range version.ListTables() {
		for _, key := range table.ForeignKeys {
			index := slices.IndexFunc(version.Ancestors, func(ancestor schema.Table) bool { return ancestor.Name == key.Parent })
			// A parent table that is missing has no rows.
			if index < 0 || len(version.Ancestors[index].Columns) == 0 {
				continue
			}
			rule := Rule{Child: table, Parent: &version.Ancestors[index], IsDirect: i == 0, ForeignKey: key}
			if rule.IsDirect {
				rule.setDirectOutcomes(tableMapping)
			}
			rules = append(rules, rule)
		}
	}
	for hasChanged := true; hasChanged; {
		hasChanged = extendToAncestors(rules)
	}
	for i := range rules {
		if !rules[i].isComparable() {
			rules[i].ReplaceLookups()
		}
	}
	if slices.ContainsFunc(rules, func(rule Rule) bool { return rule.OnDelete == Resync }) {
		replaceIndirectLookups(rules)
	}
	return slices.DeleteFunc(rules, func(rule Rule) bool { return rule.OnDelete == Unaffected && rule.OnUpdate == Unaffected })
}

func (r *Rule) setDirectOutcomes(tableMapping *mapping.Mapping) {
	// rewrite is for an action that changes the child's columns, and keeps the row.
	rewrite := Unaffected
	if r.rewritesAny(tableMapping.ListNeededColumns()) {
		rewrite = LookUp
	}
	if r.rewritesAny(listReferencedColumns(tableMapping.Space)) {
		// Until it is re-read, the stored row would resolve to none of its children.
		rewrite = Resync
	}
	switch r.ForeignKey.OnDelete {
	case ddl.Cascade:
		r.OnDelete = LookUp
	case ddl.SetNull:
		r.OnDelete = rewrite
	case ddl.NoAction:
	}
	keyColumns := listKeyColumns(tableMapping)
	switch {
	case r.ForeignKey.OnUpdate == ddl.NoAction:
	case rewrite != LookUp || !r.rewritesAny(keyColumns):
		r.OnUpdate = rewrite
	case containsAll(r.ForeignKey.Columns, keyColumns) || containsAll(keyColumns, r.ForeignKey.Columns):
		r.OnUpdate = MoveKey
	default:
		// No index of the source finds the rows by the part of their new keys that the event has.
		r.OnUpdate = Resync
	}
}

// rewritesAny reports whether new values in the foreign key's columns can change any of columns.
func (r *Rule) rewritesAny(columns []string) bool {
	return slices.ContainsFunc(columns, func(name string) bool {
		index := r.Child.FindColumn(name)
		return schema.ContainsName(r.ForeignKey.Columns, name) || index >= 0 && r.Child.Columns[index].IsGenerated
	})
}

// extendToAncestors gives outcomes to the rules that trigger others, and reports whether any changed.
func extendToAncestors(rules []Rule) (hasChanged bool) {
	for _, lower := range rules {
		for i := range rules {
			upper := &rules[i]
			if upper.IsDirect || upper.Child.Name != lower.Parent.Name {
				continue
			}
			previous := [2]Outcome{upper.OnDelete, upper.OnUpdate}
			if lower.OnDelete != Unaffected && upper.ForeignKey.OnDelete == ddl.Cascade {
				upper.OnDelete = LookUp
			}
			// No event and no stored tuple has the values that a referenced column passes through.
			isRewriteRelevant := lower.OnUpdate != Unaffected && upper.rewritesAny(lower.ForeignKey.ParentColumns)
			if isRewriteRelevant && upper.ForeignKey.OnDelete == ddl.SetNull {
				upper.OnDelete = Resync
			}
			if isRewriteRelevant && upper.ForeignKey.OnUpdate != ddl.NoAction {
				upper.OnUpdate = Resync
			}
			hasChanged = hasChanged || previous != [2]Outcome{upper.OnDelete, upper.OnUpdate}
		}
	}
	return hasChanged
}

// isComparable reports whether the daemon can compare the foreign key's values as the source does.
func (r *Rule) isComparable() bool {
	return !slices.ContainsFunc(r.ForeignKey.ParentColumns, func(name string) bool {
		column := r.getParentColumn(name)
		// InnoDB matches ENUM and SET values by number, and the two columns may have other labels.
		return column.Type == "" || column.Type == "enum" || column.Type == "set" ||
			column.Collation != "" && !collation.HasExactWeights(column.Collation)
	})
}

func (r *Rule) getParentColumn(name string) value.Column {
	index := r.Parent.FindColumn(name)
	if index < 0 {
		return value.Column{}
	}
	return r.Parent.Columns[index]
}

// GetReferencedColumn returns the parent's column that the child's column name refers to.
func (r *Rule) GetReferencedColumn(name string) string {
	return r.ForeignKey.ParentColumns[schema.FindName(r.ForeignKey.Columns, name)]
}

func (r *Rule) needsLookup() bool {
	return r.OnDelete == LookUp || r.OnUpdate == LookUp || r.OnUpdate == MoveKey
}

// ReplaceLookups makes the rule scan the table wherever it would look up rows.
func (r *Rule) ReplaceLookups() {
	if r.OnDelete != Unaffected {
		r.OnDelete = Resync
	}
	if r.OnUpdate != Unaffected {
		r.OnUpdate = Resync
	}
}

// replaceIndirectLookups is for a graph in which some deletions cannot be followed to the mapped table.
func replaceIndirectLookups(rules []Rule) {
	for i := range rules {
		if !rules[i].IsDirect {
			rules[i].ReplaceLookups()
		}
	}
}

// isParentDeletable reports whether a cascade can delete a parent row, which then triggers r.
func (r *Rule) isParentDeletable() bool {
	return r.OnDelete != Unaffected &&
		slices.ContainsFunc(r.Parent.ForeignKeys, func(key ddl.ForeignKey) bool { return key.OnDelete == ddl.Cascade })
}

// ListPlannedRules is ListRules for a table whose mapping has its Lookups. A rule that the plan does not
// cover has the outcome Resync. lookupIndexes has each rule's index in Mapping.Lookups, or -1.
func ListPlannedRules(table *mapping.BoundTable) (rules []Rule, lookupIndexes []int) {
	rules = ListRules(table.Mapping, &table.Version)
	areDeletionsCovered := true
	for i := range rules {
		rule := &rules[i]
		index := slices.IndexFunc(table.Mapping.Lookups, func(lookup mapping.Lookup) bool { return rule.isServedBy(table.Mapping, &lookup) })
		lookupIndexes = append(lookupIndexes, index)
		if index < 0 {
			rule.ReplaceLookups()
		}
		if rule.OnDelete == Resync || rule.isParentDeletable() && !table.Mapping.Lookups[index].IsPropagated {
			areDeletionsCovered = false
		}
	}
	if !areDeletionsCovered {
		replaceIndirectLookups(rules)
	}
	return rules, lookupIndexes
}

func (r *Rule) isServedBy(tableMapping *mapping.Mapping, lookup *mapping.Lookup) bool {
	key := &lookup.ForeignKey
	if lookup.Child != r.getChildName() || key.Parent != r.ForeignKey.Parent ||
		!slices.Equal(key.Columns, r.ForeignKey.Columns) || !slices.Equal(key.ParentColumns, r.ForeignKey.ParentColumns) {
		return false
	}
	// An ALTER since the plan may have changed the columns' types.
	return lookup.Space.Auxiliary != nil || r.findMappedFields(tableMapping) != nil
}

// getChildName returns the rule's mapping.Lookup.Child.
func (r *Rule) getChildName() ddl.Name {
	if r.IsDirect {
		return ddl.Name{}
	}
	return r.Child.Name
}

// listKeyColumns returns the source columns of the space's key, without the pseudo-columns.
func listKeyColumns(tableMapping *mapping.Mapping) []string {
	var names []string
	for _, field := range tableMapping.Space.Key {
		name := tableMapping.GetColumn(field).Name
		if !mapping.IsPseudoColumn(name) {
			names = append(names, name)
		}
	}
	return names
}

// listReferencedColumns returns the columns from which an auxiliary space finds a row's children.
func listReferencedColumns(space *mapping.Space) []string {
	if space.Auxiliary == nil {
		return nil
	}
	var names []string
	for _, dependent := range space.Auxiliary.Dependents {
		for _, field := range dependent.ParentFields {
			names = append(names, space.Mappings[0].GetColumn(field).Name)
		}
	}
	return names
}

func containsAll(names, subset []string) bool {
	return !slices.ContainsFunc(subset, func(name string) bool { return !schema.ContainsName(names, name) })
}
