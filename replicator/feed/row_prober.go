package feed

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/rowcodec"
)

const (
	// maxTablesPerProbe bounds the tables that one statement opens.
	maxTablesPerProbe = 50
	// maxLockTimeouts is how many statements of a poll may wait for a table lock before the others are skipped.
	maxLockTimeouts = 3
	// filteredRowLimit is how many rows at each end of an index are searched for one that matches a filter.
	filteredRowLimit = 64
)

// rowProber looks up the sentinels and the candidates of one poll.
type rowProber struct {
	conn             *source.Conn
	lockTimeoutCount int
}

// tableProbe is the keys to look up in one table.
type tableProbe struct {
	*schematracker.PolledTable
	builder *rowcodec.SelectBuilder
	keys    []string
}

// rowStates is the result of a tableProbe, by key.
type rowStates = map[string]change.RowState

// probeRows fills in Candidates and Rows for the tables of poll that can be read.
func probeRows(conn *source.Conn, poll *schematracker.Poll) error {
	prober := rowProber{conn: conn}
	var probes []*tableProbe
	for _, polled := range poll.Tables {
		if entry := poll.Entries[polled.Bound.Version.Table.Name]; entry.IsComplete() {
			probes = append(probes, &tableProbe{PolledTable: polled, builder: rowcodec.NewSelectBuilder(polled.Bound, true)})
		}
	}
	probes, err := prober.selectKeys(probes)
	if err != nil {
		return err
	}
	committed, err := prober.runProbes(probes)
	if err != nil {
		return err
	}
	var changedProbes []*tableProbe
	for probe, states := range committed {
		if probe.isAsExpected(states) {
			probe.Rows = states
		} else {
			changedProbes = append(changedProbes, probe)
		}
	}
	return prober.confirmStates(changedProbes, committed)
}

// confirmStates keeps the states that READ UNCOMMITTED returns too. The others belong to a
// transaction in progress, which the stream may have passed already.
func (p *rowProber) confirmStates(probes []*tableProbe, committed map[*tableProbe]rowStates) error {
	if len(probes) == 0 {
		return nil
	}
	var uncommitted map[*tableProbe]rowStates
	err := p.conn.ReadUncommitted(func() (err error) {
		uncommitted, err = p.runProbes(probes)
		return err
	})
	for probe, states := range uncommitted {
		probe.Rows = rowStates{}
		for key, state := range states {
			if state == committed[probe][key] {
				probe.Rows[key] = state
			}
		}
	}
	return err
}

func (p *tableProbe) isAsExpected(states rowStates) bool {
	return len(p.keys) == len(p.Sentinels) &&
		!slices.ContainsFunc(p.Sentinels, func(sentinel change.Sentinel) bool { return states[sentinel.Key] != sentinel.RowState })
}

// selectKeys sets the keys of probes, and returns those whose tables can be read.
func (p *rowProber) selectKeys(probes []*tableProbe) (readable []*tableProbe, err error) {
	for batch := range slices.Chunk(probes, maxTablesPerProbe) {
		p.expectCandidateQueries(batch)
		for _, probe := range batch {
			if probe.NeedsCandidates {
				isRead, err := p.readCandidates(probe)
				if err != nil {
					return nil, err
				}
				if !isRead {
					continue
				}
			}
			probe.keys = probe.listKeys()
			readable = append(readable, probe)
		}
	}
	return readable, nil
}

// listKeys returns the candidates and the keys of the sentinels.
func (p *tableProbe) listKeys() []string {
	keys := slices.Clone(p.Candidates)
	for _, sentinel := range p.Sentinels {
		if !slices.Contains(keys, sentinel.Key) {
			keys = append(keys, sentinel.Key)
		}
	}
	return keys
}

// expectCandidateQueries lets the queries for the candidates of probes share one round trip.
func (p *rowProber) expectCandidateQueries(probes []*tableProbe) {
	var reads []source.TableRead
	for _, probe := range probes {
		for _, query := range probe.buildCandidateQueries() {
			reads = append(reads, source.TableRead{Table: probe.Bound, Statement: query})
		}
	}
	if len(reads) > 1 {
		p.conn.ExpectReads(reads[1:]...)
	}
}

func (p *tableProbe) buildCandidateQueries() []string {
	switch {
	case !p.NeedsCandidates:
		return nil
	case p.Bound.Filter != nil:
		return p.builder.BuildEndQueries(filteredRowLimit)
	}
	return p.builder.BuildEndQueries(1)
}

func (p *rowProber) readCandidates(probe *tableProbe) (isRead bool, err error) {
	var candidates []string
	for _, query := range probe.buildCandidateQueries() {
		candidateCount := len(candidates)
		isRead, err := p.runQuery(probe, query, func(cells [][]byte) {
			row := probe.builder.ConvertRow(cells)
			if row.Kind == change.Insert && len(candidates) == candidateCount {
				candidates = append(candidates, string(row.Key))
			}
		})
		if !isRead {
			return false, err
		}
	}
	probe.Candidates = slices.Compact(candidates)
	if candidates == nil {
		probe.Candidates = []string{change.AnyRow}
	}
	return true, nil
}

// runProbes returns the results of the probes whose tables can be read.
func (p *rowProber) runProbes(probes []*tableProbe) (map[*tableProbe]rowStates, error) {
	var batches [][]*tableProbe
	var batchable []*tableProbe
	for _, probe := range probes {
		if probe.Bound.Session == nil {
			batchable = append(batchable, probe)
		} else {
			batches = append(batches, []*tableProbe{probe})
		}
	}
	batches = slices.AppendSeq(batches, slices.Chunk(batchable, maxTablesPerProbe))
	results := map[*tableProbe]rowStates{}
	for ; len(batches) > 0; batches = batches[1:] {
		isRead, err := p.runBatch(batches[0], results)
		if err != nil {
			return nil, err
		}
		if !isRead && len(batches[0]) > 1 {
			batches = slices.AppendSeq(batches, slices.Chunk(batches[0], 1))
		}
	}
	return results, nil
}

// runBatch runs probes in one statement, and adds their results to results.
func (p *rowProber) runBatch(probes []*tableProbe, results map[*tableProbe]rowStates) (isRead bool, err error) {
	type lookup struct {
		probe *tableProbe
		key   string
	}
	var lookups []lookup
	var queries []string
	for _, probe := range probes {
		for _, key := range probe.keys {
			if query := probe.builder.BuildProbeQuery(len(lookups), key); query != "" {
				lookups = append(lookups, lookup{probe: probe, key: key})
				queries = append(queries, query)
			}
		}
	}
	states := make([]change.RowState, len(lookups))
	if queries != nil {
		isRead, err = p.runQuery(probes[0], strings.Join(queries, " UNION ALL "), func(cells [][]byte) {
			if index, err := strconv.Atoi(string(cells[0])); err == nil && index >= 0 && index < len(states) {
				states[index] = change.RowState{Exists: true, Digest: string(cells[1])}
			}
		})
		if !isRead {
			return false, err
		}
	}
	for _, probe := range probes {
		results[probe] = rowStates{}
	}
	for i, lookup := range lookups {
		results[lookup.probe][lookup.key] = states[i]
	}
	return true, nil
}

// runQuery runs query with the session settings of probe's table. It is not read, with no error, if
// a table is locked or differs from its version.
func (p *rowProber) runQuery(probe *tableProbe, query string, handleRow func(cells [][]byte)) (isRead bool, err error) {
	if p.lockTimeoutCount >= maxLockTimeouts {
		return false, nil
	}
	err = p.conn.StreamTable(probe.Bound, query, handleRow)
	if source.IsServerError(err, mysql.ER_LOCK_WAIT_TIMEOUT) {
		p.lockTimeoutCount++
	}
	if source.IsServerError(err) {
		return false, nil
	}
	return err == nil, err
}
