package statuspage

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/replicatord/replicatord/internal/metrics"
	"github.com/replicatord/replicatord/sink"
)

const (
	// The status is read once a second, and each sample summarizes sampleSeconds of it.
	sampleSeconds  = 5
	historySeconds = 3600
)

// sample is a point of the plots: the maximum lag and the mean rates from Time on.
type sample struct {
	Time        int64    `json:"time"`
	Lag         *float64 `json:"lag"`
	RowRate     float64  `json:"rows"`
	ScannedRate float64  `json:"scanned"`
	readCount   float64
}

func (s *sample) addStatus(status *sink.Status) {
	if status.Lag != nil && (s.Lag == nil || *status.Lag > *s.Lag) {
		s.Lag = status.Lag
	}
	rates := getRates(status)
	s.readCount++
	s.RowRate += (float64(rates.Rows) - s.RowRate) / s.readCount
	s.ScannedRate += (float64(rates.Scanned) - s.ScannedRate) / s.readCount
}

// history holds the samples of the last hour, oldest first, for the targets that are configured.
type history struct {
	mutex           sync.Mutex
	samplesByTarget map[string][]sample
}

// RecordHistory samples the status for the plots until ctx ends.
func (p *Page) RecordHistory(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			p.history.addStatus(p.GetStatus(), now)
		case <-ctx.Done():
			return
		}
	}
}

func (h *history) addStatus(status metrics.DaemonStatus, now time.Time) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	sampleTime := now.Unix() / sampleSeconds * sampleSeconds
	samplesByTarget := map[string][]sample{}
	for _, target := range status.Targets {
		// A sample is in the future if the clock was set back.
		samples := slices.DeleteFunc(h.samplesByTarget[target.Name], func(s sample) bool {
			return s.Time <= sampleTime-historySeconds || s.Time > sampleTime
		})
		if len(samples) == 0 || samples[len(samples)-1].Time != sampleTime {
			samples = append(samples, sample{Time: sampleTime})
		}
		samples[len(samples)-1].addStatus(&target.Status)
		samplesByTarget[target.Name] = samples
	}
	h.samplesByTarget = samplesByTarget
}

func (h *history) listSamples(targetName string) []sample {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return append([]sample{}, h.samplesByTarget[targetName]...)
}
