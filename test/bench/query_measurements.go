package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tarantool/go-tarantool/v3"
)

func (b *benchmarkRun) addQueryRow(measurement, reference, actual, goal string, isMet bool) {
	if goal != "" {
		goal += ": " + formatGoalStatus(isMet)
	}
	b.report.queries = append(b.report.queries, []string{b.name, measurement, reference, actual, goal})
}

// checkCurrentData fails unless the spaces equal their queries.
func (b *benchmarkRun) checkCurrentData() error {
	expected, err := digestSource(b.source.GetAddress(), b.data.spaces)
	if err != nil {
		return err
	}
	return b.current.target.checkDigests(b.data.spaces, expected)
}

// measureChildChanges compares the time that the applier takes for a change to a child of a small and of a large parent.
func (b *benchmarkRun) measureChildChanges() error {
	const maxRatio = 2
	if err := b.current.startAndSync(); err != nil {
		return err
	}
	var smallCosts, largeCosts []time.Duration
	for range b.runCount {
		smallCost, smallErr := b.timeChildChanges(1, hotKeyCount)
		largeCost, largeErr := b.timeChildChanges(min(hotKeyCount+1, b.rowCount), b.rowCount)
		if err := errors.Join(smallErr, largeErr); err != nil {
			return err
		}
		smallCosts = append(smallCosts, smallCost)
		largeCosts = append(largeCosts, largeCost)
	}
	small, large := computeMedian(smallCosts), computeMedian(largeCosts)
	ratio := float64(large) / float64(small)
	b.addQueryRow("applying one change", formatMilliseconds(small)+" with 100 children",
		fmt.Sprintf("%s with %s (%.2fx)", formatMilliseconds(large), formatCount(float64(b.rowCount-hotKeyCount)), ratio), "within 2x", ratio <= maxRatio)
	return b.checkCurrentData()
}

// timeChildChanges updates orders with ids from first to last, one in each batch, and returns the mean duration of a batch.
func (b *benchmarkRun) timeChildChanges(first, last int) (time.Duration, error) {
	const changeCount = 500
	const changeInterval = 2 * time.Millisecond
	conn, err := b.source.Connect()
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	before, err := scrapeBatches(b.current.metrics.GetAddress())
	for i := 0; i < changeCount && err == nil; i++ {
		err = conn.Exec(fmt.Sprintf("UPDATE bench.orders SET amount = amount + 1 WHERE id = %d", first+i*7919%(last-first+1)))
		time.Sleep(changeInterval)
	}
	if err = errors.Join(err, b.current.daemon.WaitForSync(runTimeout)); err != nil {
		return 0, err
	}
	after, err := scrapeBatches(b.current.metrics.GetAddress())
	return time.Duration((after.seconds - before.seconds) / (after.total - before.total) * float64(time.Second)), err
}

// measureCard reports the memory of the card's spaces, and the time to read one card from each server.
func (b *benchmarkRun) measureCard() error {
	var spaces []struct {
		Name                  string
		TupleCount, ByteCount float64
	}
	if err := b.current.target.callFunction(&spaces, "list_space_sizes"); err != nil {
		return err
	}
	for _, s := range spaces {
		b.addQueryRow("bytes per row, with indexes: "+s.Name, formatCount(s.TupleCount)+" rows", formatCount(s.ByteCount/s.TupleCount), "", false)
	}
	var layout struct{ ID uint32 }
	if err := b.current.target.callFunction(&layout, "describe_space", querySpace); err != nil {
		return err
	}
	conn, err := connectToSource(b.source.GetAddress())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	statement, err := conn.Prepare(strings.Replace(cardQuery, "WHERE u.deleted_at", "WHERE u.id = ? AND u.deleted_at", 1))
	if err != nil {
		return err
	}
	sourceTime, sourceErr := b.timeReads(func(id int) error {
		_, err := statement.Execute(id)
		return err
	})
	targetTime, targetErr := b.timeReads(func(id int) error {
		_, err := b.current.target.conn.Do(tarantool.NewSelectRequest(layout.ID).Index(0).Key([]int{id})).Get()
		return err
	})
	b.addQueryRow("a read by key, median round trip", formatMilliseconds(sourceTime)+", prepared on MySQL",
		fmt.Sprintf("%s (%s as fast)", formatMilliseconds(targetTime), formatMultiple(float64(sourceTime)/float64(targetTime))), "", false)
	return errors.Join(sourceErr, targetErr)
}

func (b *benchmarkRun) timeReads(readRow func(id int) error) (time.Duration, error) {
	const readCount = 5000
	id := 0
	durations, err := collectRuns(readCount, func() (time.Duration, error) {
		id = (id + 7919) % b.rowCount
		startedAt := time.Now()
		err := readRow(id + 1)
		return time.Since(startedAt), err
	})
	return computeMedian(durations), err
}

// measureExpiry moves the source's clock past the window, by its time zone.
func (b *benchmarkRun) measureExpiry() (err error) {
	if err := b.source.Exec("SET GLOBAL time_zone = '+13:00'"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.source.Exec("SET GLOBAL time_zone = DEFAULT")) }()
	d := b.current
	startedAt := time.Now()
	if err := d.daemon.Start(); err != nil {
		return err
	}
	emptied, err := d.target.waitForObservation(d.checkDaemonRunning, "wait_until_empty", querySpace)
	if err != nil {
		return err
	}
	batches, err := scrapeBatches(d.metrics.GetAddress())
	if err != nil {
		return err
	}
	b.addQueryRow("rows deleted per second", "", formatCount(float64(b.rowCount)/emptied.getSecondsSince(startedAt)), "", false)
	b.addQueryRow("batches of over 5 ms", formatCount(batches.total)+" batches", formatCount(batches.overLimit), "none", batches.overLimit == 0)
	return b.checkCurrentData()
}
