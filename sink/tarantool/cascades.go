package tarantool

import (
	"context"
	"fmt"
	"slices"

	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// registeredCascades is the part of a registered space that lua/cascades.lua reads.
type registeredCascades struct {
	// LookupFields is the set of encoded field lists for which the daemon maintains an index.
	LookupFields map[string]bool       `msgpack:"lookup_fields"`
	InputIndexes []int                 `msgpack:"input_indexes"`
	OwnerIndex   *int                  `msgpack:"owner_index,omitempty"`
	Dependents   []registeredDependent `msgpack:"dependents"`
}

type registeredDependent struct {
	ParentFields string `msgpack:"parent_fields"`
	SpaceIndex   int    `msgpack:"space_index"`
	Fields       string `msgpack:"fields"`
}

func describeCascades(space *mapping.Space) registeredCascades {
	registered := registeredCascades{LookupFields: map[string]bool{}, InputIndexes: []int{}, Dependents: []registeredDependent{}}
	for _, fields := range space.LookupFields {
		registered.LookupFields[string(sink.EncodeFields(fields))] = true
	}
	for _, input := range space.ListInputs() {
		registered.InputIndexes = append(registered.InputIndexes, input.Index)
	}
	if space.Auxiliary == nil {
		return registered
	}
	if space.Auxiliary.Owner != nil {
		registered.OwnerIndex = &space.Auxiliary.Owner.Index
	}
	for _, dependent := range space.Auxiliary.Dependents {
		registered.Dependents = append(registered.Dependents, registeredDependent{
			ParentFields: string(sink.EncodeFields(dependent.ParentFields)),
			SpaceIndex:   dependent.Children.Space.Index,
			Fields:       string(sink.EncodeFields(dependent.Children.Fields)),
		})
	}
	return registered
}

// DropAuxiliarySpaces drops the spaces whose names start with namePrefix, except those in keptNames.
func (l *Lease) DropAuxiliarySpaces(ctx context.Context, namePrefix string, keptNames []string) error {
	_, err := call[bool](ctx, l.conn, "prepare.drop_auxiliary_spaces", l.slot, l.epoch, namePrefix, copyAsArray(keptNames))
	return err
}

// defineLookupIndexes returns an index for each of the space's LookupFields that its primary key does
// not start with. The index ends with the primary key, so that a page can continue after any tuple.
func defineLookupIndexes(space *mapping.Space, fields []mapping.Field) []indexDefinition {
	var definitions []indexDefinition
	for _, lookupFields := range space.LookupFields {
		if len(lookupFields) <= len(space.Key) && slices.Equal(lookupFields, space.Key[:len(lookupFields)]) {
			continue
		}
		definition := indexDefinition{Name: "replicatord_cascade", Type: "tree"}
		for _, number := range lookupFields {
			definition.Name += fmt.Sprintf("_%d", number+1)
		}
		otherKeyFields := slices.DeleteFunc(slices.Clone(space.Key), func(number int) bool { return slices.Contains(lookupFields, number) })
		for _, number := range slices.Concat(lookupFields, otherKeyFields) {
			definition.Parts = append(definition.Parts, defineInternalIndexPart(space, fields, number))
		}
		definitions = append(definitions, definition)
	}
	return definitions
}
