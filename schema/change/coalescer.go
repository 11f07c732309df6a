package change

import (
	"bytes"
	"hash/maphash"

	"github.com/replicatord/replicatord/schema/mapping"
)

// Coalescer holds the net effect of changes on each key. A batch uses it to write each
// key once. A scan uses it to join its tables and to merge concurrent changes into a chunk.
type Coalescer struct {
	Entries []KeyChange
	parts   []MappingChange
	arena   []byte
	// slots is an open-addressed index into Entries, from 1. A Go map would allocate each key.
	slots []int32
}

// KeyChange is the net effect on one key of one space.
type KeyChange struct {
	Space *mapping.Space
	Key   []byte
	// Parts has one element for each of the space's mappings.
	Parts []MappingChange
	// ChangeCount counts the changes merged into the entry.
	ChangeCount int
	hash        uint64
	// bucket is 0 unless GetOrInsert has computed it.
	bucket uint32
}

// GetBucket returns the bucket of the key, or 0 if the space is not sharded.
func (k *KeyChange) GetBucket() uint32 {
	if k.bucket != 0 || k.Space.Sharding == nil {
		return k.bucket
	}
	return k.Space.ComputeBucket(k.Key)
}

// MappingChange is the net effect of one mapping on a key.
type MappingChange struct {
	Kind Kind
	// TableID is the table that the changes came from, or MultipleTables.
	TableID uint32
	Values  []byte
}

// MultipleTables marks a part that more than one table of a wildcard mapping has changed.
const MultipleTables = ^uint32(0)

var hashSeed = maphash.MakeSeed()

// GetByteCount returns the number of bytes in the keys and values.
func (c *Coalescer) GetByteCount() int { return len(c.arena) }

// Reset removes all entries and keeps the allocated memory.
func (c *Coalescer) Reset() {
	if len(c.Entries) < len(c.slots)/16 {
		for i := range c.Entries {
			c.slots[c.findEntrySlot(i)] = 0
		}
	} else {
		clear(c.slots)
	}
	c.Entries = c.Entries[:0]
	c.parts = c.parts[:0]
	c.arena = c.arena[:0]
}

func (c *Coalescer) findEntrySlot(entryIndex int) int {
	mask := len(c.slots) - 1
	slot := int(c.Entries[entryIndex].hash) & mask
	for int(c.slots[slot]) != entryIndex+1 {
		slot = (slot + 1) & mask
	}
	return slot
}

// findKeySlot returns the slot that holds key, or the empty slot for it.
func (c *Coalescer) findKeySlot(space *mapping.Space, key []byte, hash uint64) *int32 {
	mask := len(c.slots) - 1
	for index := int(hash) & mask; ; index = (index + 1) & mask {
		slot := &c.slots[index]
		if *slot == 0 {
			return slot
		}
		entry := &c.Entries[*slot-1]
		if entry.hash == hash && entry.Space == space && bytes.Equal(entry.Key, key) {
			return slot
		}
	}
}

func hashKey(space *mapping.Space, key []byte) uint64 {
	return maphash.Bytes(hashSeed, key) + uint64(space.Index)
}

// Find returns a key's entry, or nil.
func (c *Coalescer) Find(space *mapping.Space, key []byte) *KeyChange {
	if len(c.Entries) == 0 {
		return nil
	}
	slot := c.findKeySlot(space, key, hashKey(space, key))
	if *slot == 0 {
		return nil
	}
	return &c.Entries[*slot-1]
}

// GetOrInsert returns a key's entry, which it creates if there is none. The pointer is valid
// until the next entry is created.
func (c *Coalescer) GetOrInsert(space *mapping.Space, key []byte) *KeyChange {
	if 2*len(c.Entries) >= len(c.slots) {
		c.slots = make([]int32, max(64, 4*len(c.slots)))
		for i := range c.Entries {
			entry := &c.Entries[i]
			*c.findKeySlot(entry.Space, entry.Key, entry.hash) = int32(i + 1)
		}
	}
	hash := hashKey(space, key)
	slot := c.findKeySlot(space, key, hash)
	if *slot == 0 {
		first := len(c.parts)
		c.parts = GrowArena(c.parts, len(space.Mappings))
		for range space.Mappings {
			c.parts = append(c.parts, MappingChange{})
		}
		c.Entries = append(c.Entries, KeyChange{Space: space, Key: CopyToArena(&c.arena, key), Parts: c.parts[first:len(c.parts):len(c.parts)], hash: hash})
		*slot = int32(len(c.Entries))
		inserted := &c.Entries[*slot-1]
		inserted.bucket = inserted.GetBucket()
	}
	return &c.Entries[*slot-1]
}

// Add merges an Insert, Update, Patch or Delete into its key's entry.
func (c *Coalescer) Add(rowChange *Change) {
	tableMapping := rowChange.Table.Mapping
	entry := c.GetOrInsert(tableMapping.Space, rowChange.Key)
	entry.ChangeCount++
	c.Merge(&entry.Parts[tableMapping.Index], MappingChange{Kind: rowChange.Kind, TableID: rowChange.Table.ID, Values: rowChange.Values})
}

// Merge merges later into part, which belongs to one of the entries.
func (c *Coalescer) Merge(part *MappingChange, later MappingChange) {
	if part.Kind != NoChange && part.TableID != later.TableID {
		later.TableID = MultipleTables
	}
	part.TableID = later.TableID
	switch {
	case later.Kind == Delete:
		part.Kind = Delete
		part.Values = nil
	case later.Kind != Patch || part.Kind == NoChange:
		part.Kind = later.Kind
		if len(later.Values) <= len(part.Values) {
			// A hot key then needs no more memory however often it changes.
			part.Values = part.Values[:copy(part.Values, later.Values)]
		} else {
			part.Values = CopyToArena(&c.arena, later.Values)
		}
	case part.Kind != Delete:
		start := len(c.arena)
		c.arena = appendPatched(c.arena, part.Values, later.Values)
		part.Values = c.arena[start:]
	}
}

// CopyEntry adds a copy of other, which belongs to a space with the encoding of space, and returns it as GetOrInsert
// does. tableIDs has the table of each mapping's parts.
func (c *Coalescer) CopyEntry(other *KeyChange, space *mapping.Space, tableIDs []uint32) *KeyChange {
	entry := c.GetOrInsert(space, other.Key)
	for index, part := range other.Parts {
		if part.TableID != 0 {
			part.TableID = tableIDs[index]
		}
		part.Values = CopyToArena(&c.arena, part.Values)
		entry.Parts[index] = part
	}
	return entry
}
