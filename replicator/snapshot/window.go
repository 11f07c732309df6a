package snapshot

import (
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

// Past these limits a window overflows, and its chunk is read again.
const (
	maxWindowKeys  = 50_000
	maxWindowBytes = 4 << 20
)

// Window holds a space's changes from before a chunk is read until it is written.
//
// Invariant: a chunk is written only when the stream has passed its high watermark, and with
// every change since the low watermark merged into it.
// Counter-example: the SELECT reads a row, the stream deletes it, and the chunk brings it back.
// Test: TestRowDeletedDuringAReadStaysDeleted.
type Window struct {
	changes change.Coalescer
	// Chunk is set once the chunk has been read. Only its keys matter from then on.
	Chunk *Chunk
	// Prefixes are those of the cascades, whose lookups cannot find the chunk's rows yet.
	Prefixes PrefixFilter
	// HasOverflowed is set when the window has missed a change.
	HasOverflowed bool
}

// Reset empties the window and keeps its memory.
func (w *Window) Reset() {
	w.changes.Reset()
	w.Chunk = nil
	w.Prefixes = PrefixFilter{}
	w.HasOverflowed = false
}

// RecordChange records an Insert, Update, Patch or Delete.
func (w *Window) RecordChange(rowChange *change.Change) {
	switch {
	case w.HasOverflowed:
	case len(w.changes.Entries) >= maxWindowKeys || w.changes.GetByteCount() >= maxWindowBytes:
		w.HasOverflowed = true
	case w.Chunk == nil || w.Chunk.hasKey(rowChange.Table.Mapping.Space, rowChange.Key):
		w.changes.Add(rowChange)
	}
}

// MayAffect reports whether a recorded change or cascade may concern key.
func (w *Window) MayAffect(space *mapping.Space, key []byte) bool {
	return w.Prefixes.words != nil || w.changes.Find(space, key) != nil
}

// MergeChanges merges the recorded changes into entry, one of chunk's. Parts that the stream has
// written whole are left out, unless rewrite is set. It returns false if the key moved between
// the tables of a wildcard mapping, and must be read again.
func (w *Window) MergeChanges(chunk *Chunk, entry *change.KeyChange, rewrite bool) (isResolved bool) {
	recorded := w.changes.Find(entry.Space, entry.Key)
	if recorded == nil {
		return true
	}
	isResolved = true
	for index, later := range recorded.Parts {
		part := &entry.Parts[index]
		hasOtherTable := later.TableID == change.MultipleTables || part.Kind != change.Delete && part.TableID != later.TableID
		switch {
		case later.Kind == change.NoChange || part.Kind == change.NoChange:
		case hasOtherTable && entry.Space.Mappings[index].MayHaveKeyConflicts:
			part.Kind = change.NoChange
			isResolved = false
		case later.Kind == change.Patch && part.Kind == change.ConversionError:
		case later.Kind != change.Patch && !rewrite:
			part.Kind = change.NoChange
		default:
			part.TableID = later.TableID
			chunk.Merge(part, later)
		}
	}
	return isResolved
}
