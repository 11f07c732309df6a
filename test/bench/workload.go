package main

import "time"

// workload defines the source's data, the writes to it, and the measurements. Sizes are those at
// scale 1.
type workload struct {
	name, description string
	server            serverKind
	delay             time.Duration // added to each round trip to the source
	data              dataset
	rowCount          int // in each table

	snapshot *snapshot // nil if the first load is not reported
	backlog  *backlog
	latency  *latency
	copies   *copies // nil for a single target
	// measureQuery, if set, runs once the spaces are loaded.
	measureQuery func(*benchmarkRun) error
	// measuresReader adds one run of each phase with a concurrent reader. The timed runs have no
	// reader, because it would compete for CPU.
	measuresReader bool
}

// dataset is the source's tables and the spaces that they are mapped to.
type dataset struct {
	schema []string
	tables []table
	// finalStatements follow the insertion of the rows.
	finalStatements []string
	config          string // the daemon's configuration, without addresses
	spaces          []space
	// rawQueries are the queries of the raw read, if they differ from the spaces' SELECTs.
	rawQueries []string
}

// space is a space and the SELECT that it must equal.
type space struct{ name, query string }

// snapshot configures the measurement of a load into empty spaces.
type snapshot struct {
	goals             []goal
	rescanGoals       []goal      // if set, verify and resync are timed too, with these goals
	measuresFootprint bool        // report the bytes that a tuple takes
	delayGoals        []delayGoal // the load is repeated with each delay
	finalLua          string      // runs in Tarantool after the load, within the measured time
}

// backlog is a number of steps, written while the daemon is down.
type backlog struct {
	// step is the body of a stored procedure's loop. `step` counts from 0, `size`
	// is the tables' size, and `row_id` is a free variable. With no step, sysbench writes.
	step      string
	stepCount int
	// unitsPerStep is the size of a step in unit, the unit of the reported rate.
	unitsPerStep int
	unit         string
	// rowsPerUnit is the number of row changes in one unit; 1 if 0.
	rowsPerUnit int
	// isOrdered is set if a step depends on the previous ones, which requires a single writer.
	isOrdered bool
	// reachesAllTuples is set if the one step changes every tuple, which is the unit. The time ends when the spaces are ready.
	reachesAllTuples bool
	// measuresReplica also times MySQL's own replica on a part of the backlog.
	measuresReplica bool
	goals           []goal
}

// latency configures the measurement of the delay from commit to visibility, and of the idle CPU
// use.
type latency struct {
	table                 table
	writeCount, perSecond int
	// maxRatio is the goal: the maximum ratio of the median to that of a minimal reader.
	maxRatio float64
}

// goal is the minimum ratio of a rate to a reference rate: rawRead, replica, or the name of an
// earlier result.
type goal struct {
	minRatio  float64
	reference string
}

const (
	rawRead = "raw read"
	replica = "replica"
	// perSecond is a rate of 1.
	perSecond = "a second"
)

// The goals that apply to every workload.
const (
	maxMemory              = 64 << 20
	minShareUnderThreshold = 0.99 // of batches that are applied within batchThresholdSeconds
	batchThresholdSeconds  = "0.002"
	batchLimitSeconds      = "0.005"
	maxIdleCPU             = 0.01
)

// hotKeyCount is also the minimum size of a table, at any scale.
const hotKeyCount = 100

func (w workload) copyWithScale(scale float64) workload {
	scaleSize := func(size, minSize int) int { return max(int(float64(size)*scale), minSize) }
	w.rowCount = scaleSize(w.rowCount, hotKeyCount)
	if w.backlog != nil {
		w.backlog = new(*w.backlog)
		w.backlog.stepCount = scaleSize(w.backlog.stepCount, 1)
	}
	if w.latency != nil {
		w.latency = new(*w.latency)
		w.latency.writeCount = scaleSize(w.latency.writeCount, hotKeyCount)
	}
	return w
}
