package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/test/testbed"
)

func (f *fixture) writePasswordFile(password string) {
	f.requireNoError(os.WriteFile(filepath.Join(f.daemon.Dir, "password"), []byte(password+"\n"), 0o600))
}

func TestVariablesReplaceTheConnectionSections(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.daemon.Env = []string{
		"REPLICATORD_MYSQL_HOST=" + f.mysql.GetAddress(),
		"REPLICATORD_MYSQL_USER=" + testbed.User,
		"REPLICATORD_MYSQL_PASSWORD=" + testbed.Password,
		"REPLICATORD_TARANTOOL_HOST=" + f.tarantool.GetAddress(),
		"REPLICATORD_TARANTOOL_USER=" + testbed.User,
		"REPLICATORD_TARANTOOL_PASSWORD=" + testbed.Password,
	}
	f.requireNoError(f.daemon.WriteConfig(f.expandDatabase(mappingT)))
	f.startDaemon()
	f.requireEqual("t", selectT)
}

func TestStatusDoesNotNeedTheSourcePassword(t *testing.T) {
	f := newFixture(t)
	f.replicateTableT(3)
	for key, value := range map[string]string{"password_env": "UNSET_PASSWORD", "password_file": "absent"} {
		f.writeConfig(fmt.Sprintf("mysql: {password: , %s: %s}", key, value) + mappingT)
		assertContainsAll(t, f.runSubcommand(0, "status"), "streaming")
		for _, subcommand := range []string{"check", "run"} {
			assertContainsAll(t, f.runSubcommand(1, subcommand), "replicatord.yaml:1: mysql."+key, value)
		}
	}
}

func TestRotatedPasswordFileNeedsNoReload(t *testing.T) {
	f := newFixture(t)
	f.createTable("t", 3)
	f.execSQL("CREATE USER @db IDENTIFIED BY '"+testbed.Password+"'", "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO @db")
	f.writePasswordFile(testbed.Password)
	sourceProxy, _ := f.startSourceProxy()
	targetProxy := testbed.NewProxy(t, f.tarantool.GetAddress())
	f.startAndSync(fmt.Sprintf("mysql: {port: %d, user: @db, password: , password_file: password}\n", sourceProxy.Port) +
		fmt.Sprintf("tarantool: {host: %q, password: , password_file: password}", targetProxy.GetAddress()) + mappingT)

	f.writePasswordFile("rotated")
	f.execSQL("ALTER USER @db IDENTIFIED BY 'rotated'")
	f.evalLua("box.schema.user.passwd(...)", testbed.User, "rotated")
	sourceProxy.CloseConnections()
	targetProxy.CloseConnections()
	f.execSQL(buildInsert("t", 4, 4))
	f.requireEqual("t", selectT)
	assert.NotContains(t, f.daemon.ReadLog(), "reloading")
}

func newTLSFixture(t *testing.T, source testbed.Source, cipherSuites string) *fixture {
	flags := []string{"--require-secure-transport=ON", "--tls-version=TLSv1.2", "--ssl-cipher=" + cipherSuites}
	f := newIsolatedFixture(t, source, testbed.MySQLOptions{TLS: true, Flags: flags})
	f.createTable("t", 3)
	f.writeConfig("mysql: {tls: {ca: " + f.mysql.GetCAPath() + "}}" + mappingT)
	return f
}

func TestTLSWithOnlyRSAKeyExchange(t *testing.T) {
	f := newTLSFixture(t, pickSource(t, mariaDBSources...), "AES256-GCM-SHA384")
	f.startDaemon()
	f.requireEqual("t", selectT)
}

func TestTLSHandshakeFailureHasAHint(t *testing.T) {
	f := newTLSFixture(t, pickSource(t, mariaDBSources...), "AES128-SHA")
	assertContainsAll(t, f.runSubcommand(1, "check"), "handshake failure", "ssl_cipher")
}

func TestTLSWithMySQL57ConnectsOrExplainsWhyNot(t *testing.T) {
	f := newIsolatedFixture(t, pickSource(t, "5.7"), testbed.MySQLOptions{TLS: true})
	f.createTable("t", 3)
	f.writeConfig("mysql: {tls: {ca: " + f.mysql.GetCAPath() + "}}" + mappingT)
	if f.mysql.HasModernTLS() {
		f.runSubcommand(0, "check")
	} else {
		assertContainsAll(t, f.runSubcommand(1, "check"), "tls_version")
	}
}
