package e2e

import (
	"bytes"
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestPtOnlineSchemaChangeUnderLoad(t *testing.T) {
	f := newSharedFixture(t, pickSource(t, "5.7", "8.0"))
	program, err := testbed.FindProgram("pt-online-schema-change")
	f.requireNoError(err)
	f.replicateTableT(2000)
	f.runUnderLoad(generateWrites(2000), func() {
		output, err := exec.CommandContext(t.Context(), program, "--no-version-check", "--execute", "--recursion-method=none",
			"--chunk-size=200", "--alter", "ADD front INT FIRST, MODIFY a BIGINT",
			fmt.Sprintf("h=localhost,S=%s,u=root,D=%s,t=t", f.mysql.GetSocketPath(), f.database)).CombinedOutput()
		require.NoError(t, err, "%s", output)
		f.waitForSync()
	})
	f.requireEqual("t", selectT)
}

func TestGhostStyleSwap(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(500)
	f.runUnderLoad(generateWrites(500), func() {
		f.execSQL("create /* gh-ost */ table `@db`.`_t_gho` like `@db`.`t`",
			"alter /* gh-ost */ table `@db`.`_t_gho` add column front int first, modify a bigint",
			"insert /* gh-ost `@db`.`t` */ ignore into `@db`.`_t_gho` (id, a, b) (select id, a + 1, b from `@db`.`t` lock in share mode)",
			"create /* gh-ost */ table `@db`.`_t_del` (id int auto_increment primary key) comment='ghost-cut-over-sentry'",
			"drop /* gh-ost */ table if exists `@db`.`_t_del`",
			"rename /* gh-ost */ table `@db`.`t` to `@db`.`_t_del`, `@db`.`_t_gho` to `@db`.`t`",
			"drop /* gh-ost */ table if exists `@db`.`_t_del`")
		f.waitForSync()
	})
	f.requireEqual("t", selectT)
}

func TestDumpUnderLoadAndRestore(t *testing.T) {
	forEachSource(t, fastStartingSources, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		runClient := func(input []byte, program string, args ...string) []byte {
			command, err := f.mysql.BuildClientCommand(program, args...)
			f.requireNoError(err)
			var stderr bytes.Buffer
			command.Stdin = bytes.NewReader(input)
			command.Stderr = &stderr
			output, err := command.Output()
			require.NoError(t, err, stderr.String())
			return output
		}
		f.replicateTableT(1000)
		var dump []byte
		f.runUnderLoad(generateWrites(1000), func() { dump = runClient(nil, "mysqldump", "--single-transaction", f.database) })
		f.execSQL("UPDATE t SET a = 0", buildInsert("t", 2000, 2500))
		f.requireEqual("t", selectT)
		f.assertScanCount("t", 1)

		runClient(dump, "mysql", f.database)
		f.requireEqual("t", selectT)
	})
}
