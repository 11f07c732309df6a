package statuspage

import (
	"maps"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/internal/metrics"
	"github.com/replicatord/replicatord/internal/printable"
	"github.com/replicatord/replicatord/sink"
)

// pageData is the reply to /page.json. Its types copy single fields of the status, so that a new
// field there, which may hold a row value, is not published by default.
type pageData struct {
	Version string `json:"version"`
	// Now is the daemon's Unix time, which may differ from the browser's.
	Now     int64        `json:"now"`
	Targets []targetData `json:"targets"`
	Events  []event      `json:"events"`
	// Spaces and Samples are those of Targets[SelectedIndex].
	SelectedIndex int         `json:"selected_index"`
	Spaces        []spaceData `json:"spaces"`
	Samples       []sample    `json:"samples"`
}

type targetData struct {
	Name  string           `json:"name"`
	State sink.DaemonState `json:"state"`
	// IsHealthy agrees with /health. Problem is the reason, unless that is only the state of spaces.
	IsHealthy   bool   `json:"healthy"`
	Problem     string `json:"problem"`
	ReloadError string `json:"reload_error"`
	// Daemon is the process that holds the lease.
	Daemon      string                  `json:"daemon"`
	File        string                  `json:"file"`
	Offset      uint64                  `json:"position"`
	Lag         *float64                `json:"lag"`
	Rates       sink.Rates              `json:"rates"`
	SpaceCounts map[sink.SpaceState]int `json:"space_counts"`
}

type spaceData struct {
	Name   string          `json:"name"`
	State  sink.SpaceState `json:"state"`
	Reason string          `json:"reason,omitempty"`
	Tuples uint64          `json:"tuples"`
	sink.ScanProgress
	sink.VerificationStatus
}

// buildPageData selects the target selectedName, or else the first that is unhealthy, or else the first.
func buildPageData(status metrics.DaemonStatus, selectedName string) *pageData {
	data := &pageData{Spaces: []spaceData{}}
	for i := range status.Targets {
		data.Targets = append(data.Targets, buildTargetData(&status.Targets[i]))
	}
	data.SelectedIndex = slices.IndexFunc(data.Targets, func(target targetData) bool { return target.Name == selectedName })
	if data.SelectedIndex < 0 {
		data.SelectedIndex = max(0, slices.IndexFunc(data.Targets, func(target targetData) bool { return !target.IsHealthy }))
	}
	spaces := status.Targets[data.SelectedIndex].Status.MergeRebuilds()
	for _, name := range slices.Sorted(maps.Keys(spaces)) {
		space := spaces[name]
		space.VerifyWaitReason = redactText(space.VerifyWaitReason)
		data.Spaces = append(data.Spaces, spaceData{
			Name:               printable.Escape(name),
			State:              space.State,
			Reason:             redactText(space.Reason),
			Tuples:             space.Tuples,
			ScanProgress:       space.ScanProgress,
			VerificationStatus: space.VerificationStatus,
		})
	}
	return data
}

func buildTargetData(target *metrics.TargetStatus) targetData {
	status := &target.Status
	problems := status.ListProblems(metrics.MaxLag, false)
	data := targetData{
		Name:        target.Name,
		State:       target.State,
		IsHealthy:   len(problems) == 0,
		ReloadError: redactText(status.ReloadError),
		Daemon:      status.Daemon,
		File:        status.File,
		Offset:      status.Offset,
		Lag:         status.Lag,
		Rates:       getRates(status),
		SpaceCounts: map[sink.SpaceState]int{},
	}
	if len(problems) > 0 && !strings.HasPrefix(problems[0], "space ") {
		data.Problem = redactText(problems[0])
	}
	for _, space := range status.Spaces {
		data.SpaceCounts[space.State]++
	}
	return data
}

// getRates returns zeros unless a daemon is streaming, since the status keeps the last rates that were reported.
func getRates(status *sink.Status) sink.Rates {
	if status.State != sink.Streaming {
		return sink.Rates{}
	}
	return status.Rates
}
