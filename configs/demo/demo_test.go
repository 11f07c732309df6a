package demo

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestSiteLoadsOnEverySource(t *testing.T) {
	testbed.ForEachSource(t, func(t *testing.T, source testbed.Source) {
		t.Parallel()
		m := testbed.NewMySQL(t, source, testbed.MySQLOptions{MyCnf: MyCnf})
		m.MustExec(t, testbed.SplitStatements(Schema+Members)...)
		size := m.MustQuery(t, "SELECT COUNT(DISTINCT TABLE_NAME), COUNT(*) FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = 'dating'")
		require.Equal(t, []string{"7", "120"}, size[0].ConvertToStrings())
		rows := m.MustQuery(t, Select)
		require.Len(t, rows, MemberCount)
		require.Len(t, rows[0], 21)
		m.MustExec(t, testbed.SplitStatements(Cards)...)
	})
}
