package main

import (
	"errors"
	"fmt"
	"log"

	"golang.org/x/sync/errgroup"

	"github.com/replicatord/replicatord/test/testbed"
)

// benchmarkRun is one workload on its servers.
type benchmarkRun struct {
	workload
	options
	report *report

	source  *testbed.MySQL
	replica *testbed.MySQL // nil unless the backlog has measuresReplica
	proxy   *testbed.Proxy // nil unless the workload has a delay
	// sourceEndpoint is where the daemon and the raw reader connect to the source.
	sourceEndpoint testbed.Endpoint
	// deployments has current and then, with -baseline, the baseline.
	deployments []*deployment
	current     *deployment
}

// runWorkload populates the source, loads the spaces, writes the backlog once, and times the
// daemon on it in each run.
func runWorkload(servers *serverPool, w workload, o options, results *report) (err error) {
	b := &benchmarkRun{workload: w, options: o, report: results}
	defer func() {
		for _, d := range b.deployments {
			if err != nil && d.daemon != nil && d.daemon.ReadLog() != "" {
				err = fmt.Errorf("%w\nthe end of the %s daemon's log:\n%s", err, d.name, d.daemon.ReadLogTail())
			}
		}
		err = errors.Join(err, b.close())
	}()
	if err := b.startServers(servers); err != nil {
		return err
	}
	if b.waitsForProfiler {
		return b.waitForProfiler()
	}
	results.addWorkload(w, b.source.Source)
	if w.copies != nil {
		return b.measureCopies()
	}
	if err := b.measureSnapshot(); err != nil {
		return err
	}
	if w.measureQuery != nil {
		return w.measureQuery(b)
	}
	if w.latency != nil {
		return b.measureLatency()
	}
	if w.backlog != nil {
		return b.measureBacklog()
	}
	return nil
}

func (b *benchmarkRun) startServers(servers *serverPool) (err error) {
	if b.backlog != nil && b.backlog.step == "" {
		if _, err := findSysbench(); err != nil {
			return err
		}
	}
	b.source, err = servers.getEmptySource(b.server)
	if err != nil {
		return err
	}
	b.logProgress("populating the source")
	var group errgroup.Group
	group.Go(func() error { return b.data.populateTables(b.source, b.rowCount) })
	if b.needsReplica() {
		group.Go(func() (err error) {
			b.replica, err = startReplica(b.workload)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	b.sourceEndpoint = b.source.Endpoint
	if b.needsProxy() {
		b.proxy, err = testbed.StartProxy(b.source.GetAddress())
		if err != nil {
			return err
		}
		b.proxy.SetDelay(b.delay / 2)
		b.sourceEndpoint = b.proxy.Endpoint
	}
	b.current, err = b.startDeployment("current")
	if err != nil {
		return err
	}
	if b.baselinePath != "" {
		baseline, err := b.startDeployment("baseline")
		if err != nil {
			return err
		}
		baseline.daemon.BinaryPath = b.baselinePath
	}
	return waitUntilIdle(b.source)
}

func (b *benchmarkRun) needsReplica() bool {
	return !b.waitsForProfiler && b.source.Source.Name == "8.4" && b.backlog != nil && b.backlog.measuresReplica
}

func (b *benchmarkRun) close() (err error) {
	for _, d := range b.deployments {
		err = errors.Join(err, d.close())
	}
	if b.proxy != nil {
		err = errors.Join(err, b.proxy.Close())
	}
	if b.replica != nil {
		err = errors.Join(err, b.replica.Close())
	}
	return err
}

func (b *benchmarkRun) logProgress(format string, args ...any) {
	log.Printf(b.name+": "+format, args...)
}
