package snapshot

import (
	"hash/maphash"
	"iter"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

// filterBitCount gives 3% of false positives at 100,000 prefixes.
const filterBitCount = 1 << 20

// PrefixFilter is a Bloom filter of prefixes, so it takes any number of them in constant memory.
// A false positive only costs a needless read. The zero value is empty.
type PrefixFilter struct {
	seed  maphash.Seed
	words []uint64
}

func (f *PrefixFilter) computeBits(prefix []byte) [2]uint64 {
	hash := maphash.Bytes(f.seed, prefix)
	return [2]uint64{hash % filterBitCount, hash >> 32 % filterBitCount}
}

// Add adds prefix, a msgpack array of values.
func (f *PrefixFilter) Add(prefix []byte) {
	if f.words == nil {
		f.seed = maphash.MakeSeed()
		f.words = make([]uint64, filterBitCount/64)
	}
	for _, bit := range f.computeBits(prefix) {
		f.words[bit/64] |= 1 << (bit % 64)
	}
}

func (f *PrefixFilter) mayContain(prefix []byte) bool {
	for _, bit := range f.computeBits(prefix) {
		if f.words[bit/64]&(1<<(bit%64)) == 0 {
			return false
		}
	}
	return true
}

func hasRow(part change.MappingChange) bool { return part.Kind.IsFullRow() }

// FindMatches yields each of the space's LookupFields in which entry has values that may have been added, and those values.
func (f *PrefixFilter) FindMatches(entry *change.KeyChange) iter.Seq2[[]int, []byte] {
	return func(yield func([]int, []byte) bool) {
		if f.words == nil || !slices.ContainsFunc(entry.Parts, hasRow) {
			return
		}
		tuple, _ := mapping.SplitTuple(nil, entry.AppendTuple(nil))
		for _, fields := range entry.Space.LookupFields {
			prefix := msgp.AppendArrayHeader(nil, uint32(len(fields)))
			hasNull := false
			for _, field := range fields {
				prefix = append(prefix, tuple[field]...)
				hasNull = hasNull || msgp.IsNil(tuple[field])
			}
			if !hasNull && f.mayContain(prefix) && !yield(fields, prefix) {
				return
			}
		}
	}
}
