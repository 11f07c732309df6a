package sizing

import (
	"math"
	"regexp"

	"github.com/tinylib/msgp/msgp"
)

// The sizes of memtx's structures, in bytes.
const (
	tupleHeaderBytes = 14
	// A tuple with up to maxCompactDataBytes has a shorter header, from Tarantool 2.10 on.
	compactHeaderBytes  = 10
	maxCompactDataBytes = 255
	// A tuple has an offset for each indexed field, and for each element in a multikey index.
	offsetBytes = 4
	// A key of a functional index is stored apart, with a length and an array header.
	functionalKeyHeaderBytes = 5
	// indexEntryBytes is a pointer and a hint, with its share of the unused space and of the inner blocks.
	indexEntryBytes = 22
	// An index allocates extents. It needs two for its page table, and its last one is half full on average.
	indexBaseBytes = 2.5 * (16 << 10)

	minAllocationBytes = 16
	// Size classes are multiples of allocationStep up to maxStepClassBytes, and then 5% apart.
	allocationStep    = 8
	maxStepClassBytes = 256
	classFactor       = 1.05
	// A slab holds about objectsPerSlab objects. Its size is a power of two.
	objectsPerSlab = 100
	maxSlabBytes   = 4 << 20
)

// allocator models memtx in one version of Tarantool, with the default slab_alloc_factor.
type allocator struct {
	// isModern is set from Tarantool 2.10 on, which has compact headers and pool groups.
	isModern bool
	// hasFunctionalPaths is set if an index with a path is a functional one, as in lua/path_index.lua.
	hasFunctionalPaths bool
}

var (
	oldVersionPattern            = regexp.MustCompile(`^2\.\d\.`)
	functionalPathVersionPattern = regexp.MustCompile(`^2\.([0-5]\.|6\.0)`)
)

func newAllocator(version string) allocator {
	return allocator{isModern: !oldVersionPattern.MatchString(version), hasFunctionalPaths: functionalPathVersionPattern.MatchString(version)}
}

// roundAllocation returns the size class of an object.
func roundAllocation(byteCount int) float64 {
	if byteCount > maxStepClassBytes {
		return maxStepClassBytes * math.Pow(classFactor, math.Ceil(math.Log(float64(byteCount)/maxStepClassBytes)/math.Log(classFactor)))
	}
	return max(minAllocationBytes, allocationStep*math.Ceil(float64(byteCount)/allocationStep))
}

// computePoolWaste returns what objectCount objects of one size class waste in a pool group. They are
// allocated in the largest class that has the same slab size, until that has wasted a quarter of a slab.
func computePoolWaste(classBytes, objectCount float64) float64 {
	slabBytes := math.Exp2(math.Ceil(math.Log2(classBytes * objectsPerSlab)))
	return min(objectCount*(slabBytes/objectsPerSlab-classBytes), min(slabBytes, maxSlabBytes)/4)
}

// countOffsets returns the number of indexed fields that are not found by reading a tuple from its start.
func countOffsets(indexes []index) int {
	hasOffset := map[int]bool{}
	for _, i := range indexes {
		isSequential := true
		for part, field := range i.fields {
			isSequential = isSequential && field == part
		}
		for _, field := range i.fields {
			if !isSequential && field > 0 {
				hasOffset[field] = true
			}
		}
	}
	return len(hasOffset)
}

func (a allocator) computeSize(tuples []tuple, indexes []index) (size Size) {
	if len(tuples) > 0 {
		size.TotalBytes = indexBaseBytes * float64(len(indexes))
	}
	offsetCount := countOffsets(indexes)
	tupleCountByClass := map[float64]float64{}
	for _, t := range tuples {
		dataBytes := len(msgp.AppendArrayHeader(nil, uint32(len(t.fields))))
		for _, field := range t.fields {
			dataBytes += len(field)
		}
		tupleBytes := tupleHeaderBytes + offsetBytes*offsetCount + dataBytes
		if a.isModern && dataBytes <= maxCompactDataBytes {
			tupleBytes -= tupleHeaderBytes - compactHeaderBytes
		}
		var indexBytes float64
		for i := range indexes {
			entryBytes, bytesInTuple := a.measureEntries(&indexes[i], t)
			indexBytes += entryBytes
			tupleBytes += bytesInTuple
		}
		size.TupleCount += t.weight
		size.DataBytes += t.weight * float64(dataBytes)
		size.TotalBytes += t.weight * indexBytes
		tupleCountByClass[roundAllocation(tupleBytes)] += t.weight
	}
	for classBytes, tupleCount := range tupleCountByClass {
		size.TotalBytes += classBytes * tupleCount
		if a.isModern {
			size.TotalBytes += computePoolWaste(classBytes, tupleCount)
		}
	}
	return size
}

// measureEntries returns the size of the entries of t in i, and what they add to the tuple's own allocation.
func (a allocator) measureEntries(i *index, t tuple) (entryBytes float64, bytesInTuple int) {
	if i.paths == nil {
		return indexEntryBytes, 0
	}
	keyCount, valueBytes := i.measureKeys(t)
	if a.hasFunctionalPaths {
		return float64(keyCount) * (indexEntryBytes + roundAllocation(functionalKeyHeaderBytes+valueBytes/max(keyCount, 1))), 0
	}
	return float64(keyCount) * indexEntryBytes, offsetBytes * keyCount * len(i.paths)
}
