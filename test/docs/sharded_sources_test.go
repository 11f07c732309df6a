package docs

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

// addSecondSource runs the example's configuration file for another source name, as its comment says.
func (e *example) addSecondSource() {
	second := testbed.NewDaemon(e.t, e.source, e.target, "")
	require.NoError(e.t, second.WriteConfig(readFile(e.t, e.daemon.GetConfigPath())))
	second.Env = []string{"REPLICATORD_MYSQL_NAME=us", "REPLICATORD_TARANTOOL_BINLOG_POS_KEY=1"}
	require.NoError(e.t, second.Start())
	require.Equal(e.t, true, e.target.MustEval(e.t, "return replicatord.wait({sources = {'eu', 'us'}}, ...)", waitTimeout.Seconds())[0])
	require.NoError(e.t, second.Stop())

	e.execAndSync("TRUNCATE crm.customers")
	e.assertTuples("box.space.customers:select()", "['us', 1, 'Ann']", "['us', 2, 'Omar']")
	assert.EqualValues(e.t, 2, e.target.MustEval(e.t, "return replicatord.status().spaces.customers.sources.us.tuples")[0])
}
