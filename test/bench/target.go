package main

import (
	_ "embed" // for the Lua side
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tarantool/go-tarantool/v3"

	"github.com/replicatord/replicatord/test/testbed"
)

//go:embed target.lua
var targetScript string

// runTimeout limits the duration of one run of the daemon.
const runTimeout = 5 * time.Minute

// targetMemory is a quota, allocated on demand.
const targetMemory = 4 << 30

// target is a Tarantool with its WAL on and target.lua loaded.
type target struct {
	*testbed.Tarantool
	conn    *tarantool.Connection
	probeID uint32
}

func startTarget() (*target, error) {
	server, err := testbed.StartTarantool(testbed.TarantoolOptions{Memory: targetMemory, Init: targetScript})
	if err != nil {
		return nil, err
	}
	t := &target{Tarantool: server}
	return t, t.connect()
}

func (t *target) connect() (err error) {
	t.conn, err = t.Connect("admin", testbed.Password)
	if err != nil {
		return err
	}
	var probe struct{ ID uint32 }
	err = t.callFunction(&probe, "describe_space", "probe")
	t.probeID = probe.ID
	return err
}

func (t *target) disconnect() {
	if t.conn != nil {
		_ = t.conn.Close() // The server may have exited already.
	}
}

func (t *target) close() error {
	t.disconnect()
	return t.Close()
}

// restoreCheckpoint restarts from the last checkpoint. The daemon keeps all its state in
// Tarantool, so it then has the same backlog to apply again.
func (t *target) restoreCheckpoint() error { return t.restartWithoutFiles("*.xlog") }

// restartEmpty restarts the server with no data.
func (t *target) restartEmpty() error { return t.restartWithoutFiles("*.*") }

func (t *target) restartWithoutFiles(pattern string) error {
	t.disconnect()
	t.Kill()
	files, err := filepath.Glob(filepath.Join(t.GetDataDirectory(), pattern))
	for _, file := range files {
		err = errors.Join(err, os.Remove(file))
	}
	err = errors.Join(err, t.Start())
	if err != nil {
		return err
	}
	return t.connect()
}

// callFunction calls a function of target.lua.
func (t *target) callFunction(result any, function string, args ...any) error {
	request := tarantool.NewCallRequest("bench." + function).Args(append([]any{}, args...))
	return t.conn.Do(request).GetTyped(&[]any{result})
}

// observation is the time at which a wait's condition became true, with the position for a wait on
// the position.
type observation struct {
	At     int64 // Unix nanoseconds; 0 if the condition is still false
	File   string
	Offset uint64
}

func (s observation) getSecondsSince(earlier time.Time) float64 {
	return time.Unix(0, s.At).Sub(earlier).Seconds()
}

// waitForObservation calls a wait function of target.lua until its condition is true or
// checkRunning fails.
func (t *target) waitForObservation(checkRunning func() error, function string, args ...any) (observed observation, err error) {
	for deadline := time.Now().Add(runTimeout); time.Now().Before(deadline); {
		err = errors.Join(t.callFunction(&observed, function, args...), checkRunning())
		if err != nil || observed.At != 0 {
			return observed, err
		}
	}
	return observed, fmt.Errorf("%s%v timed out after %s", function, args, runTimeout)
}

// measureReaderP99 selects a tuple every millisecond while action runs, and returns the
// 99th percentile of the round trips.
func (t *target) measureReaderP99(action func() error) (time.Duration, error) {
	actionResult := make(chan error, 1)
	go func() { actionResult <- action() }()
	ticker := time.NewTicker(time.Millisecond)
	defer ticker.Stop()
	var roundTrips []time.Duration
	for {
		startedAt := time.Now()
		if _, err := t.conn.Do(tarantool.NewSelectRequest(t.probeID).Index(0).Key([]uint{0})).Get(); err != nil {
			return 0, errors.Join(err, <-actionResult)
		}
		roundTrips = append(roundTrips, time.Since(startedAt))
		select {
		case err := <-actionResult:
			return computePercentile(roundTrips, 0.99), err
		case <-ticker.C:
		}
	}
}
