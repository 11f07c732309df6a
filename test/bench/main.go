// Bench times the real replicatord binary against two references: the raw read, which reads the
// same bytes from the source and discards them, and MySQL's own replica. It checks the data after
// every run.
//
//	go run ./test/bench [-group core|wide|scale|scans|verification|queries|copies|cluster|all] [-only regexp] [-runs 3] [-scale 1] [-markdown] [-hold]
//	go run ./test/bench -baseline BINARY [-max-runs 30]
//
// With -baseline, each phase also runs on that binary, interleaved with the current build on the
// same rows and the same binlog; see comparison.go.
//
// The workloads are defined in core.go, wide.go, scans.go, verification.go, queries.go, copies.go and cluster.go; benchmark_run.go runs one. Tables go to
// standard output and progress to standard error. A missed goal is only reported; wrong data or a
// failed run sets the exit code to 1.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/replicatord/replicatord/test/testbed"
)

const defaultMaxRunCount = 30

type options struct {
	group, only                  string
	baselinePath                 string
	runCount, maxRunCount        int
	scale                        float64
	isMarkdown, waitsForProfiler bool
}

// setBaselinePath stores an absolute path, because the daemon runs in another directory.
func (o *options) setBaselinePath(binary string) error {
	path, err := exec.LookPath(binary)
	if err != nil {
		return err
	}
	o.baselinePath, err = filepath.Abs(path)
	return err
}

func main() {
	var o options
	flag.StringVar(&o.group, "group", "", "the workloads to run: core, wide, scale, scans, verification, queries, copies, cluster or all (core, or all with -only)")
	flag.StringVar(&o.only, "only", "", "run only the workloads whose name matches this `regexp`")
	flag.IntVar(&o.runCount, "runs", 3, "report the median of this many runs")
	flag.Func("baseline", "also run each workload on this `binary`, and compare the two builds", o.setBaselinePath)
	flag.IntVar(&o.maxRunCount, "max-runs", defaultMaxRunCount, "with -baseline, add runs up to this count until a 5% difference is detectable")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the size of every table and backlog")
	flag.BoolVar(&o.isMarkdown, "markdown", false, "print the tables as Markdown")
	flag.BoolVar(&o.waitsForProfiler, "hold", false, "prepare one workload and wait, so that the daemon can be run under a profiler")
	flag.Parse()
	log.SetFlags(log.Ltime)
	if err := runInTempDirectory(func() error { return runBenchmarks(o) }); err != nil {
		log.Fatal(err)
	}
}

// runInTempDirectory runs action with TMPDIR set to a new directory, which is removed even on
// Ctrl-C. The servers are killed when this process exits.
func runInTempDirectory(action func() error) error {
	dir, err := os.MkdirTemp("", "bench-")
	if err != nil {
		return err
	}
	interrupts := make(chan os.Signal, 1)
	actionResult := make(chan error, 1)
	signal.Notify(interrupts, syscall.SIGINT, syscall.SIGTERM)
	err = os.Setenv("TMPDIR", dir)
	if err == nil {
		go func() { actionResult <- action() }()
		select {
		case err = <-actionResult:
		case <-interrupts:
			err = errors.New("interrupted")
		}
	}
	return errors.Join(err, os.RemoveAll(dir))
}

func runBenchmarks(o options) (failures error) {
	selected, err := selectWorkloads(o)
	if err != nil {
		return err
	}
	if _, err := testbed.BuildBinary(); err != nil {
		return err
	}
	var servers serverPool
	defer func() { failures = errors.Join(failures, servers.close()) }()
	results := &report{options: o}
	for _, w := range selected {
		startedAt := time.Now()
		err := runWorkload(&servers, w.copyWithScale(o.scale), o, results)
		var missing missingProgramError
		switch {
		case errors.As(err, &missing):
			results.addNote("%s was skipped: %s.", w.name, missing)
		case err != nil:
			log.Printf("%s: %v", w.name, err)
			results.addNote("%s FAILED.", w.name)
			failures = errors.Join(failures, fmt.Errorf("%s failed", w.name), servers.close())
		default:
			log.Printf("%s: done in %.0f s", w.name, time.Since(startedAt).Seconds())
		}
	}
	return errors.Join(failures, results.writeTables(os.Stdout))
}

func selectWorkloads(o options) ([]workload, error) {
	groups := map[string][]workload{"core": listCoreWorkloads(), "wide": listWideWorkloads(), "scale": listScaleWorkloads(), "queries": listQueryWorkloads(),
		"copies": listCopiesWorkloads(), "cluster": listClusterWorkloads(), "scans": listScanWorkloads(), "verification": listVerificationWorkloads()}
	groups["all"] = slices.Concat(groups["core"], groups["wide"], groups["scale"], groups["scans"], groups["verification"], groups["queries"], groups["copies"], groups["cluster"])
	groups[""] = groups["core"]
	if o.only != "" {
		groups[""] = groups["all"]
	}
	only, err := regexp.Compile(o.only)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	var names []string
	selected := slices.DeleteFunc(groups[o.group], func(w workload) bool {
		names = append(names, w.name)
		return !only.MatchString(w.name)
	})
	switch {
	case o.runCount < 1 || !(o.scale > 0):
		return nil, errors.New("-runs and -scale must be positive")
	case o.waitsForProfiler && o.baselinePath != "":
		return nil, errors.New("-hold runs no benchmark; remove -baseline or -hold")
	case names == nil:
		return nil, fmt.Errorf("there is no group %q; choose core, wide, scale, scans, verification, queries, copies, cluster or all", o.group)
	case len(selected) == 0:
		return nil, fmt.Errorf("-only %q matches none of %v", o.only, names)
	case o.waitsForProfiler && len(selected) > 1:
		return nil, fmt.Errorf("-hold needs one workload; give -only '^NAME$' with one of %v", names)
	}
	return selected, nil
}
