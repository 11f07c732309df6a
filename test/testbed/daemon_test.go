package testbed

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestConfigOverridesTakePrecedenceAndKeepTheirLiteralText(t *testing.T) {
	source := &MySQL{Endpoint: Endpoint{Port: 1}}
	target := &Tarantool{Endpoint: Endpoint{Port: 2}}
	text, err := BuildConfig(source, target, "mysql: {port: 3, password: 0123}\nmappings: [{table: t}]")
	require.NoError(t, err)
	require.Equal(t, `mysql: {host: 127.0.0.1, port: 3, user: replicatord, password: 0123}
tarantool: {host: "127.0.0.1:2", user: replicatord, password: testbed-secret}
mappings: [{table: t}]
`, text)
}

func TestRaceReportFailsClose(t *testing.T) {
	process, err := newProcess("racy")
	require.NoError(t, err)
	require.NoError(t, process.startCommand(newCommand("sh", []string{"-c", "echo " + raceReportMarker + "; exit 66"}, nil)))
	code, err := process.WaitForExit(defaultTimeout)
	require.NoError(t, err)
	require.Equal(t, 66, code)
	require.ErrorContains(t, (&Daemon{Process: process}).Close(), "data race")
	require.NoDirExists(t, process.Dir)
}
