// Package metrics serves /metrics and /health.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/replicatord/replicatord/sink"
)

// MaxLag is the maximum lag of a healthy daemon.
const MaxLag = time.Minute

// DaemonStatus is the state of a daemon.
type DaemonStatus struct {
	Targets []TargetStatus
	// FeedCount is the number of binlog connections.
	FeedCount int
}

// TargetStatus is the state of one target and its spaces.
type TargetStatus struct {
	// Name is empty for tarantool.host.
	Name string
	// State is this daemon's own. Status is Tarantool's last reply, which for a standby describes the active daemon.
	State  sink.DaemonState
	Status sink.Status
	// LastHeartbeatAt is when a heartbeat was last attempted.
	LastHeartbeatAt time.Time
	// IsReloadRejected is set from a rejected reload until one succeeds.
	IsReloadRejected bool

	Transactions, Rows, Scanned, Errors uint64
}

// Server publishes the status of a daemon.
type Server struct {
	// GetStatus must be set before Serve.
	GetStatus func() DaemonStatus
	// mutex guards batchDurations, which is keyed by the target's name.
	mutex          sync.Mutex
	batchDurations map[string]prometheus.Histogram
}

// New returns a server that is not yet listening.
func New() *Server { return &Server{batchDurations: map[string]prometheus.Histogram{}} }

// NewBatchObserver returns the function that records the duration of each batch of a target.
func (s *Server) NewBatchObserver(targetName string) func(applyDuration time.Duration) {
	histogram := prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:        "replicatord_batch_seconds",
		Help:        "How long each batch occupied Tarantool's thread.",
		Buckets:     []float64{0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.05, 0.25, 1},
		ConstLabels: addTargetLabel(nil, targetName),
	})
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.batchDurations[targetName] = histogram
	return func(applyDuration time.Duration) { histogram.Observe(applyDuration.Seconds()) }
}

// addTargetLabel returns labels with the label `target`, unless targetName is empty.
func addTargetLabel(labels prometheus.Labels, targetName string) prometheus.Labels {
	if targetName == "" {
		return labels
	}
	extended := prometheus.Labels{"target": targetName}
	maps.Copy(extended, labels)
	return extended
}

// Serve adds its paths to mux, and serves that on address in the background until ctx ends. A later failure is passed to onError.
func (s *Server) Serve(ctx context.Context, address string, mux *http.ServeMux, onError func(error)) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w; change http.listen, or stop the process that is using the address", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(s, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /health", s.serveHealth)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		err := server.Serve(listener)
		if !errors.Is(err, http.ErrServerClosed) {
			onError(err)
		}
	}()
	return nil
}

// serveHealth covers every target, or those that the parameter `target` names.
func (s *Server) serveHealth(w http.ResponseWriter, request *http.Request) {
	targets := s.GetStatus().Targets
	selectedNames := request.URL.Query()["target"]
	for _, name := range selectedNames {
		if !slices.ContainsFunc(targets, func(target TargetStatus) bool { return target.Name == name }) {
			http.Error(w, fmt.Sprintf("the daemon has no target %q", name), http.StatusNotFound)
			return
		}
	}
	var problems []string
	for _, target := range targets {
		if selectedNames != nil && !slices.Contains(selectedNames, target.Name) {
			continue
		}
		for _, problem := range target.Status.ListProblems(MaxLag, false) {
			if target.Name != "" {
				problem = "target " + target.Name + ": " + problem
			}
			problems = append(problems, problem)
		}
	}
	if len(problems) > 0 {
		http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// Describe sends nothing, which makes Server an unchecked collector.
func (s *Server) Describe(chan<- *prometheus.Desc) {}

// Collect converts the current status into metrics.
func (s *Server) Collect(metrics chan<- prometheus.Metric) {
	daemon := s.GetStatus()
	if daemon.Targets[0].Name != "" {
		metrics <- newMetric(prometheus.GaugeValue, "binlog_connections", "Binlog connections; 1 while all targets share one.", float64(daemon.FeedCount), nil)
	}
	for i := range daemon.Targets {
		target := &daemon.Targets[i]
		collectTarget(metrics, target)
		s.mutex.Lock()
		histogram := s.batchDurations[target.Name]
		s.mutex.Unlock()
		if histogram != nil {
			metrics <- histogram
		}
	}
}

func collectTarget(metrics chan<- prometheus.Metric, target *TargetStatus) {
	addGauge := func(name, help string, value float64, labels prometheus.Labels) {
		metrics <- newMetric(prometheus.GaugeValue, name, help, value, addTargetLabel(labels, target.Name))
	}
	addCounter := func(name, help string, value uint64, labels prometheus.Labels) {
		metrics <- newMetric(prometheus.CounterValue, name, help, float64(value), addTargetLabel(labels, target.Name))
	}
	status := &target.Status
	addGauge("healthy", "1 while the data is complete and within the maximum lag.", convertBool(len(status.ListProblems(MaxLag, false)) == 0), nil)
	for _, state := range []sink.DaemonState{sink.Starting, sink.Standby, sink.Streaming, sink.Waiting, sink.Halted} {
		addGauge("state", "1 for the state that the daemon is in.", convertBool(state == target.State), prometheus.Labels{"state": string(state)})
	}
	addGauge("reload_rejected", "1 from a rejected reload of the configuration file until one succeeds.", convertBool(target.IsReloadRejected), nil)
	if status.Lag != nil {
		addGauge("lag_seconds", "Age of the oldest change that is not applied.", *status.Lag, nil)
		addGauge("lag_bytes", "Size of the binlog that is not applied.", float64(status.LagBytes), nil)
	}
	addCounter("transactions_total", "Source transactions that changed a mapped row.", target.Transactions, nil)
	addCounter("rows_total", "Row changes read from the binlog.", target.Rows, nil)
	addCounter("scanned_rows_total", "Rows read from the source's tables.", target.Scanned, nil)
	addCounter("errors_total", "Failures that were followed by a retry.", target.Errors, nil)
	for name, space := range status.Spaces {
		for _, state := range []sink.SpaceState{sink.Loading, sink.Refreshing, sink.Ready, sink.Stale} {
			addGauge("space_state", "1 for the state that the space is in.", convertBool(state == space.State), prometheus.Labels{"space": name, "state": string(state)})
		}
		addGauge("space_tuples", "Tuples in the space.", float64(space.Tuples), prometheus.Labels{"space": name})
		addCounter("scans_total", "Full scans started for the space.", space.Scans, prometheus.Labels{"space": name})
		addCounter("repairs_total", "Tuples that verification has repaired.", space.Repairs, prometheus.Labels{"space": name})
		if space.VerifiedAt != 0 {
			addGauge("verified_timestamp_seconds", "When the last full verification of the space ended.", float64(space.VerifiedAt), prometheus.Labels{"space": name})
		}
		if space.VerifyDueAt != 0 {
			addGauge("verify_due_timestamp_seconds", "When the next or current verification of the space is due.", float64(space.VerifyDueAt), prometheus.Labels{"space": name})
		}
	}
}

func newMetric(valueType prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) prometheus.Metric {
	return prometheus.MustNewConstMetric(prometheus.NewDesc("replicatord_"+name, help, nil, labels), valueType, value)
}

func convertBool(value bool) float64 {
	if value {
		return 1
	}
	return 0
}
