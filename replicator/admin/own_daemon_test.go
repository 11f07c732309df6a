package admin

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/sink"
)

func TestWatcherLetsTheDaemonReconnectAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		watcher := daemonWatcher{cfg: &config.Config{Tarantool: config.Tarantool{ConnectRetry: 15 * time.Second}}}
		require.True(t, watcher.isDaemonAbsent(&sink.Status{}), "no daemon was ever live")
		require.False(t, watcher.isDaemonAbsent(&sink.Status{Live: true}))
		time.Sleep(time.Hour)
		for range 17 {
			require.False(t, watcher.isDaemonAbsent(&sink.Status{}))
			time.Sleep(time.Second)
		}
		require.True(t, watcher.isDaemonAbsent(&sink.Status{}))
	})
}
