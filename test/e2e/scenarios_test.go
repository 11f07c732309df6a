package e2e

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

// scenario is a list of statements that affect the table t, which starts with 200 rows.
type scenario struct {
	name              string
	sourceNames       []string // the sources that support the statements; all if empty
	runsOnEverySource bool     // run on each of them, because they differ
	setup             []string // runs before the daemon starts
	action            []string
	config            string // mappingT if empty
	query             string // selectT if empty
	expectsNoScan     bool
	runsWithKill      bool // also run with the daemon killed while the resync is pending
}

// runScenarios runs each scenario with the daemon streaming, with it stopped, and, if runsWithKill
// is set, with it killed.
func runScenarios(t *testing.T, scenarios []scenario) {
	t.Parallel()
	for _, current := range scenarios {
		for _, daemonMode := range []string{"live", "stopped", "killed"} {
			if daemonMode == "killed" && !current.runsWithKill {
				continue
			}
			t.Run(current.name+"/"+daemonMode, func(t *testing.T) {
				runOnSource := func(t *testing.T, source testbed.Source) {
					current.runOnFixture(newSharedFixture(t, source), daemonMode)
				}
				if current.runsOnEverySource && daemonMode == "live" {
					forEachSource(t, current.sourceNames, runOnSource)
				} else {
					runOnSource(t, pickSource(t, current.sourceNames...))
				}
			})
		}
	}
}

func (s scenario) runOnFixture(f *fixture, daemonMode string) {
	config := cmp.Or(s.config, mappingT)
	f.createTable("t", 200)
	f.execSQL(s.setup...)
	f.startAndSync(config)
	if daemonMode != "live" {
		f.stopDaemon()
	}
	if daemonMode == "killed" {
		f.startAndSync(buildThrottleConfig(10) + config)
	}

	f.execSQL("INSERT INTO t (id, a, b) VALUES (1001, 10, 'before')")
	f.execSQL(s.action...)
	f.execSQL("INSERT INTO t (id, a, b) VALUES (1002, 20, 'after')", "DELETE FROM t WHERE id = 199")

	if daemonMode == "killed" {
		f.waitForStream()
		f.daemon.Kill()
	}
	if daemonMode != "live" {
		f.startWithConfig(config)
	}
	f.requireEqual("t", cmp.Or(s.query, selectT))
	if s.expectsNoScan {
		f.assertScanCount("t", 1)
	}
	scans := f.getStatus().Spaces["t"].Scans
	f.execSQL("UPDATE t SET b = 'last' WHERE id = 1002")
	f.requireEqual("t", cmp.Or(s.query, selectT))
	assert.Equal(f.t, scans, f.getStatus().Spaces["t"].Scans, "a later write causes no scan")
}

func listStrings(statements ...string) []string { return statements }
