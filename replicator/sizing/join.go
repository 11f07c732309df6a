package sizing

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/schema/value"
)

// The lookups of one join are expected to read at most this much, and are abandoned at lookupLimitFactor times the rows.
const (
	maxLookupKeys     = 2_000
	maxLookupRows     = 5_000
	maxLookupBytes    = 8 << 20
	lookupLimitFactor = 4
)

// join is the side of a join in which keys are looked up.
type join struct {
	// rootMapping has the rows, and the key in rootFields.
	rootMapping *mapping.Mapping
	rootFields  []int
	// buildTuples converts rows to tuples like those of sample, which have the key in fields.
	buildTuples func(rows []tuple) []tuple
	sample      *sample
	fields      []int
	// keyCount is the number of keys among which the rows are distributed.
	keyCount float64
	// representativeByKey is set by matchKeys if keys share their results. It has the key that was looked up for each.
	representativeByKey map[string]string
}

// matchMapping returns the row, if any, that tableMapping has for each of rows, which are those of other.
func (e *Estimator) matchMapping(tableMapping, other *mapping.Mapping, rows []tuple) [][]tuple {
	keyFields := tableMapping.Space.Key
	keys := make([]string, len(rows))
	for i, r := range rows {
		keys[i] = concatenateFields(r, keyFields)
	}
	rowSample := e.sampleMapping(tableMapping)
	return e.matchKeys(keys, &join{
		rootMapping: tableMapping,
		rootFields:  keyFields,
		buildTuples: slices.Clone[[]tuple],
		sample:      rowSample,
		fields:      keyFields,
		keyCount:    max(rowSample.sourceRowCount, e.sampleMapping(other).sourceRowCount),
	})
}

// matchKeys returns the tuples that each key joins; "" joins none. If there are too many keys to look
// up, several share the result of one. If the source has no index, all get tuples of the sample.
func (e *Estimator) matchKeys(keys []string, j *join) [][]tuple {
	var tuplesByKey map[string][]tuple
	if j.sample.isComplete {
		tuplesByKey = groupTuples(j.sample.tuples, j.fields)
	} else {
		distinctKeys := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(keys))), func(key string) bool { return key == "" })
		tuplesByKey = e.lookUpKeys(distinctKeys, j)
		if tuplesByKey == nil {
			tuplesByKey = distributeTuples(distinctKeys, j)
		}
	}
	matches := make([][]tuple, len(keys))
	for i, key := range keys {
		matches[i] = tuplesByKey[key]
	}
	return matches
}

func groupTuples(tuples []tuple, fields []int) map[string][]tuple {
	tuplesByKey := map[string][]tuple{}
	for _, t := range tuples {
		key := concatenateFields(t, fields)
		tuplesByKey[key] = append(tuplesByKey[key], t)
	}
	return tuplesByKey
}

// distributeTuples gives keys the mean number of tuples.
func distributeTuples(keys []string, j *join) map[string][]tuple {
	// Keys share groupCount groups, which bounds the memory of the arrays that are built from them.
	const groupCount = 200
	tuples := j.sample.tuples
	tuplesPerKey := j.sample.countTuples() / max(j.keyCount, 1)
	tuplesByKey := map[string][]tuple{}
	for i, key := range keys {
		group := i % groupCount
		tupleCount := min(len(tuples), int(float64(group+1)*tuplesPerKey)-int(float64(group)*tuplesPerKey))
		start := group * (len(tuples) - tupleCount) / groupCount
		tuplesByKey[key] = tuples[start : start+tupleCount]
	}
	return tuplesByKey
}

// lookUpKeys reads the rows of evenly spaced keys. It returns nil if that is impossible or reads too many rows.
func (e *Estimator) lookUpKeys(keys []string, j *join) map[string][]tuple {
	tables := e.tablesByMapping[j.rootMapping]
	if len(keys) == 0 || len(tables) == 0 {
		return nil
	}
	rowLimit := limitRowCount(tables[0], maxLookupRows, maxLookupBytes)
	rowsPerKey := max(1, j.sample.sourceRowCount/max(j.keyCount, 1))
	keyLimit := max(1, min(maxLookupKeys, float64(rowLimit)/rowsPerKey)/float64(len(tables)))
	// A fractional stride is less likely to coincide with a period in the data.
	stride := max(1, float64(len(keys))/keyLimit)
	representatives := map[string]string{}
	for i, key := range keys {
		representatives[key] = keys[int(math.Floor(float64(i)/stride)*stride)]
	}
	lookupKeys := slices.Compact(slices.Sorted(maps.Values(representatives)))

	var found []tuple
	for _, table := range tables {
		rows, isRead := e.readRowsWithKeys(table, j.rootFields, lookupKeys, lookupLimitFactor*rowLimit)
		if !isRead {
			return nil
		}
		for _, r := range rows {
			if r.fields != nil {
				found = append(found, r.tuple)
			}
		}
	}
	foundByKey := groupTuples(j.buildTuples(found), j.fields)
	j.representativeByKey = representatives
	tuplesByKey := map[string][]tuple{}
	for key, representative := range representatives {
		tuplesByKey[key] = foundByKey[representative]
	}
	return tuplesByKey
}

// readRowsWithKeys reads the rows of table that have one of keys in fields, if an index finds them and they are fewer than rowLimit.
func (e *Estimator) readRowsWithKeys(table *mapping.BoundTable, fields []int, keys []string, rowLimit int) (rows []row, isRead bool) {
	space := table.Mapping.Space
	if slices.Equal(fields, space.Key) && !table.NeedsTableScans() {
		var encodedKeys [][]byte
		for _, key := range keys {
			encodedKeys = append(encodedKeys, []byte(encodeKey(space, key)))
		}
		builder := rowcodec.NewRangeBuilder(table, nil)
		statement := builder.BuildKeyQuery(encodedKeys)
		if statement == "" {
			return nil, true
		}
		rows, err := e.readRows(builder, statement)
		return rows, err == nil
	}
	order, hasOrder := e.findLookupOrder(table, fields, keys)
	if !hasOrder {
		return nil, false
	}
	rows, err := e.readFirstRows(table, order, rowLimit)
	return rows, err == nil && len(rows) < rowLimit
}

// findLookupOrder returns the part of an index of table that has keys, if fields is one column that starts an index.
func (e *Estimator) findLookupOrder(table *mapping.BoundTable, fields []int, keys []string) (order mapping.ScanOrder, hasOrder bool) {
	encoders := slices.Concat(table.KeyEncoders, table.ValueEncoders)
	encoderIndex := slices.IndexFunc(encoders, func(encoder mapping.FieldEncoder) bool { return slices.Equal(fields, []int{encoder.Field}) })
	if encoderIndex < 0 || encoders[encoderIndex].Column < 0 {
		return order, false
	}
	encoder := encoders[encoderIndex]
	var literals []string
	for _, key := range keys {
		literal, hasLiteral := e.formatJoinLiteral(encoder.Codec, key)
		if !hasLiteral {
			return order, false
		}
		literals = append(literals, literal)
	}
	column := table.Version.Table.Columns[encoder.Column].Name
	index, err := e.conn.FindIndexOn(table, column)
	if err != nil || index == nil {
		return order, false
	}
	condition := value.QuoteName(column) + " IN (" + strings.Join(literals, ",") + ")"
	return mapping.ScanOrder{Method: mapping.ScanByColumnRange, IndexName: index.Name, Condition: condition}, true
}

// recordJoinKeys adds the join keys of t, which builder converted from cells, to e.cellByJoinKey.
func (e *Estimator) recordJoinKeys(builder *rowcodec.RangeBuilder, cells [][]byte, t tuple) {
	tableMapping := builder.GetTable().Mapping
	for i, field := range tableMapping.Fields {
		column := tableMapping.GetColumn(field)
		if column != nil && !column.Comparison.IsReversible() && !column.Comparison.IsSortKey {
			e.cellByJoinKey[string(t.fields[field])] = slices.Clone(builder.GetValueCell(cells, i))
		}
	}
}

// formatJoinLiteral returns a literal for the column of codec that finds the rows with key.
func (e *Estimator) formatJoinLiteral(codec *value.Codec, key string) (literal string, hasLiteral bool) {
	cell, isRecorded := e.cellByJoinKey[key]
	if !isRecorded {
		return codec.FormatKeyLiteral([]byte(key))
	}
	literal, err := codec.FormatCellLiteral(cell)
	return literal, err == nil
}
