package sink

import "slices"

// Instance describes a Tarantool instance and some of its spaces.
type Instance struct {
	Version string `msgpack:"version"`
	User    string `msgpack:"user"`
	// Datetime is set if the version has that field type.
	Datetime   bool     `msgpack:"datetime"`
	Collations []string `msgpack:"collations"`
	// Memory is memtx_memory, and Used the allocated part of it, in bytes.
	Memory uint64 `msgpack:"memory"`
	Used   uint64 `msgpack:"used"`
	// Denied says why the user cannot create the daemon's own spaces.
	Denied string `msgpack:"denied"`
	// Conflict says why the configured space cannot hold the position.
	Conflict string `msgpack:"conflict"`
	// Undefined lists the *_call functions that do not exist.
	Undefined []string    `msgpack:"undefined"`
	Spaces    []SpaceInfo `msgpack:"spaces"`
	// HiddenSpaces lists the spaces that the daemon replicates or derives for its own use.
	HiddenSpaces []SpaceInfo `msgpack:"hidden_spaces"`
	// Storage is set only by a caller that expects a vshard storage.
	Storage *StorageInfo `msgpack:"-"`
}

// FindHiddenSpace returns the description of a hidden space, which has ID 0 if it does not exist.
func (i *Instance) FindHiddenSpace(name string) SpaceInfo {
	if index := slices.IndexFunc(i.HiddenSpaces, func(space SpaceInfo) bool { return space.Name == name }); index >= 0 {
		return i.HiddenSpaces[index]
	}
	return SpaceInfo{}
}

// SpaceInfo describes a space. One that does not exist has ID 0.
type SpaceInfo struct {
	ID     uint32 `msgpack:"id"`
	Name   string `msgpack:"name"`
	Engine string `msgpack:"engine"`
	Denied string `msgpack:"denied"`
	// Conflict says why the space cannot be mapped: it is an internal one, or another binlog_pos_key has it.
	Conflict string `msgpack:"conflict"`
	// Fields lists the constraints of the format, and then those of the unmanaged indexes.
	Fields     []FieldConstraint `msgpack:"fields"`
	FieldCount int               `msgpack:"field_count"`
	Indexes    []IndexInfo       `msgpack:"indexes"`
	// IsManaged is set if the daemon created the space, and nobody has changed its format.
	IsManaged        bool   `msgpack:"is_managed"`
	RequiresOrdering bool   `msgpack:"requires_ordering"`
	IsEmpty          bool   `msgpack:"is_empty"`
	TupleCount       uint64 `msgpack:"tuple_count"`
	ByteCount        uint64 `msgpack:"byte_count"`
	// UnmatchedSpaceID, OwnerSpaceID and SummarySpaceID are the ids of the auxiliary spaces, or 0.
	UnmatchedSpaceID uint32 `msgpack:"unmatched_id"`
	OwnerSpaceID     uint32 `msgpack:"owners_id"`
	SummarySpaceID   uint32 `msgpack:"summaries_id"`
	// BucketField is the number of the field that the index bucket_id, or else the format, gives to the bucket.
	BucketField *int `msgpack:"bucket_field"`
	// IsNew is set when EnsureSpace has just created or emptied the space.
	IsNew bool `msgpack:"is_new"`
}

// FieldConstraint is what a format or an index requires of one field.
type FieldConstraint struct {
	// Number counts from 0.
	Number   int    `msgpack:"number"`
	Type     string `msgpack:"type"`
	Required bool   `msgpack:"required"`
}

// IndexInfo describes an index.
type IndexInfo struct {
	ID     uint32 `msgpack:"id"`
	Name   string `msgpack:"name"`
	Type   string `msgpack:"type"`
	Fields []int  `msgpack:"fields"`
	// IsDerivedKey is set if the index has a collation, a path or a function.
	IsDerivedKey bool `msgpack:"is_derived_key"`
}
