package e2e

import (
	"testing"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestFilterThatSourceCannotCompareIsRejected(t *testing.T) {
	forEachSource(t, []string{"5.7", "9.6", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.execSQL(`CREATE TABLE t (id INT PRIMARY KEY, western TEXT CHARACTER SET latin1, label ENUM('a') CHARACTER SET utf8,
			general TEXT, other TEXT COLLATE utf8mb4_unicode_ci)`, "INSERT INTO t (id, western, general) VALUES (1, 'é', 'a')")
		buildConfig := func(where string) string {
			return `mappings: [{database: @db, table: t, space: t, columns: [id], where: "` + where + `"}]`
		}
		for _, where := range []string{"western = '中'", "label NOT IN ('a', '😀')", "general = other"} {
			f.writeConfig(buildConfig(where))
			assertContainsAll(t, f.runSubcommand(1, "check"), "where, on", "character set")
		}

		f.startAndSync(buildConfig("western = 'é' AND general <> '中'"))
		f.requireTuples("t", "1")
		f.execSQL("ALTER TABLE t MODIFY general TEXT CHARACTER SET latin1")
		f.waitUntilStale("t", "where, on", "character set")
	})
}
