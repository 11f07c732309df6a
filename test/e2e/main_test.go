package e2e

import (
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

var waitTimeout = flag.Duration("wait-timeout", 90*time.Second, "the timeout of each wait for a condition")

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run at once than there are cores.
	_ = flag.Set("test.parallel", "6") // The flag exists, and the command line still overrides it.
	code := m.Run()
	for _, starter := range sharedServers.Range {
		if server, err := starter.(serverStarter)(); err == nil {
			if err := server.Close(); err != nil {
				fmt.Fprintln(os.Stderr, err)
			}
		}
	}
	os.Exit(code)
}

type serverStarter = func() (*testbed.MySQL, error)

var sharedServers sync.Map // source name -> serverStarter

// getSharedServer has GTIDs on for some versions and off for others, so that tests
// spread over the versions cover both.
func getSharedServer(t *testing.T, source testbed.Source) *testbed.MySQL {
	t.Helper()
	start, _ := sharedServers.LoadOrStore(source.Name, sync.OnceValues(func() (*testbed.MySQL, error) {
		return testbed.StartMySQL(source, testbed.MySQLOptions{GTID: source.Name == "8.0" || source.Name == "9.6"})
	}))
	server, err := start.(serverStarter)()
	require.NoError(t, err)
	return server
}

// Groups of sources, for features that only some of them have.
var (
	mysql8Sources       = []string{"8.0", "8.4", "9.6"}
	mariaDBSources      = []string{"mariadb"}
	bothProductSources  = []string{"8.4", "mariadb"}
	fastStartingSources = []string{"5.7", "mariadb"}
	gtidSources         = []string{"8.0", "9.6", "mariadb"} // among the shared servers
)

// listInstalledSources returns the named sources that this run has, or with no names all of them.
func listInstalledSources(t *testing.T, names []string) []testbed.Source {
	t.Helper()
	sources := testbed.MustListSources(t)
	sources = slices.DeleteFunc(sources, func(s testbed.Source) bool { return len(names) > 0 && !slices.Contains(names, s.Name) })
	if len(sources) == 0 {
		t.Skipf("needs one of %v", names) // In CI, MustListSources has already failed.
	}
	return sources
}

// pickSource selects one of the named sources by a hash of the test's name.
func pickSource(t *testing.T, names ...string) testbed.Source {
	t.Helper()
	sources := listInstalledSources(t, names)
	source := sources[int(crc32.ChecksumIEEE([]byte(t.Name())))%len(sources)]
	t.Log("on", source)
	return source
}

// forEachSource runs test on each of the named sources.
func forEachSource(t *testing.T, names []string, test func(t *testing.T, source testbed.Source)) {
	t.Helper()
	t.Parallel()
	for _, source := range listInstalledSources(t, names) {
		t.Run(source.Name, func(t *testing.T) { test(t, source) })
	}
}
