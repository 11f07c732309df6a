package tarantool

import (
	"context"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// registeredSpace is Space in lua/rows.lua, which describes the fields.
type registeredSpace struct {
	registeredCascades `msgpack:",inline"`

	ID            uint32   `msgpack:"id"`
	UnmatchedID   uint32   `msgpack:"unmatched_id,omitempty"`
	OwnersID      uint32   `msgpack:"owners_id,omitempty"`
	Reference     any      `msgpack:"reference"`
	HasCalls      bool     `msgpack:"has_calls"`
	DefaultValues []string `msgpack:"default_values"`
	KeyFields     []int    `msgpack:"key_fields"`
	RootTable     string   `msgpack:"root_table"`
	ClearRoot     string   `msgpack:"clear_root"`
	ClearJoined   string   `msgpack:"clear_joined"`
	SourceValue   string   `msgpack:"source_value,omitempty"`

	View             *mapping.View `msgpack:"view,omitempty"`
	ViewInputIndexes []int         `msgpack:"view_input_indexes,omitempty"`
	SummariesID      uint32        `msgpack:"summaries_id,omitempty"`
	BucketField      int           `msgpack:"bucket_field,omitempty"`
}

// RegisterSpaces tells the applier about the spaces that batches name by index.
func (l *Lease) RegisterSpaces(ctx context.Context, spaces []*mapping.Space, infos []sink.SpaceInfo) error {
	if err := l.ensureBucketSpaces(ctx, spaces); err != nil {
		return err
	}
	list := make([]registeredSpace, len(spaces))
	for i, space := range spaces {
		list[i] = newRegisteredSpace(space, &infos[i])
	}
	_, err := call[bool](ctx, l.conn, "prepare.register_spaces", l.slot, l.epoch, list)
	return err
}

func newRegisteredSpace(space *mapping.Space, info *sink.SpaceInfo) registeredSpace {
	registered := registeredSpace{
		ID:          info.ID,
		UnmatchedID: info.UnmatchedSpaceID,
		OwnersID:    info.OwnerSpaceID,
		Reference:   parseReference(space.Name),
		HasCalls:    space.HasCalls(),
		RootTable:   space.GetRootMapping().String(),
		View:        space.View,
		SummariesID: info.SummarySpaceID,
		SourceValue: string(space.EncodeSourceValue()),
		BucketField: getBucketField(space),
	}
	if space.IsFlattened() {
		registered.ClearRoot = encodeClearOperations(space, 0, 1)
		registered.ClearJoined = encodeClearOperations(space, 1, len(space.Mappings))
	}
	for _, input := range space.Inputs {
		registered.ViewInputIndexes = append(registered.ViewInputIndexes, input.Index)
	}
	registered.registeredCascades = describeCascades(space)
	for _, field := range space.Fields {
		registered.DefaultValues = append(registered.DefaultValues, string(field.GetAbsentValue()))
	}
	for _, number := range space.Key {
		registered.KeyFields = append(registered.KeyFields, number+1)
	}
	return registered
}

// encodeClearOperations returns the update operations that reset the fields of space.Mappings[start:end].
func encodeClearOperations(space *mapping.Space, start, end int) string {
	deletion := change.KeyChange{Space: space, Parts: make([]change.MappingChange, len(space.Mappings))}
	for i := start; i < end; i++ {
		deletion.Parts[i].Kind = change.Delete
	}
	operations, _ := deletion.AppendAssignments(nil, start)
	return string(operations)
}
