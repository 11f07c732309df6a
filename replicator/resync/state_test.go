package resync

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/rowcodec"
)

var midpoint = rowcodec.Cursor{[]byte("500")}

func newOrphanScope(tableID uint32) OrphanScope {
	return OrphanScope{Tables: []change.TableRef{{ID: tableID}}}
}

func TestInvalidationKeepsTheCursor(t *testing.T) {
	for name, test := range map[string]struct {
		isJoined       bool
		invalidate     func(*State)
		expectedCursor rowcodec.Cursor
		expectedTables []uint32
		expectsNext    bool
	}{
		"another table is truncated": {
			invalidate:     func(s *State) { s.Enqueue(Job{Orphans: newOrphanScope(2)}) },
			expectedCursor: midpoint, expectedTables: []uint32{1, 2}, expectsNext: true,
		},
		"the table itself is altered": {
			invalidate:     func(s *State) { s.Enqueue(Job{Orphans: newOrphanScope(1), TableIDs: []uint32{1}}) },
			expectedCursor: midpoint, expectedTables: []uint32{1, 2}, expectsNext: true,
		},
		"another table is dropped": {
			invalidate:     func(s *State) { s.RemoveTable(2, true) },
			expectedCursor: midpoint, expectedTables: []uint32{1},
		},
		"a table is discovered": {
			invalidate:     func(s *State) { s.AddTables([]uint32{2, 3}) },
			expectedCursor: midpoint, expectedTables: []uint32{1, 2, 3},
		},
		"a joined table is recreated": {
			isJoined: true,
			invalidate: func(s *State) {
				s.RemoveTable(2, false)
				s.AddTables([]uint32{3})
			},
			expectedCursor: midpoint, expectedTables: []uint32{1}, expectsNext: true,
		},
		"the table itself is dropped": {
			invalidate:     func(s *State) { s.RemoveTable(1, true) },
			expectedTables: []uint32{2},
		},
	} {
		t.Run(name, func(t *testing.T) {
			state := State{Current: &Job{Phase: CopyRows, TableIDs: []uint32{1, 2}, Cursor: midpoint, IsJoined: test.isJoined}}
			test.invalidate(&state)
			require.Equal(t, test.expectedCursor, state.Current.Cursor)
			require.Equal(t, test.expectedTables, state.Current.TableIDs)
			require.Equal(t, test.expectsNext, state.Next != nil)
		})
	}
}

func TestJobVisitsOnlyThePhasesThatHaveWork(t *testing.T) {
	guarded := NewFullScan("", []uint32{1})
	guarded.Guard = CountFirst
	for _, test := range []struct {
		job      Job
		expected []Phase
	}{
		{Job{TableIDs: []uint32{1}}, []Phase{CopyRows}},
		{Job{Orphans: newOrphanScope(1)}, []Phase{DeleteOrphans, CopyRows}},
		{guarded, []Phase{CountOrphans, DeleteOrphans, CopyRows}},
	} {
		var phases []Phase
		for test.job.Phase != CopyRows {
			test.job.AdvancePhase()
			phases = append(phases, test.job.Phase)
		}
		require.Equal(t, test.expected, phases)
	}
}

func TestGuardResult(t *testing.T) {
	for name, test := range map[string]struct {
		guard         Guard
		orphanCount   uint64
		orphans       OrphanKeys
		expectedPhase Phase
		expectedKeys  []string
	}{
		"few orphans are re-read":      {CountFirst, 1, OrphanKeys{keys: []string{"k"}, isComplete: true}, CopyRows, []string{"k"}},
		"a tenth may be deleted":       {CountFirst, 100, OrphanKeys{}, DeleteOrphans, nil},
		"suspended writes need a scan": {CountAndSuspendWrites, 0, NewOrphanKeys(), DeleteOrphans, nil},
		"over a tenth stops the job":   {CountFirst, 101, OrphanKeys{}, CountOrphans, nil},
	} {
		t.Run(name, func(t *testing.T) {
			job := NewFullScan("cause", []uint32{1})
			job.Guard = test.guard
			job.Phase = DeleteOrphans
			job.TupleCount = 1000
			job.OrphanCount = test.orphanCount
			state := State{Current: &job}
			require.Equal(t, test.expectedKeys, state.ApplyGuardResult(test.orphans, []uint32{1}, "force"))
			require.Equal(t, test.expectedPhase, job.Phase)
			require.Equal(t, test.expectedPhase == CountOrphans, state.GuardError != "")
		})
	}
}

func TestResumeSchedulesTheScanThatTheChangeNeeds(t *testing.T) {
	for name, test := range map[string]struct {
		resume        Resume
		expectedGuard Guard
		isLoading     bool
	}{
		"an empty space":          {Resume{IsEmpty: true}, NoGuard, true},
		"an unknown filled space": {Resume{}, CountAndSuspendWrites, true},
		"the C++ daemon's space":  {Resume{IsExternalPosition: true}, CountFirst, false},
		"a lost position":         {Resume{HasState: true, PositionLostReason: "purged"}, CountAndSuspendWrites, false},
		"a changed filter":        {Resume{HasState: true, HasFilterChanged: true}, CountFirst, false},
		"an added column":         {Resume{HasState: true, HasMappingChanged: true}, NoGuard, false},
		"another root table":      {Resume{HasState: true, HasMappingChanged: true, HasRootTableChanged: true}, CountAndSuspendWrites, false},
		"a removed call":          {Resume{HasState: true, HasCallBeenRemoved: true}, NoGuard, true},
	} {
		t.Run(name, func(t *testing.T) {
			var state State
			require.True(t, state.Resume(test.resume))
			require.Equal(t, test.expectedGuard, state.Current.Guard)
			require.Equal(t, test.isLoading, state.IsLoading)
		})
	}
	var state State
	require.False(t, state.Resume(Resume{HasState: true}))
	require.Nil(t, state.Current)
}

func TestKeyInvalidatedAgainIsNotCleared(t *testing.T) {
	var pending PendingKeys
	pending.Add("a")
	pending.Add("b")
	keys := pending.Assign(1, 10)
	require.Len(t, keys, 2)
	require.Empty(t, pending.Assign(2, 10))
	pending.Add("b")
	require.True(t, pending.Clear(1, []byte("a")))
	require.False(t, pending.Clear(1, []byte("b")))
	pending.Release(1, keys)
	require.Equal(t, [][]byte{[]byte("b")}, pending.Assign(3, 10))
}

// scanModel performs a State's jobs, and records what has been invalidated and not read since.
type scanModel struct {
	State
	// unread holds the halves of tables, as in "3a" and "3b", and their orphans, as in "3o".
	unread  map[string]bool
	history []string
}

func (m *scanModel) recordInvalidation(operation string, job Job) Job {
	m.history = append(m.history, fmt.Sprint(operation, job.TableIDs, job.Orphans))
	for _, id := range job.TableIDs {
		m.unread[fmt.Sprint(id, "a")] = true
		m.unread[fmt.Sprint(id, "b")] = true
	}
	for _, table := range job.Orphans.Tables {
		m.unread[fmt.Sprint(table.ID, "o")] = true
	}
	return job
}

func (m *scanModel) markRead(tableID uint32, suffix string) {
	m.history = append(m.history, fmt.Sprint("read", tableID, suffix))
	delete(m.unread, fmt.Sprint(tableID, suffix))
}

func (m *scanModel) runStep() {
	switch job := m.Current; {
	case job.IsDone():
		m.Finish()
	case job.Phase == Pending:
		m.Start(0)
	case job.Phase == CountOrphans:
		job.AdvancePhase()
		m.ApplyGuardResult(OrphanKeys{}, job.TableIDs, "")
	case job.Phase == DeleteOrphans:
		for _, table := range job.Orphans.Tables {
			m.markRead(table.ID, "o")
		}
		job.AdvancePhase()
	case job.Cursor == nil:
		m.markRead(job.TableIDs[0], "a")
		job.AdvanceCursor(midpoint)
	default:
		m.markRead(job.TableIDs[0], "b")
		job.AdvanceCursor(nil)
	}
}

func TestPendingScansAreKept(t *testing.T) {
	for seed := range uint64(3000) {
		random, model := rand.New(rand.NewPCG(seed, 0)), scanModel{unread: map[string]bool{}}
		for range 2 + seed%12 {
			var job Job
			for _, id := range random.Perm(3)[:random.IntN(3)] {
				job.TableIDs = append(job.TableIDs, uint32(id))
			}
			if random.IntN(3) == 0 {
				job.Orphans = newOrphanScope(random.Uint32N(3))
				job.Guard = Guard(random.IntN(2))
			}
			switch choice := random.IntN(8); {
			case choice == 0:
				model.Restart(model.recordInvalidation("restart", job))
			case choice == 1:
				id := random.Uint32N(3)
				model.markRead(id, "a")
				model.markRead(id, "b")
				model.RemoveTable(id, true)
			case choice < 4 || model.Current == nil:
				model.Enqueue(model.recordInvalidation("enqueue", job))
			default:
				model.runStep()
			}
		}
		for model.Current != nil {
			model.runStep()
		}
		require.Empty(t, slices.Sorted(maps.Keys(model.unread)), "seed %d: %q", seed, model.history)
	}
}
