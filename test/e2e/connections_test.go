package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func TestTLSIsUsedAndVerified(t *testing.T) {
	forEachSource(t, bothProductSources, func(t *testing.T, source testbed.Source) {
		f := newIsolatedFixture(t, source, testbed.MySQLOptions{TLS: true, Flags: []string{"--require-secure-transport=ON"}})
		f.createTable("t", 3)
		for _, unverifiable := range []string{"true", fmt.Sprintf("{ca: %s, server_name: other.invalid}", f.mysql.GetCAPath())} {
			f.writeConfig("mysql: {tls: " + unverifiable + "}" + mappingT)
			assertContainsAll(t, f.runSubcommand(1, "check"), "certificate")
		}
		f.startAndSync("mysql: {tls: {ca: " + f.mysql.GetCAPath() + "}}" + mappingT)
		f.execSQL(buildInsert("t", 4, 4))
		f.requireEqual("t", selectT)
	})
}

func TestUnixSocketsOnBothSides(t *testing.T) {
	f := newFixture(t)
	socket := filepath.Join(f.tarantool.Dir, "iproto.sock")
	f.evalLua("box.cfg{listen = ...}", "unix/:"+socket)
	f.createTable("t", 3)
	f.startAndSync(fmt.Sprintf("mysql: {port: 1, socket: %s}\ntarantool: {host: 'unix/:%s'}", f.mysql.GetSocketPath(), socket) + mappingT)
	f.execSQL(buildInsert("t", 4, 4))
	f.requireEqual("t", selectT)
}

func TestPasswordsAreParsedAsTextAndNeverPrinted(t *testing.T) {
	f := newSharedFixture(t, pickSource(t, mysql8Sources...))
	f.execSQL("CREATE USER @db IDENTIFIED WITH caching_sha2_password BY '0123000'", "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO @db")
	f.createTable("t", 3)
	f.daemon.Env = []string{"TARGET_PASSWORD=" + testbed.Password}
	f.requireNoError(f.daemon.WriteConfig(f.expandDatabase(fmt.Sprintf(`
mysql: {host: %s, port: %d, user: @db, password: 0123000}
tarantool: {host: %q, user: %s, password_env: TARGET_PASSWORD}
log: {level: debug}`, testbed.Host, f.mysql.Port, f.tarantool.GetAddress(), testbed.User) + mappingT)))
	f.startDaemon()
	f.requireEqual("t", selectT)
	output := f.runSubcommand(0, "check") + f.runSubcommand(0, "status") + f.daemon.ReadLog()
	assert.NotContains(t, output, "0123000")
	assert.NotContains(t, output, testbed.Password)
}

func TestPermanentErrorsTerminateTheDaemon(t *testing.T) {
	t.Parallel()
	const mapping = "mappings: [{database: @db, space: t, "
	for name, testCase := range map[string]struct{ config, expectedError string }{
		"source's password": {"mysql: {password: wrong}" + mappingT, "password"},
		"target's password": {"tarantool: {password: wrong}" + mappingT, "password"},
		"unknown key":       {"mysql: {pasword: x}" + mappingT, "password"},
		"missing table":     {mapping + "table: absent, columns: [id]}]", "absent"},
		"missing column":    {mapping + "table: t, columns: [id, extrra]}]", "extra"},
		"key not unique":    {mapping + "table: t, columns: [a, b], key_fields: [0]}]", "unique"},
		"lossy type":        {mapping + "table: t, columns: [id, {name: b, type: unsigned}]}]", "unsigned"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.createTable("t", 3)
			f.startWithConfig(testCase.config)
			assert.Equal(t, 1, f.waitForExit())
			assertContainsAll(t, f.daemon.ReadLog(), testCase.expectedError)
			assert.Equal(t, true, f.evalLua("return box.space.t == nil or box.space.t:len() == 0"))
		})
	}
}
