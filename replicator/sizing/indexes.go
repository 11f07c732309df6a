package sizing

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/schema/mapping"
)

// index is what the size of an index depends on.
type index struct {
	fields []int
	// paths lists the parts that are inside a document.
	paths []mapping.IndexPart
}

// listIndexes returns the indexes that space has once the daemon has prepared it.
func listIndexes(space *planner.Space, cascadeFields [][]int) []index {
	indexes := []index{{fields: space.Key}}
	for _, configured := range space.Options.Indexes {
		indexes = append(indexes, resolveIndex(space.Space, configured))
	}
	for i, existing := range space.Info.Indexes {
		isConfigured := slices.ContainsFunc(space.Options.Indexes, func(configured mapping.Index) bool { return configured.Name == existing.Name })
		isUnmanaged := i > 0 && !isConfigured && !strings.HasPrefix(existing.Name, "replicatord_")
		// The daemon adds a TREE index beside any other primary one.
		if isUnmanaged || i == 0 && existing.Type != "TREE" {
			indexes = append(indexes, index{fields: existing.Fields})
		}
	}
	if sharding := space.Sharding; sharding != nil && !slices.ContainsFunc(indexes, func(other index) bool { return other.fields[0] == sharding.Field }) {
		indexes = append(indexes, index{fields: []int{sharding.Field}})
	}
	for _, window := range space.TimeWindows {
		if !slices.ContainsFunc(indexes, func(other index) bool { return other.fields[0] == window.Field }) {
			indexes = append(indexes, index{fields: []int{window.Field}})
		}
	}
	lookups := slices.SortedFunc(slices.Values(slices.Concat(space.LookupFields, cascadeFields)), slices.Compare)
	for _, fields := range slices.CompactFunc(lookups, slices.Equal) {
		if !slices.Equal(fields, space.Key[:min(len(fields), len(space.Key))]) {
			indexes = append(indexes, index{fields: fields})
		}
	}
	return indexes
}

func resolveIndex(space *mapping.Space, configured mapping.Index) (resolved index) {
	for _, text := range configured.Parts {
		// The preflight reports an invalid part.
		part, _ := space.ResolveIndexPart(text)
		resolved.fields = append(resolved.fields, part.Field)
		if len(part.Steps) > 0 {
			resolved.paths = append(resolved.paths, part)
		}
	}
	return resolved
}

// measureKeys returns the number of keys that t has in the index, which has paths, and the size of all their values at those.
func (i *index) measureKeys(t tuple) (keyCount, valueBytes int) {
	keyCount = 1
	for _, part := range i.paths {
		document, _, _ := msgp.ReadIntfBytes(t.fields[part.Field])
		values := listPathValues(document, part.Steps)
		if len(part.GetArrayPath()) > 0 {
			keyCount = len(values)
		}
		packed, _ := msgp.AppendIntf(nil, values)
		valueBytes += len(packed)
	}
	return keyCount, valueBytes
}

// listPathValues returns the values at steps, which are those of a mapping.IndexPart, in a decoded document.
func listPathValues(document any, steps []string) (values []any) {
	if len(steps) == 0 {
		return []any{document}
	}
	selector := steps[0][1 : len(steps[0])-1]
	switch container := document.(type) {
	case map[string]any:
		return listPathValues(container[strings.Trim(selector, `"'`)], steps[1:])
	case []any:
		for i, element := range container {
			if selector == "*" || selector == strconv.Itoa(i+1) {
				values = append(values, listPathValues(element, steps[1:])...)
			}
		}
	}
	return values
}
