package torture

import (
	"fmt"
	"strings"
)

// corruptedSpace has no entry in the history, because it differs from the source while it is ready.
const corruptedSpace = "corrupted"

// newCorruptionFeature makes changes that only continuous verification can find.
func newCorruptionFeature() feature {
	return feature{
		name: "corruption",
		setupStatements: []string{
			"CREATE TABLE app.corrupted (id INT PRIMARY KEY, amount INT)",
			"INSERT INTO app.corrupted VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 6), (7, 7), (8, 8)",
		},
		mappings: []string{"{database: app, table: corrupted, space: corrupted, columns: [id, amount]}"},
		scenario: (*runner).corruptTuples,
	}
}

// corruptTuples bypasses the binlog on both servers, and waits for the repairs under the workload.
func (r *runner) corruptTuples() {
	r.endTransactions()
	r.waitUntilReady()
	corrupt := func() {
		r.requireNoError(r.prepareDefaultSession().conn.Exec("SET sql_log_bin = 0", "UPDATE app.corrupted SET amount = -3 WHERE id = 3",
			"DELETE FROM app.corrupted WHERE id = 4", "INSERT INTO app.corrupted VALUES (9, 9)", "SET sql_log_bin = 1"))
		r.target.MustEval(r.t, "box.space.corrupted:update(5, {{'=', 2, -5}})")
	}
	if r.random.isOneIn(2) {
		r.runWithDaemonKilled(corrupt)
	} else {
		corrupt()
	}
	expected := r.querySortedColumn("SELECT CONCAT(id, ':', amount) FROM app.corrupted")
	isRepaired := r.waitForSample(waitTimeout, func(sample) bool {
		r.runAutocommitWrites()
		actual := r.target.MustEval(r.t, `local rows = {}
			for _, tuple in box.space.corrupted:pairs() do table.insert(rows, tuple[1] .. ':' .. tuple[2]) end
			return table.concat(rows, ' ')`)[0]
		return actual == strings.Join(expected, " ")
	})
	if !isRepaired {
		r.t.Fatalf("verification does not repair space %s", corruptedSpace)
	}
}

// checkRepairs fails if verification, which runs throughout each seed, has repaired a tuple that no step corrupted.
func (r *runner) checkRepairs() {
	for line := range strings.Lines(r.daemon.ReadLog() + r.standby.ReadLog()) {
		if strings.Contains(line, "verification repaired a tuple") && !strings.Contains(line, fmt.Sprintf(`"space": %q`, corruptedSpace)) {
			r.t.Fatalf("verification reports a false difference, or the stream has left a real one:\n%s", line)
		}
	}
}
