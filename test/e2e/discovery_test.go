package e2e

import (
	"testing"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestSpaceIsStaleWhileTheSourceRefusesItsDiscovery(t *testing.T) {
	f := newFastIsolatedFixture(t)
	limitConnections := "ALTER USER '" + testbed.User + "'@'%' WITH MAX_USER_CONNECTIONS "
	// The source counts only the connections that were opened under a limit.
	f.execWithoutBinlog(limitConnections + "100")
	f.replicateTableT(10)
	f.execWithoutBinlog(limitConnections + "1")
	f.execSQL("ALTER TABLE t DROP a, ADD a INT AFTER id", buildInsert("t", 11, 20))
	f.waitUntilStale("t", "max_user_connections")
	f.execWithoutBinlog(limitConnections + "100")
	f.waitUntilEqual("t", selectT)
	f.requireEqual("t", selectT)
}
