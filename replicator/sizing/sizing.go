// Package sizing estimates the memory of spaces in memtx. It builds a weighted sample of each space's
// tuples from a bounded number of source rows, and adds up what Tarantool allocates for them.
package sizing

import (
	"fmt"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/mapping"
)

// Size is the estimated size of a space with its indexes.
type Size struct {
	TupleCount float64
	// TotalBytes includes DataBytes, which is what space:bsize() returns.
	DataBytes, TotalBytes float64
	// AuxiliaryBytes is the size of its ReplicationWaiting and ReplicationOwners spaces.
	AuxiliaryBytes float64
}

// tuple is a sampled tuple, which stands for weight tuples. Its fields are msgpack.
type tuple struct {
	fields [][]byte
	weight float64
}

// sample stands for the tuples of a space, or for the rows of a mapping.
type sample struct {
	tuples []tuple
	// sourceRowCount counts the rows of the root tables, whether or not a filter accepts them.
	sourceRowCount float64
	// isComplete is set if tuples has every tuple.
	isComplete bool
}

func (s *sample) countTuples() (tupleCount float64) {
	for _, t := range s.tuples {
		tupleCount += t.weight
	}
	return tupleCount
}

// Estimator estimates a group of spaces that includes the inputs of each derived one.
type Estimator struct {
	// Errors has the reads that failed. The estimates then lack rows.
	Errors []error

	conn            *source.Conn
	allocator       allocator
	tablesByMapping map[*mapping.Mapping][]*mapping.BoundTable
	sampleByMapping map[*mapping.Mapping]*sample
	sampleBySpace   map[*mapping.Space]*sample
	// cellByJoinKey has a source value for each sampled join key that cannot be decoded, such as that of a text.
	cellByJoinKey map[string][]byte
}

// NewEstimator returns an estimator for spaces, whose Tables are bound, in a Tarantool of targetVersion.
func NewEstimator(conn *source.Conn, targetVersion string, spaces []*planner.Space) *Estimator {
	e := &Estimator{
		conn:            conn,
		allocator:       newAllocator(targetVersion),
		tablesByMapping: map[*mapping.Mapping][]*mapping.BoundTable{},
		sampleByMapping: map[*mapping.Mapping]*sample{},
		sampleBySpace:   map[*mapping.Space]*sample{},
		cellByJoinKey:   map[string][]byte{},
	}
	for _, space := range spaces {
		for _, table := range space.Tables {
			cutoffs, err := conn.ReadCutoffs(table.Mapping.ListTimeWindows())
			if err != nil {
				e.addError(table, err)
				continue
			}
			e.tablesByMapping[table.Mapping] = append(e.tablesByMapping[table.Mapping], mapping.ApplyCutoffs([]*mapping.BoundTable{table}, cutoffs)...)
		}
	}
	return e
}

func (e *Estimator) addError(table *mapping.BoundTable, err error) {
	e.Errors = append(e.Errors, fmt.Errorf("cannot sample %s to estimate its size: %w", table.FormatName(), err))
}

// EstimateSize returns the size of space. cascadeFields lists the field sets by which cascades look up its tuples.
func (e *Estimator) EstimateSize(space *planner.Space, cascadeFields [][]int) Size {
	size := e.allocator.computeSize(e.sampleSpace(space.Space).tuples, listIndexes(space, cascadeFields))
	for _, tableMapping := range space.Mappings {
		if tableMapping.Index > 0 {
			size.AuxiliaryBytes += e.allocator.computeSize(e.listUnmatchedTuples(tableMapping), []index{{fields: space.Key}}).TotalBytes
		}
		if tableMapping.MayHaveKeyConflicts {
			size.AuxiliaryBytes += e.allocator.computeSize(e.listOwnerTuples(tableMapping), []index{{fields: []int{0, 1}}}).TotalBytes
		}
	}
	return size
}

func (e *Estimator) sampleSpace(space *mapping.Space) *sample {
	if e.sampleBySpace[space] == nil {
		rows := *e.sampleMapping(space.GetRootMapping())
		rows.tuples = e.buildTuples(space, rows.tuples)
		e.sampleBySpace[space] = &rows
	}
	return e.sampleBySpace[space]
}

// buildTuples returns the tuples that space has for rows of its root mapping.
func (e *Estimator) buildTuples(space *mapping.Space, rows []tuple) []tuple {
	if space.View != nil {
		return e.deriveTuples(space, e.buildTuples(space.Inputs[0], rows))
	}
	tuples := make([]tuple, len(rows))
	for i, row := range rows {
		tuples[i] = tuple{fields: slices.Clone(row.fields), weight: row.weight}
	}
	for _, joined := range space.Mappings[1:] {
		for i, matches := range e.matchMapping(joined, space.Mappings[0], rows) {
			for _, field := range joined.Fields {
				if len(matches) > 0 {
					tuples[i].fields[field] = matches[0].fields[field]
				}
			}
		}
	}
	return tuples
}

// listUnmatchedTuples returns the rows of a joined mapping whose key no earlier mapping has.
func (e *Estimator) listUnmatchedTuples(joined *mapping.Mapping) []tuple {
	rows := e.sampleMapping(joined).tuples
	for _, earlier := range joined.Space.Mappings[:joined.Index] {
		var unmatched []tuple
		for i, matches := range e.matchMapping(earlier, joined, rows) {
			if len(matches) == 0 {
				unmatched = append(unmatched, rows[i])
			}
		}
		rows = unmatched
	}
	return e.buildTuples(joined.Space, rows)
}

// listOwnerTuples returns tuples with the sizes of those that record the table of each key.
func (e *Estimator) listOwnerTuples(tableMapping *mapping.Mapping) (tuples []tuple) {
	smallInteger := msgp.AppendUint(nil, 0)
	for _, row := range e.sampleMapping(tableMapping).tuples {
		key := msgp.AppendString(nil, encodeKey(tableMapping.Space, concatenateFields(row, tableMapping.Space.Key)))
		tuples = append(tuples, tuple{fields: [][]byte{smallInteger, key, smallInteger}, weight: row.weight})
	}
	return tuples
}

// encodeKey returns the msgpack array of the concatenated fields of a key of space.
func encodeKey(space *mapping.Space, fields string) string {
	return string(msgp.AppendArrayHeader(nil, uint32(len(space.Key)))) + fields
}

func concatenateFields(t tuple, fields []int) (values string) {
	for _, field := range fields {
		values += string(t.fields[field])
	}
	return values
}
