package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func buildHostsConfig(members ...*testbed.Tarantool) string {
	var addresses []string
	for _, member := range members {
		addresses = append(addresses, fmt.Sprintf("%q", member.GetAddress()))
	}
	return "tarantool: {host: [" + strings.Join(addresses, ", ") + "]}"
}

// waitForReplica waits until replica has applied all that leader has written.
func (f *fixture) waitForReplica(leader, replica *testbed.Tarantool) {
	f.t.Helper()
	position := leader.MustEval(f.t, "return box.info.id, box.info.lsn")
	f.waitUntil("the replica to catch up", func() bool {
		return replica.MustEval(f.t, "local id, lsn = ... return (box.info.vclock[id] or 0) >= lsn", position...)[0] == true
	})
}

// listAsyncSpaces returns the names of the user spaces that are not synchronous.
func (f *fixture) listAsyncSpaces() any {
	f.t.Helper()
	return f.evalLua(`local names = {}
		for _, space in box.space._space:pairs(512, {iterator = 'GE'}) do
			if not box.space[space[1]].is_sync then table.insert(names, space[3]) end
		end
		return table.concat(names, ' ')`)
}

const createSyncSpace = `if box.ctl.promote then box.ctl.promote() end
	box.schema.space.create('orders', {is_sync = true}):create_index('pk')`

func TestSpacesBecomeSynchronousWhenTheApplicationHasOne(t *testing.T) {
	f := newFixture(t)
	f.evalLua("box.schema.space.create('existing'):create_index('pk', {parts = {1, 'integer'}})")
	f.createTable("t", 5)
	f.createTable("u", 9)
	f.startAndSync(mappingT + joinedMappingU +
		"\n- {database: @db, table: 'u*', space: owned, columns: [id]}\n- {database: @db, table: t, space: existing, columns: [id]}")
	assert.Contains(t, f.listAsyncSpaces(), "ReplicationState")

	f.evalLua(createSyncSpace)
	f.waitUntil("all but the application's space to be synchronous", func() bool { return f.listAsyncSpaces() == "existing" })
	f.execSQL(buildInsert("t", 6, 7))
	f.requireEqual("t", selectJoined)
	f.assertScanCount("t", 1)
}

// partitionedSet is a full mesh of three instances. The first one's replication goes through proxies.
type partitionedSet struct {
	members []*testbed.Tarantool
	proxies []*testbed.Proxy
}

func newPartitionedSet(f *fixture) *partitionedSet {
	set := &partitionedSet{members: []*testbed.Tarantool{f.tarantool}}
	for range 2 {
		set.members = append(set.members, testbed.NewTarantool(f.t, testbed.TarantoolOptions{Leader: f.tarantool}))
	}
	for _, replica := range set.members[1:] {
		f.waitForReplica(f.tarantool, replica)
	}
	for i, member := range set.members {
		var uris []string
		for j, peer := range set.members {
			address := peer.GetAddress()
			if i != j && (i == 0 || j == 0) {
				proxy := testbed.NewProxy(f.t, address)
				set.proxies = append(set.proxies, proxy)
				address = proxy.GetAddress()
			}
			uris = append(uris, "admin:"+testbed.Password+"@"+address)
		}
		member.MustEval(f.t, `box.cfg{replication_timeout = 0.5, replication_synchro_quorum = 2}
			box.cfg{replication = {}} box.cfg{replication = ...}`, uris)
	}
	return set
}

// TestPartitionedLeaderCommitsNothing expects a failover where Tarantool has elections, and otherwise a pause.
func TestPartitionedLeaderCommitsNothing(t *testing.T) {
	f := newFixture(t)
	set := newPartitionedSet(f)
	isolated := set.members[0]
	hasElections := f.evalLua("return box.cfg.election_mode ~= nil") == true
	f.createTable("t", 100)
	f.startAndSync(buildHostsConfig(set.members...) + mappingT)
	if hasElections {
		for _, voter := range set.members[1:] {
			voter.MustEval(t, "box.cfg{election_mode = 'voter', election_timeout = 1} box.cfg{read_only = false}")
		}
		// With no fencing, the isolated leader stays writable.
		f.evalLua("box.cfg{election_mode = 'manual', election_fencing_mode = 'off'} box.ctl.promote() box.ctl.wait_rw()")
		set.members[1].MustEval(t, "box.cfg{election_mode = 'candidate'}")
	} else {
		f.evalLua(createSyncSpace)
	}
	f.waitUntil("the spaces to be synchronous", func() bool { return f.listAsyncSpaces() == "" })
	f.execSQL("UPDATE t SET a = 1")
	f.requireEqual("t", selectT)
	f.waitForReplica(isolated, set.members[1])

	for _, proxy := range set.proxies {
		proxy.StartBlackhole()
	}
	f.execSQL("UPDATE t SET a = 2", buildInsert("t", 101, 101))
	if hasElections {
		f.tarantool = set.members[1]
		f.waitUntil("the new leader to have the change", func() bool { return len(f.selectTargetRows("t")) == 101 })
		f.requireEqual("t", selectT)
	} else {
		f.waitForLog("no quorum")
		f.waitUntil("the change to be rolled back", func() bool { return len(f.selectTargetRows("t")) == 100 })
		assert.Contains(t, f.runSubcommand(1, "status"), "no quorum")
	}

	for _, proxy := range set.proxies {
		proxy.StopBlackhole()
		proxy.CloseConnections()
	}
	f.execSQL("DELETE FROM t WHERE id < 10")
	f.waitForSync()
	leader := f.tarantool
	for _, member := range set.members {
		f.waitForReplica(leader, member)
		f.tarantool = member
		f.requireEqualNow("t", selectT)
		f.assertScanCount("t", 1)
		assert.NotContains(t, member.ReadLog(), "SPLIT_BRAIN")
	}
}

func TestLeaderThatDoesNotOwnTheQueueIsReported(t *testing.T) {
	f := newFixture(t)
	f.evalLua(createSyncSpace)
	f.replicateTableT(5)
	assert.Empty(t, f.listAsyncSpaces())
	// Tarantool 2.6 has no queue owner, so only its quorum can block a commit.
	cause := f.evalLua(`if box.ctl.demote then box.ctl.demote() return 'box.ctl.promote()' end
		box.cfg{replication_synchro_quorum = 2} return 'no quorum'`).(string)
	f.execSQL(buildInsert("t", 6, 6))
	f.waitForLog(cause)
	assert.Contains(t, f.runSubcommand(1, "status"), cause)
	f.evalLua("box.cfg{replication_synchro_quorum = 1} if box.ctl.promote then box.ctl.promote() end")
	f.requireEqual("t", selectT)
	f.assertScanCount("t", 1)
}
