package fanout

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/schema/change"
)

func TestIdleFeedsAtOnePositionAreMerged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub, first, second := startPair(t)
		go hub.Run(t.Context())
		synctest.Wait()
		assert.Equal(t, 1, hub.GetFeedCount())
		require.Error(t, second.ownGroup.GetContext().Err())

		first.mustHandleBlock(listTransactions(1, 2)...)
		assert.Equal(t, []string{"1:1", "@1", "1:2", "@2"}, first.takeSteps())
		assert.Equal(t, []string{"identity 7", "7:1", "@1", "7:2", "@2"}, second.takeSteps())
	})
}

func TestFollowerSwitchesInsideABlockWhileTheLeaderContinues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := NewHub(zap.NewNop())
		leader := startSession(t, hub, sessionOptions{tableID: 1, offset: 1})
		follower := startSession(t, hub, sessionOptions{tableID: 7})
		leader.mustHandleBlock(listTransactions(2, 2)...)
		failureReason := startMerge(follower, leader)
		leader.mustHandleBlock(listTransactions(3, 4)...)
		assert.Equal(t, []string{"1:2", "@2", "1:3", "@3", "1:4", "@4"}, leader.takeSteps())

		require.ErrorIs(t, follower.handleBlock(listTransactions(1, 3)...), errNoSubscribers)
		assert.Empty(t, <-failureReason)
		leader.mustHandleBlock(listTransactions(5, 5)...)
		assert.Equal(t, []string{"7:1", "@1", "7:2", "@2", "identity 7", "7:3", "@3", "7:4", "@4", "7:5", "@5"}, follower.takeSteps())
		// A low watermark counts the transactions after it with these.
		assert.EqualValues(t, 5, follower.CountLogged())
		assert.EqualValues(t, 4, leader.CountLogged())
	})
}

func TestFeedThatIsAheadLeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := NewHub(zap.NewNop())
		older := startSession(t, hub, sessionOptions{tableID: 1})
		newer := startSession(t, hub, sessionOptions{tableID: 7, offset: 2})
		go hub.Run(t.Context())
		synctest.Wait()
		older.mustHandleBlock(listTransactions(1, 2)...)
		newer.mustHandleBlock(listTransactions(3, 3)...)
		assert.Equal(t, []string{"1:1", "@1", "1:2", "@2", "identity 1", "1:3", "@3"}, older.takeSteps())
	})
}

func TestNoMergeInsideATransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, leader, follower := startPair(t)
		leader.mustHandleBlock(newInsert("t", 1))
		assert.Equal(t, failureTimeout, <-startMerge(follower, leader))
		assert.Equal(t, failureTimeout, <-startMerge(leader, follower))

		failureReason := startMerge(follower, leader)
		leader.mustHandleBlock(newCommit(1), newInsert("t", 2))
		synctest.Wait()
		follower.mustHandleBlock(listTransactions(1, 1)...)
		assert.Empty(t, <-failureReason)
		leader.mustHandleBlock(newCommit(2))
		assert.Equal(t, []string{"7:1", "@1", "identity 7", "7:2", "@2"}, follower.takeSteps())
	})
}

func TestMergeIsAbandonedIfTheLeaderChanges(t *testing.T) {
	for name, changeLeader := range map[string]func(*session){
		"it moves too far ahead": func(leader *session) {
			leader.consumeSets(0)
			leader.pushLargeTransactions(2)
		},
		"its stream ends":      func(leader *session) { leader.feed.Close() },
		"its session ends":     func(leader *session) { leader.Close() },
		"it accepts a recheck": func(leader *session) { leader.RequestRecheck(leader.space, "cause") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, leader, follower := startPair(t)
				leader.mustHandleBlock(listTransactions(1, 1)...)
				failureReason := startMerge(follower, leader)
				changeLeader(leader)
				follower.mustHandleBlock(listTransactions(1, 2)...)
				assert.Equal(t, failureStateChanged, <-failureReason)
				assert.Equal(t, []string{"7:1", "@1", "7:2", "@2"}, follower.takeSteps())
			})
		})
	}
}

func TestNoMergeWithoutACommonPosition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, leader, follower := startPair(t)
		leader.mustHandleBlock(listTransactions(1, 1)...)
		assert.Equal(t, failureTimeout, <-startMerge(follower, leader))
		failureReason := startMerge(follower, leader)
		follower.mustHandleBlock(listTransactions(2, 2)...)
		assert.Contains(t, <-failureReason, "no common position")
	})
}

func TestFeedsThatDifferStaySeparate(t *testing.T) {
	for name, options := range map[string]sessionOptions{
		"settings":          {edit: func(_ *change.TableState, f *Feed) { f.Fingerprint = "other" }},
		"field type":        {edit: func(_ *change.TableState, f *Feed) { f.Spaces[0].Fields[1].DeclaredType = "string" }},
		"compiled filter":   {edit: func(_ *change.TableState, f *Feed) { f.Spaces[0].Mappings[0].Where = "a > 1" }},
		"binlog":            {edit: func(_ *change.TableState, f *Feed) { f.Start.LogIdentity.FileCreated = 1 }},
		"dump by GTID":      {edit: func(_ *change.TableState, f *Feed) { f.MergeableFrom.Offset = 5 }},
		"table version":     {edit: func(table *change.TableState, _ *Feed) { table.Version.Table.Engine = "MyISAM" }},
		"identity":          {edit: func(table *change.TableState, _ *Feed) { table.Identity.CreateTime = 1 }},
		"pending discovery": {recheckCause: "cause"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, order := range [][]sessionOptions{{{}, options}, {options, {}}} {
				synctest.Test(t, func(t *testing.T) {
					hub := NewHub(zap.NewNop())
					startSession(t, hub, order[0])
					startSession(t, hub, order[1])
					assert.False(t, hub.mergeGroups())
				})
			}
		})
	}
}

func TestRecheckThatIsNotYetAcceptedPreventsAMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, first, second := startPair(t)
		second.RequestRecheck(second.space, "cause")
		assert.Equal(t, 1, second.recheckCount)
		assert.Equal(t, failureStateChanged, <-startMerge(second, first))
		assert.Equal(t, failureStateChanged, <-startMerge(first, second))
	})
}

func TestRecheckDetachesFromASharedFeed(t *testing.T) {
	for requesterIndex := range 2 {
		synctest.Test(t, func(t *testing.T) {
			_, first, second := startMergedPair(t)
			sessions := []*session{first, second}
			requester := sessions[requesterIndex]
			requester.RequestRecheck(requester.space, "cause")
			first.mustHandleBlock(listTransactions(1, 1)...)
			assert.Equal(t, []string{"closed"}, requester.takeSteps())
			assert.Equal(t, ErrNeedsRecheck, requester.GetCloseCause())
			assert.Contains(t, sessions[1-requesterIndex].takeSteps(), "@1")
			assert.Zero(t, first.recheckCount+second.recheckCount)
		})
	}
}

func TestUnloggedChangeIsDetectedBeforeAttaching(t *testing.T) {
	const oldCreateTime, newCreateTime = 100, 200
	synctest.Test(t, func(t *testing.T) {
		_, leader, follower := startPair(t)
		follower.pollTable(oldCreateTime)
		leader.pollTable(newCreateTime)
		leader.pollTable(newCreateTime)
		assert.Contains(t, <-startMerge(follower, leader), "has another identity")
		follower.pollTable(newCreateTime)
		assert.Contains(t, <-startMerge(follower, leader), "is being checked")
		follower.pollTable(newCreateTime)
		assert.Contains(t, <-startMerge(follower, leader), "are being discovered")
	})
}

func TestConfirmedIdentitiesMayDiffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := NewHub(zap.NewNop())
		leader := startSession(t, hub, sessionOptions{offset: 1})
		follower := startSession(t, hub, sessionOptions{})
		leader.pollTable(100)
		follower.pollTable(100)
		// The inserted row becomes a sentinel of the follower.
		follower.mustHandleBlock(listTransactions(1, 1)...)
		assert.False(t, hub.mergeGroups(), "the leader's poll precedes the follower's baseline")
		leader.pollTable(100)
		assert.True(t, hub.mergeGroups())
	})
}

func TestPreparedTransactionSurvivesAMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := NewHub(zap.NewNop())
		early := startSession(t, hub, sessionOptions{tableID: 1})
		late := startSession(t, hub, sessionOptions{tableID: 7, offset: 1})
		early.mustHandleBlock(newInsert("t", 1), newBoundary(binlog.Prepare, 1, "x"))
		assert.Contains(t, <-startMerge(early, late), "prepared XA transaction")
		assert.Empty(t, <-startMerge(late, early))
		early.mustHandleBlock(newBoundary(binlog.CommitXA, 2, "x"), newInsert("t", 2), newBoundary(binlog.Prepare, 3, "y"))
		assert.Equal(t, []string{"identity 7", "7:1", "@2", "prepared 1", "@3"}, late.takeSteps())
	})
}

func TestTableIDsAreTranslatedAcrossTwoMerges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub, first, second := startMergedPair(t)
		first.mustHandleBlock(newStatement("CREATE TABLE old LIKE t"), newCommit(1))
		assert.Equal(t, []string{"table 8 old", "@1"}, second.takeSteps())
		third := startSession(t, hub, sessionOptions{tableID: 20, offset: 1})
		createShadow := []binlog.Event{newStatement("CREATE TABLE copy LIKE t"), newCommit(2)}
		third.mustHandleBlock(createShadow...)
		first.mustHandleBlock(createShadow...)
		assert.Empty(t, <-startMerge(first, third))
		assert.Equal(t, []string{"table 9 copy", "@2", "removed 8", "removed 9", "identity 7", "table 10 copy"}, second.takeSteps())

		first.takeSteps()
		third.mustHandleBlock(newStatement("RENAME TABLE copy TO t2"), newCommit(3), newStatement("CREATE TABLE t3 LIKE t"), newCommit(4),
			newInsert("t", 1), newInsert("t2", 2), newInsert("t3", 3), newCommit(5), newStatement("DROP TABLE t"), newCommit(6))
		assert.Equal(t, []string{"table 4 t2", "@3", "table 5 t3", "@4", "1:1", "4:2", "5:3", "@5", "removed 1", "orphans 1", "@6"}, first.takeSteps())
		assert.Equal(t, []string{"table 10 t2", "@3", "table 11 t3", "@4", "7:1", "10:2", "11:3", "@5", "removed 7", "orphans 7", "@6"}, second.takeSteps())
	})
}

func TestFeedOutlivesTheSessionThatBuiltIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub, first, second := startMergedPair(t)
		first.endSession(errors.New("failure"))
		synctest.Wait()
		first.mustHandleBlock(listTransactions(1, 1)...)
		streamError := errors.New("connection lost")
		first.feed.Close()
		first.ownGroup.End(streamError)
		assert.Equal(t, []string{"7:1", "@1", "closed"}, second.takeSteps())
		assert.Equal(t, streamError, second.GetCloseCause())
		second.Close()
		require.Error(t, first.ownGroup.GetContext().Err())
		assert.Zero(t, hub.GetFeedCount())
	})
}
