package verify

import (
	"fmt"

	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/tinylib/msgp/msgp"
)

// maxListedDifferences bounds the differences that are kept. The rest are only counted.
const maxListedDifferences = 10_000

// Cause is the way in which a key differs.
type Cause string

// The causes.
const (
	Missing       Cause = "missing from the space"
	Extra         Cause = "not in the source"
	Differs       Cause = "other values"
	Unconvertible Cause = "cannot be stored"
)

// Difference is one key that differs.
type Difference struct {
	Key   string
	Cause Cause
	// Fields names those that differ, and Detail gives the first one's values.
	Fields []string
	Detail string
	// expectedTuple is nil if the space should have no tuple.
	expectedTuple []byte
}

// Result is the comparison of one space.
type Result struct {
	Space *planner.Space
	// RowCount counts the rows of the root tables.
	RowCount uint64
	// Differences holds the first of the Count differences.
	Differences  []Difference
	Count        int
	CountByCause map[Cause]int
	CountByField map[string]int
	// IsBehind says that no daemon was applying the source's latest changes.
	IsBehind bool

	listedKeys map[string]bool
}

func newResult(space *planner.Space) *Result {
	return &Result{Space: space, CountByCause: map[Cause]int{}, CountByField: map[string]int{}, listedKeys: map[string]bool{}}
}

func (r *Result) add(difference Difference) {
	if r.listedKeys[difference.Key] {
		return
	}
	r.Count++
	r.CountByCause[difference.Cause]++
	for _, field := range difference.Fields {
		r.CountByField[field]++
	}
	if len(r.Differences) < maxListedDifferences {
		r.Differences = append(r.Differences, difference)
		r.listedKeys[difference.Key] = true
	}
}

// compareTuple compares the source's row with the stored tuple, which is empty if there is none.
// It skips the fields that concurrent marks as changed.
func compareTuple(row *change.KeyChange, stored []byte, concurrent *change.KeyChange) (difference Difference) {
	isComparable := func(mappingIndex int) bool {
		kind := concurrent.Parts[mappingIndex].Kind
		return kind == change.NoChange || kind == change.Patch
	}
	for index, part := range row.Parts {
		if part.Kind == change.ConversionError && isComparable(index) {
			return Difference{Cause: Unconvertible, Detail: string(part.Values)}
		}
	}
	hasTuple, rootKind := len(stored) > 0, row.Parts[0].Kind
	switch {
	case !hasTuple && rootKind == change.Insert && isComparable(0):
		return Difference{Cause: Missing}
	case hasTuple && rootKind == change.Delete && isComparable(0):
		return Difference{Cause: Extra}
	case !hasTuple || rootKind == change.Delete:
		return Difference{}
	}
	tuple, _ := mapping.SplitTuple(nil, stored)
	for index, part := range row.Parts {
		if isComparable(index) {
			difference.compareFields(tuple, row.Space.Mappings[index], part, concurrent.Parts[index])
		}
	}
	if sharding := row.Space.Sharding; sharding != nil {
		difference.compareField(mapping.BucketFieldName, tuple.GetField(sharding.Field), msgp.AppendUint32(nil, row.Space.ComputeBucket(row.Key)))
	}
	if fieldCount := len(row.Space.Fields); difference.Cause == "" && len(tuple) > fieldCount {
		return Difference{Cause: Differs, Detail: fmt.Sprintf("the tuple has %d fields, and the mapping %d", len(tuple), fieldCount)}
	}
	return difference
}

func (d *Difference) compareFields(tuple mapping.Tuple, tableMapping *mapping.Mapping, part, concurrent change.MappingChange) {
	if part.Kind == change.Delete {
		part.Values = tableMapping.DefaultValues
	}
	var patch [][]byte
	if concurrent.Kind == change.Patch {
		patch = mapping.SplitValues(concurrent.Values, len(tableMapping.Fields))
	}
	for i, expected := range mapping.SplitValues(part.Values, len(tableMapping.Fields)) {
		field := tableMapping.Fields[i]
		if patch == nil || change.IsUnchanged(patch[i]) {
			d.compareField(tableMapping.Space.Fields[field].Name, tuple.GetField(field), expected)
		}
	}
}
