package metrics

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/sink"
	"github.com/replicatord/replicatord/test/testbed"
)

// startServer publishes a streaming daemon with one space, and returns a function that gets a path.
func startServer(t *testing.T, lag *float64, state sink.SpaceState) func(path string) (int, string) {
	endpoint, err := testbed.ReserveEndpoint()
	require.NoError(t, err)
	t.Cleanup(endpoint.ReleasePort)
	server := New()
	server.GetStatus = func() DaemonStatus {
		return DaemonStatus{Targets: []TargetStatus{{State: sink.Streaming, Rows: 7, Status: sink.Status{
			Report: sink.Report{State: sink.Streaming, Lag: lag}, Spaces: map[string]sink.SpaceStatus{"a\"}\nb": {State: state, Tuples: 3}},
		}}}}
	}
	server.NewBatchObserver("")(time.Millisecond)
	require.NoError(t, server.Serve(t.Context(), endpoint.GetAddress(), http.NewServeMux(), func(err error) { t.Error(err) }))
	require.ErrorContains(t, server.Serve(t.Context(), endpoint.GetAddress(), http.NewServeMux(), nil), "change http.listen")
	return func(path string) (int, string) {
		response, err := http.Get("http://" + endpoint.GetAddress() + path)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(body)
	}
}

func TestHealthAndItsGaugeAgree(t *testing.T) {
	for _, testCase := range []struct {
		lag         *float64
		state       sink.SpaceState
		code        int
		text, gauge string
	}{
		{new(0.5), sink.Ready, http.StatusOK, "ok", "1"},
		{new(0.5), sink.Refreshing, http.StatusOK, "ok", "1"},
		{new(0.5), sink.Stale, http.StatusServiceUnavailable, "is stale", "0"},
		{new(61.0), sink.Ready, http.StatusServiceUnavailable, "the lag is 61.0s", "0"},
		{nil, sink.Ready, http.StatusServiceUnavailable, "not known", "0"},
	} {
		t.Run(testCase.text, func(t *testing.T) {
			getPath := startServer(t, testCase.lag, testCase.state)
			code, text := getPath("/health")
			require.Equal(t, testCase.code, code)
			require.Contains(t, text, testCase.text)
			_, page := getPath("/metrics")
			require.Contains(t, page, "\nreplicatord_healthy "+testCase.gauge+"\n")
		})
	}
}

func TestMetricsQuoteNamesAndOmitAnUnknownLag(t *testing.T) {
	_, page := startServer(t, nil, sink.Ready)("/metrics")
	for _, line := range []string{`replicatord_space_tuples{space="a\"}\nb"} 3`, "replicatord_rows_total 7", "replicatord_batch_seconds_count 1"} {
		require.Contains(t, page, "\n"+line+"\n")
	}
	require.NotContains(t, page, "replicatord_lag_seconds")
}
