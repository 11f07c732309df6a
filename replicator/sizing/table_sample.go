package sizing

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/schema/value"
)

// A mapping's sample has minSampleRows, and grows until its relative standard error is targetError, or
// until it reaches a maximum. The tables of a wildcard share these limits.
const (
	minSampleRows  = 2_000
	maxSampleRows  = 20_000
	maxSampleBytes = 32 << 20
	maxBlockCount  = 1_000
	targetError    = 0.04
	// blockRows is the number of consecutive rows that one SELECT reads, unless they are very long.
	blockRows = 25
	// The row count that key density gives is used if it is within this factor of the source's statistics.
	maxStatisticsError = 3
)

// row is a source row. Its fields are nil if a filter rejects it.
type row struct {
	tuple
	// position is the value of the first column of the scan order, if that is a number.
	position  float64
	byteCount int
}

// readRows runs statement, which builder built. The fields of other mappings have their values for an absent row.
func (e *Estimator) readRows(builder *rowcodec.RangeBuilder, statement string) (rows []row, err error) {
	table := builder.GetTable()
	space := table.Mapping.Space
	err = e.conn.StreamTable(table, statement, func(cells [][]byte) {
		var r row
		if table.ScanOrder.Method == mapping.ScanByIndex {
			cursor := builder.ExtractCursor(cells)
			r.position, _ = strconv.ParseFloat(string(cursor[len(cursor)-len(table.ScanOrder.Parts)]), 64)
		}
		if converted := builder.ConvertRow(cells); converted.Kind == change.Insert {
			r.byteCount = len(converted.Key) + len(converted.Values)
			r.weight = 1
			for i := range space.Fields {
				r.fields = append(r.fields, space.Fields[i].GetAbsentValue())
			}
			setFields(r.tuple, space.Key, converted.Key[space.KeyHeaderSize:])
			setFields(r.tuple, table.Mapping.Fields, converted.Values)
			e.recordJoinKeys(builder, cells, r.tuple)
		}
		rows = append(rows, r)
	})
	return rows, err
}

func setFields(t tuple, fields []int, values []byte) {
	for i, packed := range mapping.SplitValues(bytes.Clone(values), len(fields)) {
		t.fields[fields[i]] = packed
	}
}

// readFirstRows reads up to rowLimit rows of table in order.
func (e *Estimator) readFirstRows(table *mapping.BoundTable, order mapping.ScanOrder, rowLimit int) ([]row, error) {
	ordered := *table
	ordered.ScanOrder = order
	builder := rowcodec.NewRangeBuilder(&ordered, nil)
	statement, err := builder.BuildRangeQuery(nil, rowLimit)
	if err != nil {
		return nil, err
	}
	return e.readRows(builder, statement)
}

// limitRowCount returns rowCount, or fewer if that many rows of table exceed byteLimit on the source.
func limitRowCount(table *mapping.BoundTable, rowCount, byteLimit int) int {
	rowBytes := table.Version.Table.ByteCount/max(table.Version.Table.RowCount, 1) + 1
	const minRowCount = 4
	return max(minRowCount, min(rowCount, byteLimit/int(rowBytes)))
}

func (e *Estimator) sampleMapping(tableMapping *mapping.Mapping) *sample {
	if e.sampleByMapping[tableMapping] != nil {
		return e.sampleByMapping[tableMapping]
	}
	result := &sample{isComplete: true}
	tables := e.tablesByMapping[tableMapping]
	for _, table := range tables {
		blocks, err := e.sampleTable(table, len(tables))
		if err != nil {
			e.addError(table, err)
		}
		for _, b := range blocks {
			result.sourceRowCount += b.rowCount
			result.isComplete = result.isComplete && b.isComplete
			for _, r := range b.rows {
				if r.fields != nil {
					result.tuples = append(result.tuples, tuple{fields: r.fields, weight: b.rowCount / float64(len(b.rows))})
				}
			}
		}
	}
	e.sampleByMapping[tableMapping] = result
	return result
}

// block is the first rows of a range of a table, which stand for all its rowCount rows.
type block struct {
	// The range has the positions from start, and below end.
	start, end float64
	rows       []row
	rowCount   float64
	isComplete bool
}

// sampleTable returns blocks that cover table, which is one of tableCount tables of its mapping.
func (e *Estimator) sampleTable(table *mapping.BoundTable, tableCount int) ([]block, error) {
	order := table.ScanOrder
	isBisectable := order.Method == mapping.ScanByIndex && !order.Parts[0].IsDescending && table.Version.Table.Columns[order.Parts[0].Column].IsInteger()
	rowLimit := limitRowCount(table, minSampleRows/tableCount, maxSampleBytes/tableCount)
	if isBisectable {
		// This read is only for a table that it covers.
		rowLimit = max(rowLimit/8, 1)
	}
	rows, err := e.readFirstRows(table, order, rowLimit)
	if err != nil || len(rows) < rowLimit {
		return []block{{rows: rows, rowCount: float64(len(rows)), isComplete: true}}, err
	}
	statisticsRowCount := max(correctRowCount(&table.Version.Table, rows), float64(rowLimit))
	blocks := []block{{rows: rows, rowCount: statisticsRowCount}}
	if isBisectable {
		blocks, err = e.bisectTable(table, tableCount, rows[0].position)
		if err != nil {
			return nil, err
		}
		reconcileRowCounts(blocks, statisticsRowCount)
	}
	if table.Bounds == nil || isBisectable && summarizeBlocks(blocks).relativeError <= 2*targetError {
		return blocks, nil
	}
	return e.sampleTimeWindow(table, blocks)
}

// correctRowCount returns the row count in the statistics of table, of which rows is a sample. InnoDB
// counts one row too few on each page, which matters if rows are long.
func correctRowCount(table *schema.Table, rows []row) float64 {
	// usedPageBytes is typical of a page of 16 KiB. The long values of a row over maxInlineBytes are on other pages.
	const usedPageBytes = 11_500
	const maxInlineBytes = 8_000
	var acceptedCount, inlineBytes float64
	for _, r := range rows {
		acceptedCount += r.weight
		if r.byteCount < maxInlineBytes {
			inlineBytes += float64(r.byteCount)
		}
	}
	if !strings.EqualFold(table.Engine, "InnoDB") || acceptedCount == 0 {
		return float64(table.RowCount)
	}
	pagesPerRow := min(0.5, inlineBytes/acceptedCount/usedPageBytes)
	return float64(table.RowCount) / (1 - pagesPerRow)
}

// sampleTimeWindow samples a window through an index on its column. Without one, it returns blocks.
func (e *Estimator) sampleTimeWindow(table *mapping.BoundTable, blocks []block) ([]block, error) {
	index, err := e.conn.FindTimeIndex(table)
	if err != nil || index == nil {
		return blocks, err
	}
	order := mapping.ScanOrder{Method: mapping.ScanByColumnRange, IndexName: index.Name, Condition: table.Bounds[index.WindowIndex].FormatCondition()}
	rowLimit := limitRowCount(table, minSampleRows, maxSampleBytes)
	rows, err := e.readFirstRows(table, order, rowLimit)
	window := block{rows: rows, rowCount: float64(len(rows)), isComplete: len(rows) < rowLimit}
	if !window.isComplete {
		window.rowCount = max(window.rowCount, float64(index.RowCount))
	}
	expired := block{rowCount: max(0, summarizeBlocks(blocks).rowCount-window.rowCount), isComplete: true}
	return []block{window, expired}, err
}

// bisectTable samples a table whose scan order starts with an integer, at evenly spaced positions. It
// halves the widest range that is not complete, so it spends few reads on a gap between keys.
func (e *Estimator) bisectTable(table *mapping.BoundTable, tableCount int, firstPosition float64) ([]block, error) {
	column := value.QuoteName(table.Version.Table.Columns[table.ScanOrder.Parts[0].Column].Name)
	cells, err := e.conn.QueryRow(fmt.Sprintf("SELECT COALESCE(MAX(%s), 0) FROM %s", column, schema.QuoteName(table.Version.Table.Name)))
	if err != nil {
		return nil, err
	}
	lastPosition, err := strconv.ParseFloat(cells[0], 64)
	if err != nil {
		return nil, err
	}
	const minBlockCount = minSampleRows / blockRows
	rowLimit := limitRowCount(table, blockRows, maxSampleBytes/minBlockCount)
	readBlock := func(start, end float64) (block, error) {
		order := table.ScanOrder
		order.Condition = fmt.Sprintf("%[1]s >= %.0[2]f AND %[1]s < %.0[3]f", column, start, end)
		rows, err := e.readFirstRows(table, order, rowLimit)
		return newBlock(start, end, rows, len(rows) < rowLimit), err
	}

	whole, err := readBlock(firstPosition, max(lastPosition+1, math.Nextafter(lastPosition, math.Inf(1))))
	blocks := []block{whole}
	for err == nil && !isSampleSufficient(blocks, tableCount) {
		widest := &blocks[0]
		for i := range blocks {
			if blocks[i].getOpenWidth() > widest.getOpenWidth() {
				widest = &blocks[i]
			}
		}
		middle := math.Floor((widest.start + widest.end) / 2)
		if widest.isComplete || middle <= widest.start || middle >= widest.end {
			break
		}
		var upper block
		upper, err = readBlock(middle, widest.end)
		lowerCount, _ := slices.BinarySearchFunc(widest.rows, middle, func(r row, position float64) int { return cmp.Compare(r.position, position) })
		*widest = newBlock(widest.start, middle, widest.rows[:lowerCount], lowerCount < len(widest.rows))
		blocks = append(blocks, upper)
	}
	return blocks, err
}

// newBlock extrapolates the density of the keys of rows to the whole range, unless isComplete.
func newBlock(start, end float64, rows []row, isComplete bool) block {
	b := block{start: start, end: end, rows: rows, rowCount: float64(len(rows)), isComplete: isComplete}
	if isComplete {
		return b
	}
	// More rows may have the last position.
	lastPosition := rows[len(rows)-1].position
	earlierCount := slices.IndexFunc(rows, func(r row) bool { return r.position == lastPosition })
	density := float64(len(rows)) / (lastPosition - start + 1)
	if earlierCount > 0 {
		density = float64(earlierCount) / (lastPosition - start)
	}
	b.rowCount = max(b.rowCount, density*(end-start))
	return b
}

// getOpenWidth returns the width of the range, or 0 if all its rows are known.
func (b *block) getOpenWidth() float64 {
	if b.isComplete {
		return 0
	}
	return b.end - b.start
}

// reconcileRowCounts scales the counts of blocks to the source's statistics if key density is no guide:
// if the keys come in bursts, or a block has only one position.
func reconcileRowCounts(blocks []block, statisticsRowCount float64) {
	var exactCount, estimatedCount, singlePositionCount float64
	for _, b := range blocks {
		if b.isComplete {
			exactCount += b.rowCount
			continue
		}
		estimatedCount += b.rowCount
		if b.rows[0].position == b.rows[len(b.rows)-1].position {
			singlePositionCount += b.rowCount
		}
	}
	isPlausible := exactCount+estimatedCount < maxStatisticsError*statisticsRowCount && singlePositionCount < estimatedCount/10
	// Statistics that count fewer rows than were read are outdated.
	if isPlausible || statisticsRowCount <= float64(summarizeBlocks(blocks).readRowCount) {
		return
	}
	for i := range blocks {
		if !blocks[i].isComplete {
			blocks[i].rowCount *= (statisticsRowCount - exactCount) / estimatedCount
		}
	}
}

type blockSummary struct {
	rowCount                    float64
	readRowCount, readByteCount int
	// relativeError is the standard error of the size of the accepted rows, over that size. Consecutive
	// rows are correlated, so each block counts as one observation.
	relativeError float64
}

func summarizeBlocks(blocks []block) (summary blockSummary) {
	var openCount, sum, sumOfSquares, exactBytes float64
	for _, b := range blocks {
		byteCount := 0
		for _, r := range b.rows {
			byteCount += r.byteCount
		}
		summary.rowCount += b.rowCount
		summary.readRowCount += len(b.rows)
		summary.readByteCount += byteCount
		if b.isComplete {
			exactBytes += float64(byteCount)
			continue
		}
		estimate := float64(byteCount) * b.rowCount / float64(len(b.rows))
		openCount++
		sum += estimate
		sumOfSquares += estimate * estimate
	}
	summary.relativeError = math.Inf(1)
	if sum+exactBytes > 0 {
		summary.relativeError = math.Sqrt(max(0, sumOfSquares-sum*sum/max(openCount, 1))) / (sum + exactBytes)
	}
	return summary
}

func isSampleSufficient(blocks []block, tableCount int) bool {
	summary := summarizeBlocks(blocks)
	isAtLimit := summary.readRowCount*tableCount >= maxSampleRows || summary.readByteCount*tableCount >= maxSampleBytes || len(blocks)*tableCount >= maxBlockCount
	return isAtLimit || summary.readRowCount*tableCount >= minSampleRows && summary.relativeError <= targetError
}
