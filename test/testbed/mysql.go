package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// MySQLOptions override a source's defaults.
type MySQLOptions struct {
	GTID  bool     // gtid_mode=ON; MariaDB always logs GTIDs
	TLS   bool     // serve a certificate for 127.0.0.1 and localhost, signed by CAFile
	MyCnf string   // the text of an option file; the testbed's flags override it
	Flags []string // additional server flags, which override the testbed's
	Env   []string // additional environment variables, such as TZ=Asia/Kolkata
}

// MySQL is a running source with a ROW binlog, the account User, and no
// database yet. Root has no password.
type MySQL struct {
	*Process
	Endpoint
	Source Source
	// Options are read again by each Start.
	Options MySQLOptions

	root atomic.Pointer[Conn]
}

// StartMySQL starts an empty server. Its server_id is its port.
func StartMySQL(source Source, options MySQLOptions) (*MySQL, error) {
	process, err := newProcess("mysql")
	if err != nil {
		return nil, err
	}
	m := &MySQL{Process: process, Source: source, Options: options}
	if err := m.initializeServer(); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *MySQL) initializeServer() error {
	template, err := m.Source.ensureDataTemplate(m.Options.Flags)
	if err != nil {
		return err
	}
	if err := os.CopyFS(m.GetDataDirectory(), os.DirFS(template)); err != nil {
		return err
	}
	m.Endpoint, err = ReserveEndpoint()
	if err != nil {
		return err
	}
	if m.Options.TLS {
		if err := writeCertificates(m.Dir); err != nil {
			return err
		}
	}
	if err := m.Start(); err != nil {
		return err
	}
	// Every server has this account, so it must not replicate.
	return m.Exec(
		"SET sql_log_bin = 0",
		fmt.Sprintf("CREATE USER '%s'@'%%' IDENTIFIED BY '%s'", User, Password),
		fmt.Sprintf("GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO '%s'@'%%'", User),
		"SET sql_log_bin = 1",
	)
}

// Start starts the server again after Stop or Kill, with the same port and data.
func (m *MySQL) Start() error {
	optionFile := filepath.Join(m.Dir, "my.cnf")
	if err := os.WriteFile(optionFile, []byte(m.Options.MyCnf), 0o600); err != nil {
		return err
	}
	flags := slices.Concat([]string{"--defaults-file=" + optionFile}, m.Source.buildStorageFlags(), m.buildServerFlags(), m.Options.Flags)
	if err := m.startCommand(newCommand(m.Source.serverPath, flags, slices.Concat(m.Source.env, m.Options.Env))); err != nil {
		return err
	}
	return m.waitUntilReady(func() error {
		conn, err := m.Connect()
		if err == nil {
			m.replaceRootConnection(conn)
		}
		return err
	})
}

func (m *MySQL) buildServerFlags() []string {
	flags := []string{
		"--datadir=" + m.GetDataDirectory(),
		"--tmpdir=" + m.Dir,
		"--socket=" + m.GetSocketPath(),
		"--pid-file=" + filepath.Join(m.Dir, "mysqld.pid"),
		"--bind-address=" + Host,
		"--port=" + strconv.Itoa(m.Port),
		"--server-id=" + strconv.Itoa(m.Port),
		"--secure-file-priv=",
		"--log-bin=db-bin",
		"--relay-log=db-relay",
		"--binlog-format=ROW",
		"--sync-binlog=0",
		"--loose-log-slave-updates",
		"--max-allowed-packet=1G",
	}
	switch {
	case m.Source.MariaDB:
	case m.Options.GTID:
		flags = append(flags, "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
	default:
		flags = append(flags, "--gtid-mode=OFF", "--enforce-gtid-consistency=OFF")
	}
	if m.Options.TLS {
		flags = append(flags, "--ssl-ca="+m.GetCAPath(),
			"--ssl-cert="+filepath.Join(m.Dir, certificateFile), "--ssl-key="+filepath.Join(m.Dir, keyFile))
	}
	return flags
}

func (m *MySQL) replaceRootConnection(conn *Conn) {
	if old := m.root.Swap(conn); old != nil {
		old.Close()
	}
}

// Restart stops the server cleanly, if it runs, and starts it again.
func (m *MySQL) Restart() error {
	if err := m.Stop(); err != nil {
		return err
	}
	return m.Start()
}

// Close kills the server and removes its data.
func (m *MySQL) Close() error {
	defer m.ReleasePort()
	err := m.killAndRemove()
	if conn := m.root.Load(); conn != nil {
		conn.Close()
	}
	return err
}

// GetDataDirectory returns the directory of the tables and the binlogs.
func (m *MySQL) GetDataDirectory() string { return filepath.Join(m.Dir, "data") }

// GetSocketPath returns the path of the server's Unix socket.
func (m *MySQL) GetSocketPath() string { return filepath.Join(m.Dir, "mysql.sock") }

// GetCAPath returns the path of the CA certificate that signed the server's certificate, with Options.TLS.
func (m *MySQL) GetCAPath() string { return filepath.Join(m.Dir, authorityFile) }

// HasModernTLS reports whether the server supports TLS 1.2. Builds of 5.7 that use
// yaSSL do not, and Go's TLS handshake with them fails.
func (m *MySQL) HasModernTLS() bool {
	versions, err := m.QueryValue("SELECT @@tls_version")
	return err == nil && strings.Contains(versions, "TLSv1.2")
}

// Connect opens another connection as root, which the caller closes.
func (m *MySQL) Connect() (*Conn, error) { return Connect(m.GetSocketPath(), "root", "") }

// Exec runs statements on a shared root connection, which Start replaces.
func (m *MySQL) Exec(statements ...string) error { return m.root.Load().Exec(statements...) }

// Query runs a query on the connection that Exec uses.
func (m *MySQL) Query(query string) ([]Row, error) { return m.root.Load().Query(query) }

// QueryValue is Query for a result of one value.
func (m *MySQL) QueryValue(query string) (string, error) { return m.root.Load().QueryValue(query) }

// BuildClientCommand prepares mysql, mysqldump or the like, logged in to this server as root.
func (m *MySQL) BuildClientCommand(program string, args ...string) (*exec.Cmd, error) {
	return m.Source.BuildCommand(program, append([]string{"--no-defaults", "--socket=" + m.GetSocketPath(), "--user=root"}, args...)...)
}
