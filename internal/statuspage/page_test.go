package statuspage

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/metrics"
	"github.com/replicatord/replicatord/sink"
)

func TestKeysAndServerMessagesAreRedacted(t *testing.T) {
	for text, expected := range map[string]string{
		`email="secret": app.users.age: -1 is negative`:                                  "email=[redacted]",
		"app.cities: app.cities name= secret: Duplicate key exists in unique index 'a'":  "app.cities: app.cities name=[redacted] (Duplicate key)",
		sink.InvalidKeyPrefix + "app.users.day: secret is not a date":                    sink.InvalidKeyPrefix + "[redacted]",
		"write to Tarantool at [::1]:3301: init:1: the trigger rejects secret":           "write to Tarantool at [::1]:3301: [redacted]",
		"write to Tarantool at a:1: Failed to allocate 9 bytes; raise memtx_memory":      "write to Tarantool at a:1: [redacted] (raise memtx_memory)",
		`index a cannot be built: Duplicate key exists with old tuple - [1, "secret"]`:   "index a cannot be built: [redacted] (Duplicate key)",
		"a read failed: ERROR 1292 (22007): Truncated incorrect INTEGER value: 'secret'": "a read failed: ERROR 1292 (22007): [redacted]",
		"ERROR 1146 (42S02): no table; ERROR 1366: Incorrect value 'secret'":             "ERROR 1146 (42S02): no table; ERROR 1366: [redacted]",
	} {
		assert.Equal(t, expected, redactText(text))
	}
}

func TestTextWithoutValuesIsNotRedacted(t *testing.T) {
	for _, text := range []string{
		"the initial snapshot; waiting, because a table is locked on the source",
		"connect to MySQL at db:3306: ERROR 1045 (28000): Access denied for user 'repl'@'host'",
		"in Tarantool, run box.cfg{memtx_memory = 1000}",
	} {
		assert.Equal(t, text, redactText(text))
	}
}

func buildStatus(targetName string, lag float64, rowRate uint64) metrics.DaemonStatus {
	report := sink.Report{State: sink.Streaming, Lag: &lag, Rates: sink.Rates{Rows: rowRate}}
	return metrics.DaemonStatus{Targets: []metrics.TargetStatus{{Name: targetName, Status: sink.Status{Report: report}}}}
}

func TestHistoryKeepsOneHourOfConfiguredTargets(t *testing.T) {
	var h history
	for second := range int64(2 * historySeconds) {
		h.addStatus(buildStatus("a", float64(second%sampleSeconds), uint64(second%sampleSeconds)), time.Unix(second, 0))
	}
	samples := h.listSamples("a")
	require.Len(t, samples, historySeconds/sampleSeconds)
	assert.Equal(t, sample{Time: historySeconds, Lag: new(4.0), RowRate: 2, readCount: sampleSeconds}, samples[0])

	h.addStatus(buildStatus("a", 0, 0), time.Unix(historySeconds, 0))
	assert.Len(t, h.listSamples("a"), 1, "after the clock is set back")
	h.addStatus(buildStatus("b", 0, 0), time.Unix(historySeconds, 0))
	assert.Empty(t, h.listSamples("a"))
}

func TestEventsAreMergedAndBounded(t *testing.T) {
	events := new(EventLog)
	log := zap.NewNop().WithOptions(zap.WrapCore(events.WrapCore)).With(zap.String("target", "a"))
	for i := range 2 * maxEventCount {
		log.Error("halted", zap.Error(fmt.Errorf("failure %d", i)))
	}
	log.Debug("below the level")
	log.Warn("repaired", zap.String("space", "users"), zap.String("key", "secret"), zap.Error(errors.New("id=secret")))
	for i := range 1000 {
		log.Info("space is ready", zap.String("space", fmt.Sprint("s", i)))
	}
	listed := events.listEvents()
	require.Len(t, listed, maxEventCount)
	assert.Equal(t, 1000, listed[0].Count)
	assert.Equal(t, "s999", listed[0].Space)
	assert.Equal(t, eventKey{Level: "warn", Message: "repaired", Target: "a", Detail: "id=[redacted]"}, listed[1].eventKey)
	assert.Equal(t, "failure 399", listed[2].Detail)
}

func TestRebuildIsListedBesideItsSpace(t *testing.T) {
	status := buildStatus("a", 0, 0)
	status.Targets[0].Status.Spaces = map[string]sink.SpaceStatus{"users": {State: sink.Ready}}
	status.Targets[0].Status.Rebuilds = map[string]sink.RebuildStatus{"users": {SpaceStatus: sink.SpaceStatus{State: sink.Stale, Reason: "id=secret"}}}
	expected := []spaceData{{Name: "users", State: sink.Ready}, {Name: "users (rebuild)", State: sink.Stale, Reason: "id=[redacted]"}}
	assert.Equal(t, expected, buildPageData(status, "").Spaces)
}

func TestOnlyThePagePathsAreServedAndOnlyForReading(t *testing.T) {
	page := &Page{GetStatus: func() metrics.DaemonStatus { return buildStatus("a", 0, 0) }, Events: new(EventLog)}
	sendRequest := func(method, path string) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		page.NewServeMux().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), method, path, nil))
		return response
	}
	for _, path := range []string{"/", "/page.js", "/page.json", "/page.json?target=unknown"} {
		response := sendRequest(http.MethodGet, path)
		assert.Equal(t, http.StatusOK, response.Code, path)
		assert.Contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'", path)
		assert.Equal(t, http.StatusMethodNotAllowed, sendRequest(http.MethodPost, path).Code, path)
	}
	assert.Equal(t, http.StatusNotFound, sendRequest(http.MethodGet, "/assets/").Code)
}
