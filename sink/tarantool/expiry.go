package tarantool

import (
	"fmt"
	"slices"

	"github.com/replicatord/replicatord/schema/mapping"
)

// defineWindowIndexes returns an index on the field of each time window. lua/expiry.lua omits those that the space does not need.
func defineWindowIndexes(space *mapping.Space, fields []mapping.Field) []indexDefinition {
	definitions := []indexDefinition{}
	for _, window := range space.TimeWindows {
		parts := []indexPart{defineInternalIndexPart(space, fields, window.Field)}
		if space.IsShareable() {
			parts = slices.Insert(parts, 0, defineInternalIndexPart(space, fields, space.Key[0]))
		}
		definitions = append(definitions, indexDefinition{
			Name:  fmt.Sprintf("replicatord_window_%d", window.Field+1),
			Type:  "tree",
			Parts: parts,
		})
	}
	return definitions
}
