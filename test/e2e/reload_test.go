package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func buildMappingT(columns string) string {
	return "\nmappings:\n- {database: @db, table: t, space: t, columns: " + columns + "}"
}

func TestAdditionsAreLoadedWhileTheRestStreams(t *testing.T) {
	t.Parallel()
	for name, applyConfig := range map[string]func(*fixture, string){
		"on SIGHUP": (*fixture).reloadConfig,
		"on restart": func(f *fixture, config string) {
			f.stopDaemon()
			f.startWithConfig(config)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.createTable("u", 3000)
			f.replicateTableT(20)

			applyConfig(f, buildThrottleConfig(100)+mappingT+extraMappingU)
			f.waitForPartialLoad("u")
			f.execSQL("UPDATE t SET extra = id, a = 0")
			f.waitUntilEqual("t", selectT)
			assert.Equal(t, "loading", f.getStatus().Spaces["u"].State)
			f.assertScanCount("t", 1)

			applyConfig(f, buildMappingT("[id, a, b, extra]")+extraMappingU)
			f.waitUntilEqual("t", "SELECT id, a, b, extra FROM t")
			f.requireEqual("u", selectU)
			f.assertScanCount("u", 1)
		})
	}
}

func TestInvalidConfigOnSIGHUPChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(3)
	for expectedText, config := range map[string]string{
		"colums": "mappings: [{database: @db, table: t, space: t, colums: [id]}]",
		"absent": mappingT + strings.ReplaceAll(extraMappingU, "table: u", "table: absent"),
		"field:": buildMappingT("[id, extra, a, b]"),
	} {
		f.reloadConfig(config)
		f.waitForLog(expectedText)
		f.execSQL("UPDATE t SET a = a + 1")
		f.waitUntilEqual("t", selectT)
	}
	assert.Equal(t, true, f.evalLua("return box.space.u == nil"))
	f.assertScanCount("t", 1)
}

func TestStoredFieldsMoveOnlyOnRequest(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(30)
	f.stopDaemon()
	for _, columns := range []string{"[id, b]", "[id, a, {name: b, type: varbinary}]"} {
		f.writeConfig(buildMappingT(columns))
		assertContainsAll(t, f.runSubcommand(1, "check"), "replicatord rebuild")
	}
	f.startWithConfig(buildMappingT("[id, extra, a, b]"))
	assert.Equal(t, 1, f.waitForExit())
	assertContainsAll(t, f.daemon.ReadLog(), "field: 3")
	f.requireEqualNow("t", selectT)

	f.startWithConfig(buildMappingT("[id, {name: extra, field: 3}, a, b]"))
	f.requireEqual("t", "SELECT id, a, b, extra FROM t")
	f.stopDaemon()

	f.writeConfig(buildMappingT("[id, b, a]"))
	f.runSubcommand(0, "resync", "--allow-truncate")
	f.startDaemon()
	f.execSQL(buildInsert("t", 31, 31))
	f.requireEqual("t", "SELECT id, b, a FROM t")
}
