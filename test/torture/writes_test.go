package torture

import (
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/replicatord/replicatord/test/testbed"
)

const sessionCount = 3

// writerSession is one writing connection. All but the first may leave a transaction
// open, or prepared, while other steps run.
type writerSession struct {
	index int
	conn  *testbed.Conn
	// endStatement is the statement that will end the open transaction.
	endStatement string
	// settings are the session variables that determine how writes are logged.
	settings binlogSettings
	// statements are those since prepareSession, which include all of the open transaction.
	statements []string
	// removedKeys are the keys that were absent after one of the transaction's statements.
	removedKeys keySet
}

type binlogSettings struct {
	isStatementFormat, hasPartialJSON, isCompressed bool
	rowImage                                        string
}

var (
	defaultBinlogSettings   = binlogSettings{rowImage: "FULL"}
	statementBinlogSettings = binlogSettings{isStatementFormat: true, rowImage: "FULL"}
)

func listWriteSteps() []step {
	return []step{
		{"single writes", 30, (*runner).runAutocommitWrites},
		{"transaction", 30, func(r *runner) { r.runTransaction(false) }},
		{"XA transaction", 16, func(r *runner) { r.runTransaction(true) }},
		{"MyISAM write", 5, func(r *runner) {
			r.execAndRecord(r.prepareRandomSession(r.pickBinlogSettings()), counters.generateWrite(r.random))
		}},
		{"concurrent writers", 4, (*runner).runConcurrentWriters},
		{"statement-format write", 3, (*runner).runStatementWrite},
		{"write to many rows", 5, (*runner).writeManyRows},
		{"swap unique values", 3, (*runner).swapLogins},
		{"one key in two shards", 2, (*runner).createKeyConflict},
		{"transaction past the atomic limit", 1, (*runner).runOversizedTransaction},
	}
}

func (r *runner) connectSessions() {
	// MariaDB can fail on a locked row immediately; MySQL waits a second at least.
	const setLockTimeouts = "SET innodb_lock_wait_timeout = 0, lock_wait_timeout = 60"
	for i := range r.sessions {
		conn, err := r.source.Connect()
		r.requireNoError(err)
		// A prepared transaction outlives its connection.
		session := &r.sessions[i]
		session.index = i
		session.conn = conn
		session.settings = binlogSettings{}
		r.requireNoError(conn.Exec(setLockTimeouts))
	}
}

func (r *runner) closeSessions() {
	for _, session := range r.sessions {
		if session.conn != nil {
			session.conn.Close()
		}
	}
}

func (r *runner) pickBinlogSettings() binlogSettings {
	return binlogSettings{
		rowImage:       pickRandom(r.random, "FULL", "FULL", "FULL", "FULL", "MINIMAL", "NOBLOB"),
		hasPartialJSON: r.random.isOneIn(3), isCompressed: r.random.isOneIn(4),
	}
}

// prepareSession ends the session's transaction and sets how its next writes are logged.
func (r *runner) prepareSession(session *writerSession, settings binlogSettings) *writerSession {
	r.endTransaction(session)
	session.statements = nil
	session.removedKeys = keySet{}
	r.random.sessionIndex = session.index
	if session.settings == settings {
		return session
	}
	session.settings = settings
	// Without gap locks the sessions do not block each other, but statements cannot be logged.
	format := "ROW"
	isolation := "READ COMMITTED"
	jsonOptions := ""
	if settings.isStatementFormat {
		format = "STATEMENT"
		isolation = "REPEATABLE READ"
	}
	if settings.hasPartialJSON {
		jsonOptions = "PARTIAL_JSON"
	}
	statement := fmt.Sprintf("SET binlog_format = %s, binlog_row_image = %s", format, settings.rowImage)
	source := r.setup.Source
	switch {
	case source.MariaDB:
		statement += fmt.Sprintf(", GLOBAL log_bin_compress = %t, GLOBAL log_bin_compress_min_len = 10", settings.isCompressed)
	case source.Name != "5.7":
		statement += fmt.Sprintf(", binlog_row_value_options = '%s', binlog_transaction_compression = %t", jsonOptions, settings.isCompressed)
	}
	r.execStatement(session, statement)
	r.requireNoError(session.conn.Exec("SET SESSION TRANSACTION ISOLATION LEVEL " + isolation))
	return session
}

func (r *runner) prepareDefaultSession() *writerSession {
	return r.prepareSession(&r.sessions[0], defaultBinlogSettings)
}

func (r *runner) prepareRandomSession(settings binlogSettings) *writerSession {
	return r.prepareSession(&r.sessions[r.random.IntN(sessionCount)], settings)
}

func (r *runner) endTransaction(session *writerSession) {
	if endStatement := session.endStatement; endStatement != "" {
		session.endStatement = ""
		r.execAndRecord(session, endStatement)
	}
}

func (r *runner) endTransactions() {
	for i := range r.sessions {
		r.endTransaction(&r.sessions[i])
	}
}

func (r *runner) runAutocommitWrites() {
	session := r.prepareRandomSession(r.pickBinlogSettings())
	for range 1 + r.random.IntN(3) {
		r.execAndRecord(session, r.pickInnoDBTable().generateWrite(r.random))
	}
}

func (r *runner) runTransaction(isXA bool) {
	session := r.prepareRandomSession(r.pickBinlogSettings())
	endStatement := pickRandom(r.random, "COMMIT", "COMMIT", "COMMIT", "ROLLBACK")
	if !isXA {
		r.execStatement(session, "BEGIN")
		// GTIDs forbid mixing engines in a transaction.
		r.runTransactionBody(session, r.setup.Source.MariaDB || !r.setup.GTID)
	} else {
		xid := fmt.Sprintf(" 'x%d'%s", r.allocateSerial(), pickRandom(r.random, "", ", 'branch', 7"))
		r.execStatement(session, "XA START"+xid)
		r.runTransactionBody(session, false)
		r.execStatement(session, "XA END"+xid)
		endStatement = "XA " + endStatement + xid
		if r.random.isOneIn(5) {
			r.execAndRecord(session, "XA COMMIT"+xid+" ONE PHASE")
			return
		}
		r.execAndRecord(session, "XA PREPARE"+xid)
	}
	session.endStatement = endStatement
	if session.index == 0 || !isXA && r.random.isOneIn(2) {
		r.endTransaction(session)
	}
}

func (r *runner) runTransactionBody(session *writerSession, withMyISAM bool) {
	hasSavepoint := false
	for range 2 + r.random.IntN(8) {
		r.execInTransaction(session, r.pickInnoDBTable().generateWrite(r.random))
		randomValue := r.random.IntN(10)
		switch {
		case randomValue < 2:
			hasSavepoint = true
			r.execStatement(session, "SAVEPOINT s")
		case randomValue < 5 && hasSavepoint:
			if withMyISAM && r.random.isOneIn(2) {
				// This makes some servers log the rows that are then rolled back.
				r.execAndRecord(session, counters.generateWrite(r.random))
			}
			r.execStatement(session, "ROLLBACK TO s")
		}
	}
}

// execInTransaction executes statement, and adds the keys that it removes to session.removedKeys.
// The history would miss a key that a later statement of the transaction restores.
func (r *runner) execInTransaction(session *writerSession, statement string) {
	r.execStatement(session, statement)
	contents, err := selectSpaces(session.conn, r.listAffectedSpaces(statement), r.matchedTables)
	r.requireNoError(err)
	for name, uncommitted := range contents {
		for key := range r.history.getLastRecord().spaces[name].rows {
			if !uncommitted.hasKey(key) {
				session.removedKeys[spaceKey{name, key}] = true
			}
		}
	}
}

// runConcurrentWriters lets commits group and race with the daemon's reads. The
// source's states in between are unknown, so only the final state is checked.
func (r *runner) runConcurrentWriters() {
	var scripts [sessionCount][]string
	for i := range r.sessions {
		r.prepareSession(&r.sessions[i], r.pickBinlogSettings())
		for range 25 {
			scripts[i] = append(scripts[i], r.pickInnoDBTable().generateWrite(r.random))
		}
		r.stepLog.addDetail("session %d: %s", i, strings.Join(scripts[i], "; "))
	}
	var writers errgroup.Group
	for i, script := range scripts {
		writers.Go(func() error {
			for _, statement := range script {
				if err := r.sessions[i].conn.Exec(statement); err != nil && !isConflictError(err) {
					return err
				}
			}
			return nil
		})
	}
	r.requireNoError(writers.Wait())
	r.recordSourceState(record{cause: "concurrent writers", isConcurrent: true}, r.spaces)
}

func (r *runner) runStatementWrite() {
	r.execAndRecord(r.prepareRandomSession(statementBinlogSettings), r.pickInnoDBTable().generateWrite(r.random))
}

func (r *runner) writeManyRows() {
	r.endTransactions()
	t := r.pickInnoDBTable()
	condition := fmt.Sprintf("CRC32(%s) %% 4 = %d", t.key[0].name, r.random.IntN(4))
	changed := pickRandom(r.random, t.columns...)
	r.execAndRecord(r.prepareRandomSession(r.pickBinlogSettings()), pickRandom(r.random,
		t.generateInsert(r.random, maxInsertRows),
		fmt.Sprintf("DELETE FROM %s WHERE %s", t.name, condition),
		fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s", t.name, changed.name, changed.generateValue(r.random), condition),
	))
}

func (r *runner) swapLogins() {
	r.endTransactions()
	r.execAndRecord(r.prepareRandomSession(r.pickBinlogSettings()), "BEGIN",
		fmt.Sprintf("SELECT MIN(id), MAX(id) INTO @a, @b FROM app.users WHERE id %% %d = %d", sessionCount, r.random.pickSessionKey(1)%sessionCount),
		"SET @x = (SELECT login FROM app.users WHERE id = @a), @y = (SELECT login FROM app.users WHERE id = @b)",
		"UPDATE app.users SET login = 'temporary' WHERE id = @a",
		"UPDATE app.users SET login = @x WHERE id = @b",
		"UPDATE app.users SET login = @y WHERE id = @a",
		"COMMIT")
}

// createKeyConflict inserts one key into two shards and then deletes one of the rows. While both
// exist, the space must not be ready.
func (r *runner) createKeyConflict() {
	shards := r.matchedTables.shards
	session := r.prepareRandomSession(r.pickBinlogSettings())
	key := -r.allocateSerial()
	both := []string{shards[0], shards[len(shards)-1]}
	for _, shard := range both {
		r.execAndRecord(session, fmt.Sprintf("INSERT INTO %[1]s.accounts (id, owner) VALUES (%[2]d, '%[1]s')", shard, key))
	}
	r.sleepRandomly(100)
	r.execAndRecord(session, fmt.Sprintf("DELETE FROM %s.accounts WHERE id = %d", pickRandom(r.random, both...), key))
}

// runOversizedTransaction logs 10 MB of mapped data and overwrites it before the commit, which
// keeps samples small.
func (r *runner) runOversizedTransaction() {
	const rewrites, bodySize = 40, 256 << 10
	session := r.prepareRandomSession(r.pickBinlogSettings())
	key := r.random.pickSessionKey(keysPerSession)
	r.execStatement(session, "BEGIN")
	r.runTransactionBody(session, false)
	for i := range rewrites {
		r.execStatement(session, fmt.Sprintf("REPLACE INTO app.notes (id, revision, body) VALUES (%d, %d, REPEAT('%c', %d))", key, i, 'a'+i%26, bodySize))
	}
	r.execStatement(session, fmt.Sprintf("UPDATE app.notes SET body = 'small again' WHERE id = %d", key))
	r.runTransactionBody(session, false)
	r.execAndRecord(session, "COMMIT")
}
