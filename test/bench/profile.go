package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/replicatord/replicatord/test/testbed"
)

// waitForProfiler prepares the workload and waits, so that the user can run the daemon under a
// profiler. It returns only on an error.
func (b *benchmarkRun) waitForProfiler() error {
	requests := make(chan os.Signal, 1)
	signal.Notify(requests, syscall.SIGUSR1, syscall.SIGUSR2)
	if _, err := b.runPhaseOnce(b.newSnapshotPhase(), b.current); err != nil {
		return err
	}
	if b.backlog != nil {
		if _, err := b.writeBacklog(); err != nil {
			return err
		}
	} else if err := b.current.target.WriteSnapshot(); err != nil {
		return err
	}
	// Copy the checkpoint, because emptying the target deletes its data directory.
	checkpoint := b.current.target.Dir + "/checkpoint"
	if err := os.CopyFS(checkpoint, os.DirFS(b.current.target.GetDataDirectory())); err != nil {
		return err
	}
	binary, err := testbed.BuildBinary()
	if err != nil {
		return err
	}
	fmt.Printf(`%s is ready: the spaces are loaded, and any backlog is waiting.
  run the daemon:       %s -c %s
  its metrics:          http://%s/metrics
  the source:           %s (root, no password)
  Tarantool's console:  %s
With the daemon stopped:
  restore this state:   kill -USR1 %[7]d
  empty the target:     kill -USR2 %[7]d
  exit and clean up:    kill %[7]d
`, b.name, binary, b.current.daemon.GetConfigPath(), b.current.metrics.GetAddress(), b.source.GetSocketPath(), b.current.target.GetConsolePath(), os.Getpid())
	for {
		b.logProgress("Tarantool is up as process %d", b.current.target.GetPID())
		request := <-requests
		if err := b.current.target.DeleteData(); err != nil {
			return err
		}
		if request == syscall.SIGUSR1 {
			if err := os.CopyFS(b.current.target.GetDataDirectory(), os.DirFS(checkpoint)); err != nil {
				return err
			}
		}
		if err := b.current.target.Start(); err != nil {
			return err
		}
	}
}
