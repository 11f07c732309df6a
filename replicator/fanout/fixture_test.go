package fanout

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/feed"
	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/test/schematest"
)

// sessionOptions is the stored state of a target that maps the tables t* (id, a), and has the table t.
type sessionOptions struct {
	offset  uint64
	tableID uint32
	// edit, if set, changes the stored table and the description of the feed.
	edit         func(*change.TableState, *Feed)
	recheckCause string
}

// session is a subscriber with the feed that was built for it.
type session struct {
	*Subscriber
	t          *testing.T
	ownGroup   *Group
	feed       *feed.Feed
	tracker    *schematracker.Tracker
	space      *mapping.Space
	endSession context.CancelCauseFunc
	// loggedCount counts the commits that were passed to feed, and recheckCount its recheck requests.
	loggedCount  atomic.Uint64
	recheckCount int
}

func startSession(t *testing.T, hub *Hub, options sessionOptions) *session {
	ctx, cancel := context.WithCancelCause(t.Context())
	s := &session{t: t, space: schematest.NewSpace(t, schematest.NewSpec("t*", "id", "a")), endSession: cancel}
	s.ownGroup, s.Subscriber = hub.NewGroup(ctx, SubscriberOptions{Queue: change.NewQueue(), CancelSession: cancel, Log: zap.NewNop()})
	description := Feed{Spaces: []*mapping.Space{s.space}, CountLogged: s.loggedCount.Load, RequestRecheck: func(*mapping.Space, string) { s.recheckCount++ }}
	description.Start.Offset = options.offset
	version := schematest.NewVersion("t", "id", "a")
	stored := change.TableState{TableRef: change.TableRef{ID: options.tableID, Name: version.Table.Name}, Version: &version}
	// With fewer sentinels, the inserted rows would become some.
	stored.Identity.Sentinels = []change.Sentinel{{Key: "first", Exists: true}, {Key: "last", Exists: true}}
	if options.edit != nil {
		options.edit(&stored, &description)
	}
	bound := schematest.BindTable(t, s.space.Mappings[0], stored.ID, version)
	stored.Version = &bound.Version
	s.tracker = schematracker.New(schematracker.Options{Config: new(config.Config), Names: source.Server{}, Metadata: schematest.Metadata}, description.Spaces)
	s.tracker.RestoreTables(s.space, schematracker.StoredTables{Tables: []change.TableState{stored}, LastTableID: stored.ID},
		map[uint32]schematracker.BindResult{stored.ID: {Bound: bound}}, options.recheckCause)
	s.tracker.TakeEffects()
	s.feed = feed.New(feed.Options{Tracker: s.tracker, Position: description.Start.Position, Metadata: schematest.Metadata, Queue: s.ownGroup})
	description.Feed = s.feed
	s.ownGroup.Start(description)
	return s
}

// startPair returns two sessions at offset 0, whose targets have the ids 1 and 7 for the table.
func startPair(t *testing.T) (hub *Hub, first, second *session) {
	hub = NewHub(zap.NewNop())
	return hub, startSession(t, hub, sessionOptions{tableID: 1}), startSession(t, hub, sessionOptions{tableID: 7})
}

// startMergedPair is startPair, after the second session has moved to the feed of the first.
func startMergedPair(t *testing.T) (hub *Hub, first, second *session) {
	hub, first, second = startPair(t)
	require.True(t, hub.mergeGroups())
	second.takeSteps()
	return hub, first, second
}

// startMerge starts to move follower to the feed of leader, and returns the channel of its failure reason.
func startMerge(follower, leader *session) <-chan string {
	failureReason := make(chan string, 1)
	go func() { failureReason <- mergeGroup(follower.ownGroup, leader.ownGroup) }()
	synctest.Wait()
	return failureReason
}

func newInsert(table string, ids ...byte) binlog.Event {
	columns, _ := value.ParseColumnMetadata([]byte{mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_TINY}, nil)
	event := binlog.Event{Kind: binlog.Rows, Rows: rowcodec.Rows{Action: rowcodec.Inserted, After: []byte{0b11}}}
	event.Table = &binlog.Table{Name: ddl.Name{Database: schematest.Database, Table: table}, Columns: columns}
	for _, id := range ids {
		event.Rows.Images = append(event.Rows.Images, 0, id, 0)
	}
	return event
}

func newBoundary(kind binlog.Kind, offset uint64, xid string) binlog.Event {
	return binlog.Event{Kind: kind, Text: xid, End: change.Boundary{Position: change.Position{Offset: offset}, GTID: change.GTID{Kind: change.AnonymousGTID}}}
}

func newCommit(offset uint64) binlog.Event { return newBoundary(binlog.Commit, offset, "") }

func newStatement(sql string) binlog.Event {
	return binlog.Event{Kind: binlog.Statement, Text: sql, Query: &binlog.Query{Database: schematest.Database}}
}

// listTransactions returns the events from first to last. Transaction n inserts the id n into t, and ends at offset n.
func listTransactions(first, last byte) (events []binlog.Event) {
	for n := first; n <= last; n++ {
		events = append(events, newInsert("t", n), newCommit(uint64(n)))
	}
	return events
}

// handleBlock passes events to the session's own feed, and returns its error.
func (s *session) handleBlock(events ...binlog.Event) error {
	for _, event := range events {
		if event.Kind.IsBoundary() {
			s.loggedCount.Add(1)
		}
	}
	return s.feed.HandleEvents(s.ownGroup.GetContext(), events)
}

func (s *session) mustHandleBlock(events ...binlog.Event) {
	s.t.Helper()
	require.NoError(s.t, s.handleBlock(events...))
}

// largeTransactionCount transactions of pushLargeTransactions exceed a queue and a backlog together.
const largeTransactionCount = 60

// pushLargeTransactions passes transactions of about 0.5 MB that end at the offsets from firstOffset on.
func (s *session) pushLargeTransactions(firstOffset uint64) {
	for i := range uint64(largeTransactionCount) {
		assert.NoError(s.t, s.handleBlock(newInsert("t", make([]byte, 8000)...), newCommit(firstOffset+i)))
	}
}

// consumeSets releases each set after delay, until the queue closes. It returns the offset of the last one.
func (s *session) consumeSets(delay time.Duration) *atomic.Uint64 {
	var offset atomic.Uint64
	go func() {
		for {
			select {
			case set, isOpen := <-s.Queue.GetSets():
				if !isOpen {
					return
				}
				time.Sleep(delay)
				offset.Store(max(offset.Load(), set.Steps[len(set.Steps)-1].End.Offset))
				s.Queue.Release(set)
			case <-s.t.Context().Done():
				return
			}
		}
	}()
	return &offset
}

// takeSteps returns what the queue has received: "tableID:id" for a change, "@offset" for a commit,
// the type and table id for some effects, and "closed".
func (s *session) takeSteps() (words []string) {
	for {
		synctest.Wait()
		select {
		case set, isOpen := <-s.Queue.GetSets():
			if !isOpen {
				return append(words, "closed")
			}
			words = append(words, s.formatSet(set)...)
			s.Queue.Release(set)
		default:
			return words
		}
	}
}

func (s *session) formatSet(set *change.Set) (words []string) {
	remaining := set.Changes
	for _, step := range set.Steps {
		for _, effect := range step.Effects {
			words = append(words, s.formatEffect(effect)...)
		}
		for _, rowChange := range remaining[:step.ChangeCount] {
			require.Same(s.t, s.space.Mappings[0], rowChange.Table.Mapping)
			words = append(words, fmt.Sprintf("%d:%d", rowChange.Table.ID, rowChange.Key[1]))
		}
		remaining = remaining[step.ChangeCount:]
		if step.Kind == change.Transaction {
			words = append(words, fmt.Sprint("@", step.End.Offset))
		}
	}
	return words
}

func (s *session) formatEffect(effect change.Effect) []string {
	switch effect := effect.(type) {
	case change.IdentityUpdated:
		return []string{fmt.Sprint("identity ", effect.ID)}
	case change.TableUpdated:
		require.Same(s.t, s.space, effect.Space)
		require.Equal(s.t, effect.State.ID, effect.Bound.ID)
		return []string{fmt.Sprint("table ", effect.State.ID, " ", effect.State.Name.Table)}
	case change.TableRemoved:
		return []string{fmt.Sprint("removed ", effect.ID)}
	case change.RowsInvalidated:
		if effect.OrphanTables != nil {
			return []string{fmt.Sprint("orphans ", effect.OrphanTables[0].ID)}
		}
	case change.XAPrepared:
		return []string{fmt.Sprint("prepared ", len(effect.Keys[s.space]))}
	}
	return nil
}

// pollTable applies a poll that finds the table t with createTime. The feed must be idle.
func (s *session) pollTable(createTime int64) {
	time.Sleep(time.Second)
	poll := s.tracker.StartPoll(schematracker.AllTables)
	poll.Server = "server"
	poll.Entries = map[ddl.Name]schema.CatalogEntry{poll.Tables[0].Bound.Version.Table.Name: {
		Engine: "InnoDB", CreateTime: createTime, Columns: schema.ColumnList{Names: []string{"id", "a"}, Digest: "digest"},
	}}
	poll.Tables[0].Rows = map[string]change.RowState{}
	s.tracker.ApplyPoll(poll)
}
