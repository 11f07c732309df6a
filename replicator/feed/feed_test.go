package feed

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/test/schematest"
)

// feedFixture is a feed for a table t (id, a). Its catalog answers when the test lets it.
type feedFixture struct {
	*Feed
	t        *testing.T
	queue    *change.Queue
	table    *mapping.BoundTable
	tableMap *binlog.Table
	// highWatermarks completes a catalog read, with that binlog offset.
	highWatermarks chan uint64
}

func newFeedFixture(t *testing.T, skipChangeCount int) *feedFixture {
	space := schematest.NewSpace(t, schematest.NewSpec("t", "id", "a"))
	f := &feedFixture{t: t, queue: change.NewQueue(), highWatermarks: make(chan uint64)}
	f.table = schematest.BindTable(t, space.Mappings[0], 1, schematest.NewVersion("t", "id", "a"))
	columns, err := value.ParseColumnMetadata([]byte{mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_TINY}, nil)
	require.NoError(t, err)
	f.tableMap = &binlog.Table{Name: f.table.Version.Table.Name, Columns: columns}

	tracker := schematracker.New(schematracker.Options{Config: new(config.Config), Names: source.Server{}, Metadata: schematest.Metadata}, []*mapping.Space{space})
	stored := change.TableState{TableRef: change.TableRef{ID: 1, Name: f.tableMap.Name}, Version: &f.table.Version}
	tracker.RestoreTables(space, schematracker.StoredTables{Tables: []change.TableState{stored}}, map[uint32]schematracker.BindResult{1: {Bound: f.table}}, "")
	tracker.TakeEffects()
	f.Feed = New(Options{Tracker: tracker, Metadata: schematest.Metadata, SkipChangeCount: skipChangeCount, Queue: f.queue})
	go func() { assert.ErrorIs(t, NewDiscoverer(f.Feed, f).Run(t.Context()), context.Canceled) }()
	synctest.Wait()
	return f
}

// ReadTables implements Catalog.
func (f *feedFixture) ReadTables(ctx context.Context, discoveries []*schematracker.Discovery) (change.Position, error) {
	select {
	case offset := <-f.highWatermarks:
		discoveries[0].Result.Tables = []*mapping.BoundTable{f.table}
		return change.Position{Offset: offset}, nil
	case <-ctx.Done():
		return change.Position{}, ctx.Err()
	}
}

func (f *feedFixture) newInsert(ids ...byte) binlog.Event {
	event := binlog.Event{Kind: binlog.Rows, Table: f.tableMap, Rows: rowcodec.Rows{Action: rowcodec.Inserted, After: []byte{0b11}}}
	for _, id := range ids {
		event.Rows.Images = append(event.Rows.Images, 0, id, 0)
	}
	return event
}

func newBoundary(kind binlog.Kind, offset uint64, xid string) binlog.Event {
	return binlog.Event{Kind: kind, Text: xid, End: change.Boundary{Position: change.Position{Offset: offset}}}
}

func newCommit(offset uint64) binlog.Event { return newBoundary(binlog.Commit, offset, "") }

func newStatement(sql string) binlog.Event {
	return binlog.Event{Kind: binlog.Statement, Text: sql, Query: &binlog.Query{Database: schematest.Database}}
}

// handleBlock passes events to the feed as one block, and returns the steps that were published since the last call.
func (f *feedFixture) handleBlock(events ...binlog.Event) []string {
	go func() { assert.NoError(f.t, f.HandleEvents(f.t.Context(), events)) }()
	var steps []string
	for {
		synctest.Wait()
		select {
		case set := <-f.queue.GetSets():
			steps = append(steps, formatSteps(set)...)
			f.queue.Release(set)
		default:
			return steps
		}
	}
}

// formatSteps spells a transaction as "@offset", followed by its keys and the types of its effects.
func formatSteps(set *change.Set) (steps []string) {
	remaining := set.Changes
	for _, step := range set.Steps {
		words := []string{map[change.StepKind]string{change.Transaction: fmt.Sprint("@", step.End.Offset), change.Notification: "notification"}[step.Kind]}
		if step.Kind == change.Fragment {
			words = []string{fmt.Sprint("fragment of ", step.ChangeCount)}
		} else {
			for _, rowChange := range remaining[:step.ChangeCount] {
				words = append(words, value.FormatValue(rowChange.Key))
			}
		}
		remaining = remaining[step.ChangeCount:]
		for _, effect := range step.Effects {
			words = append(words, strings.TrimPrefix(fmt.Sprintf("%T", effect), "change."))
		}
		steps = append(steps, strings.Join(words, " "))
	}
	return steps
}

func TestTransactionIsPublishedWholeWhenItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeedFixture(t, 0)
		require.Equal(t, []string{"@10 [1]"}, f.handleBlock(f.newInsert(1), newCommit(10), f.newInsert(2)))
		// The first set has been released, and its memory is used again.
		require.Empty(t, f.handleBlock(f.newInsert(3)))
		require.Equal(t, []string{"@20 [2] [3]", "@30 [4]"}, f.handleBlock(newCommit(20), f.newInsert(4), newCommit(30)))
	})
}

func TestRollbacksDropTheirChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeedFixture(t, 0)
		savepoint, rollback := binlog.Event{Kind: binlog.Savepoint, Text: "s"}, binlog.Event{Kind: binlog.RollbackTo, Text: "s"}
		require.Equal(t, []string{"@10"}, f.handleBlock(f.newInsert(1), newBoundary(binlog.Rollback, 10, ""), f.newInsert(2), savepoint, f.newInsert(3)))
		require.Equal(t, []string{"@20 [2] [4]"}, f.handleBlock(rollback, f.newInsert(4), newCommit(20)))
		require.Equal(t, []string{"@30 [5] FragmentsInvalidated RowsInvalidated"}, f.handleBlock(f.newInsert(5), rollback, newCommit(30)), "an unknown savepoint")
	})
}

func TestXAChangesArePublishedAtCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeedFixture(t, 0)
		require.Equal(t, []string{"@10 XAPrepared", "@20 XAPrepared", "@30 [3]"},
			f.handleBlock(f.newInsert(1), newBoundary(binlog.Prepare, 10, "a"), f.newInsert(2), newBoundary(binlog.Prepare, 20, "b"), f.newInsert(3), newCommit(30)))
		require.Equal(t, []string{"@40 XAFinished", "@50 [1] XAFinished"},
			f.handleBlock(newBoundary(binlog.RollbackXA, 40, "b"), newBoundary(binlog.CommitXA, 50, "a")))
	})
}

func TestLargeTransactionSkipsTheChangesThatWereApplied(t *testing.T) {
	for skipChangeCount, expected := range map[int][]string{
		0:   {"fragment of 100001", "fragment of 2", "@10"},
		500: {"fragment of 99501", "fragment of 2", "@10"},
		// The transaction is shorter than what was applied, so it is another one.
		200_000: {"fragment of 0", "fragment of 0", "@10 FragmentsInvalidated"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFeedFixture(t, skipChangeCount)
			largeInsert := f.newInsert(slices.Repeat([]byte{1}, maxAtomicChanges+1)...)
			require.Equal(t, expected, f.handleBlock(largeInsert, f.newInsert(2, 3), newCommit(10)))
		})
	}
}

func TestDiscoveryTakesEffectBetweenTransactionsAtItsHighWatermark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeedFixture(t, 0)
		f.handleBlock(newStatement("ALTER TABLE t DROP a, ADD a TINYINT"), newCommit(10))
		require.Empty(t, f.handleBlock(f.newInsert(1)))
		f.highWatermarks <- 30
		require.Equal(t, []string{"@20"}, f.handleBlock(f.newInsert(2), newCommit(20)), "the rows are skipped")
		require.Equal(t, []string{"@30", "notification TableUpdated TablesDiscovered DiscoveryUpdated", "@40 [4]"},
			f.handleBlock(f.newInsert(3), newCommit(30), f.newInsert(4), newCommit(40)))
	})
}

func TestDiscoveryOnAnIdleStreamIsPublishedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeedFixture(t, 0)
		f.handleBlock(newStatement("ALTER TABLE t DROP a, ADD a TINYINT"), newCommit(10))
		f.highWatermarks <- 10
		require.Equal(t, []string{"notification TableUpdated TablesDiscovered DiscoveryUpdated"}, formatSteps(<-f.queue.GetSets()))
	})
}

func TestFullQueueBlocksTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeedFixture(t, 0)
		const blockCount = 100
		handled := make(chan struct{}, blockCount)
		go func() {
			for offset := range uint64(blockCount) {
				assert.NoError(t, f.HandleEvents(t.Context(), []binlog.Event{newCommit(offset)}))
				handled <- struct{}{}
			}
		}()
		synctest.Wait()
		require.Less(t, len(handled), blockCount/2)
		for offset := range uint64(blockCount) {
			set := <-f.queue.GetSets()
			require.Equal(t, offset, set.Steps[0].End.Offset)
			f.queue.Release(set)
		}
	})
}
