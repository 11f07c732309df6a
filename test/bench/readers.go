package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// measureReader runs p once more, and measures a reader's latency before and during the run.
func (b *benchmarkRun) measureReader(p phase, r *result) error {
	const idleTime = 500 * time.Millisecond
	runDaemon := p.runDaemon
	p.runDaemon = func(d *deployment) (s sample, err error) {
		r.idleP99, err = d.target.measureReaderP99(func() error {
			time.Sleep(idleTime)
			return nil
		})
		if err != nil {
			return s, err
		}
		r.loadedP99, err = d.target.measureReaderP99(func() (err error) {
			s, err = runDaemon(d)
			return err
		})
		return s, err
	}
	_, err := b.runPhaseOnce(p, b.current)
	return err
}

// batchCounts counts a run's batches, those that were applied within batchThresholdSeconds, and those that exceeded
// batchLimitSeconds. seconds is the sum of their durations.
type batchCounts struct{ total, underThreshold, overLimit, seconds float64 }

var batchSumPattern = regexp.MustCompile(`(?m)^replicatord_batch_seconds_sum\S* (\S+)$`)

var batchBucketPattern = regexp.MustCompile(`(?m)^replicatord_batch_seconds_bucket\{.*le="([^"]+)".*\} (\S+)$`)

func scrapeBatches(address string) (b batchCounts, err error) {
	client := http.Client{Timeout: runTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + address + "/metrics")
	if err != nil {
		return b, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return b, err
	}
	buckets := map[string]float64{}
	for _, line := range batchBucketPattern.FindAllStringSubmatch(string(text), -1) {
		buckets[line[1]], err = strconv.ParseFloat(line[2], 64)
		if err != nil {
			return b, err
		}
	}
	underThreshold, found := buckets[batchThresholdSeconds]
	if !found {
		return b, fmt.Errorf("/metrics has no replicatord_batch_seconds with a bucket of %s", batchThresholdSeconds)
	}
	b = batchCounts{total: buckets["+Inf"], underThreshold: underThreshold, overLimit: buckets["+Inf"] - buckets[batchLimitSeconds]}
	b.seconds, err = strconv.ParseFloat(batchSumPattern.FindStringSubmatch(string(text))[1], 64)
	return b, err
}
