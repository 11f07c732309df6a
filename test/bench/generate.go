package main

import (
	"fmt"
	"os/exec"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/replicatord/replicatord/test/testbed"
)

// writerCount is the number of connections that write a backlog concurrently.
const writerCount = 2

// generator writes a backlog to the source.
type generator struct {
	*backlog
	source   *testbed.MySQL
	rowCount int
	// writtenSteps is the number of steps committed so far.
	writtenSteps int
}

func newGenerator(source *testbed.MySQL, b *backlog, rows int) (*generator, error) {
	g := &generator{backlog: b, source: source, rowCount: rows}
	if b.step == "" {
		return g, nil
	}
	return g, source.Exec("DROP PROCEDURE IF EXISTS tools.generate", `
		CREATE PROCEDURE tools.generate(step BIGINT, stop BIGINT, stride INT, size BIGINT)
		BEGIN
			DECLARE row_id BIGINT;
			WHILE step < stop DO `+b.step+`; SET step = step + stride; END WHILE;
		END`)
}

// writeSteps commits the next stepCount steps.
func (g *generator) writeSteps(stepCount int) error {
	first := g.writtenSteps
	g.writtenSteps += stepCount
	switch {
	case stepCount <= 0:
		return nil
	case g.step == "":
		return g.runSysbench(stepCount)
	}
	stride := writerCount
	if g.isOrdered {
		stride = 1
	}
	var group errgroup.Group
	for writer := range stride {
		group.Go(func() error {
			conn, err := g.source.Connect()
			if err != nil {
				return err
			}
			defer conn.Close()
			// With no gap locks, writers that go in key order cannot deadlock.
			return conn.Exec("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
				fmt.Sprintf("CALL tools.generate(%d, %d, %d, %d)", first+writer, g.writtenSteps, stride, g.rowCount))
		})
	}
	return group.Wait()
}

func findSysbench() (string, error) {
	path, err := testbed.FindProgram("sysbench")
	if err != nil {
		return "", missingProgramError("sysbench is not on PATH")
	}
	return path, nil
}

func (g *generator) runSysbench(transactions int) error {
	path, err := findSysbench()
	if err != nil {
		return err
	}
	cmd := exec.Command(path, "oltp_write_only", "--db-driver=mysql", "--mysql-socket="+g.source.GetSocketPath(), //nolint:gosec // our own server
		"--mysql-user=root", "--mysql-db=bench", "--tables=1", "--table-size="+strconv.Itoa(g.rowCount), "--rand-seed=1",
		"--threads="+strconv.Itoa(writerCount), "--time=0", "--events="+strconv.Itoa(transactions), "run")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("sysbench: %w\n%s", err, output)
	}
	return nil
}

// countBinlogBytesAfter returns the size of the source's binlog from the position from to its end.
func countBinlogBytesAfter(source *testbed.MySQL, from testbed.Position) (float64, error) {
	files, err := source.Query("SHOW BINARY LOGS")
	total := -float64(from.Offset)
	for _, file := range files {
		size, err := strconv.ParseFloat(file[1].String, 64)
		if err != nil {
			return 0, err
		}
		if file[0].String >= from.File {
			total += size
		}
	}
	return total, err
}
