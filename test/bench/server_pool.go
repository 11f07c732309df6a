package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/replicatord/replicatord/test/testbed"
)

// serverKind describes how a workload's source differs from MySQL 8.4 on its defaults.
type serverKind struct {
	isMariaDB, hasGTID, hasCompression bool
	isLarge                            bool // has a buffer pool for ten million rows
}

// missingProgramError reports that a workload needs a program that is not installed.
type missingProgramError string

func (e missingProgramError) Error() string { return string(e) }

// serverPool keeps one source running, for as long as workloads need the same kind.
type serverPool struct {
	kind   serverKind
	source *testbed.MySQL
}

// getEmptySource returns a source with no workload's data or binlog.
func (p *serverPool) getEmptySource(kind serverKind) (*testbed.MySQL, error) {
	if p.source != nil && p.kind == kind {
		if err := p.source.Exec("DROP DATABASE IF EXISTS bench", "DROP DATABASE IF EXISTS dating", "FLUSH BINARY LOGS"); err != nil {
			return nil, err
		}
		end, err := p.source.GetPosition()
		if err != nil {
			return nil, err
		}
		return p.source, p.source.Exec("PURGE BINARY LOGS TO '" + end.File + "'")
	}
	err := p.close()
	if err == nil {
		p.kind = kind
		p.source, err = kind.startServer()
	}
	return p.source, err
}

func (p *serverPool) close() error {
	source := p.source
	p.source = nil
	if source == nil {
		return nil
	}
	return source.Close()
}

// startServer runs a server that never waits for a disk and holds its data in memory.
// Its shared connection writes nothing to the binlog.
func (s serverKind) startServer(flags ...string) (*testbed.MySQL, error) {
	program, err := s.findProgram()
	if err != nil {
		return nil, err
	}
	pool := "2G"
	if s.isLarge {
		pool = "4G"
	}
	flags = append(flags, "--innodb-buffer-pool-size="+pool, "--innodb-flush-log-at-trx-commit=0",
		"--innodb-stats-auto-recalc=0", "--table-definition-cache=2000",
		"--loose-innodb-log-writer-threads=OFF", "--loose-innodb-idle-flush-pct=0")
	if program.MariaDB {
		flags = append(flags, "--innodb-log-file-size=1G")
	} else {
		flags = append(flags, "--loose-innodb-redo-log-capacity=1G")
	}
	if s.hasCompression {
		flags = append(flags, "--binlog-transaction-compression=ON")
	}
	m, err := testbed.StartMySQL(program, testbed.MySQLOptions{GTID: s.hasGTID, Flags: flags})
	if err != nil {
		return nil, err
	}
	numbers := make([]string, maxInsertRows)
	for i := range numbers {
		numbers[i] = fmt.Sprintf("(%d)", i+1)
	}
	return m, m.Exec("SET sql_log_bin = 0", "CREATE DATABASE tools", "CREATE TABLE tools.numbers (n BIGINT PRIMARY KEY)",
		"INSERT INTO tools.numbers VALUES "+strings.Join(numbers, ","))
}

func (s serverKind) findProgram() (testbed.Source, error) {
	name := "8.4"
	if s.isMariaDB {
		name = "mariadb"
	}
	installed, _, err := testbed.ListSources()
	if err != nil {
		return testbed.Source{}, err
	}
	if i := slices.IndexFunc(installed, func(s testbed.Source) bool { return s.Name == name }); i >= 0 {
		return installed[i], nil
	}
	// Plain workloads run on any installed source, and the report names it.
	if !s.isMariaDB && !s.hasGTID && !s.hasCompression {
		return testbed.GetDefaultSource()
	}
	return testbed.Source{}, missingProgramError("the source " + name + " is not installed")
}

// maxInsertRows is the maximum number of rows in one INSERT.
const maxInsertRows = 10_000

// populateTables creates the tables and their rows. The rows are deterministic.
func (d dataset) populateTables(m *testbed.MySQL, rows int) error {
	statements := slices.Clone(d.schema)
	for _, t := range d.tables {
		for insertedCount := 0; insertedCount < rows; insertedCount += maxInsertRows {
			statements = append(statements, t.buildInsert(fmt.Sprint(insertedCount), min(maxInsertRows, rows-insertedCount)))
		}
	}
	return m.Exec(append(statements, d.finalStatements...)...)
}

// waitUntilIdle waits up to 5 s for m to finish purging and flushing, which would otherwise use
// CPU during the next measurement.
func waitUntilIdle(m *testbed.MySQL) error {
	const (
		window      = 100 * time.Millisecond
		maxWindows  = 50
		maxIdleTime = 10 * time.Millisecond
	)
	var before time.Duration
	for range maxWindows {
		usage, err := m.MeasureUsage()
		if err != nil || usage.CPU-before <= maxIdleTime {
			return err
		}
		before = usage.CPU
		time.Sleep(window)
	}
	return nil
}
