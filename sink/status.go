package sink

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/replicatord/replicatord/internal/printable"
	"github.com/replicatord/replicatord/schema/timewindow"
)

// DaemonState is the state of a daemon.
type DaemonState string

// The states of a daemon. It is Waiting for a server that it cannot reach, and
// Halted by one that rejects its requests. It is Down once its heartbeats have stopped.
const (
	Starting  DaemonState = "starting"
	Standby   DaemonState = "standby"
	Streaming DaemonState = "streaming"
	Waiting   DaemonState = "waiting"
	Halted    DaemonState = "halted"
	Stopped   DaemonState = "stopped"
	Down      DaemonState = "down"
)

// SpaceState is the consistency state of a space.
type SpaceState string

// The states of a space.
const (
	// Loading is incomplete, and must not be served.
	Loading SpaceState = "loading"
	// Refreshing has no missing row, but some may be out of date.
	Refreshing SpaceState = "refreshing"
	// Ready equals the source at the stored position.
	Ready SpaceState = "ready"
	// Stale requires operator action.
	Stale SpaceState = "stale"
)

// Report is the state that a daemon stores with each heartbeat.
type Report struct {
	State DaemonState `msgpack:"state"           json:"state"`
	// Daemon names the process: its host, pid and version.
	Daemon string `msgpack:"daemon,omitempty" json:"daemon,omitempty"`
	Error  string `msgpack:"error,omitempty"  json:"error,omitempty"`
	// ReloadError says why the last reload of the configuration file was rejected, if it was.
	ReloadError string `msgpack:"reload_error,omitempty" json:"reload_error,omitempty"`
	// Mappings is the fingerprint of the mappings that the daemon is streaming.
	Mappings string `msgpack:"mappings,omitempty" json:"-"`
	// Lag is in seconds. A daemon that cannot reach the source omits it.
	Lag      *float64 `msgpack:"lag,omitempty"   json:"lag"`
	LagBytes uint64   `msgpack:"lag_bytes"       json:"lag_bytes"`
	Rates    Rates    `msgpack:"rates"           json:"rates"`
}

// Rates are counts per second.
type Rates struct {
	Transactions uint64 `msgpack:"transactions" json:"transactions"`
	Rows         uint64 `msgpack:"rows"         json:"rows"`
	Scanned      uint64 `msgpack:"scanned"      json:"scanned"`
}

// Status is what replicatord.status() returns.
type Status struct {
	Report `msgpack:",inline"`
	Live   bool   `msgpack:"live"        json:"live"`
	File   string `msgpack:"file"        json:"file"`
	Offset uint64 `msgpack:"position"    json:"position"`
	GTIDs  string `msgpack:"gtid"        json:"gtid,omitempty"`
	Server string `msgpack:"server" json:"server,omitempty"`
	// WriteError says why the instance cannot commit, such as "is read-only". It is empty on a replica of a live daemon's target.
	WriteError string                 `msgpack:"write_error" json:"-"`
	ErrorSince float64                `msgpack:"error_since" json:"error_since,omitempty"`
	Spaces     map[string]SpaceStatus `msgpack:"spaces"      json:"spaces"`
	// Rebuilds is keyed by the name of the space that is being rebuilt.
	Rebuilds map[string]RebuildStatus `msgpack:"rebuilds" json:"rebuilds,omitempty"`
}

// SpaceStatus is one space's part of the status.
type SpaceStatus struct {
	State  SpaceState `msgpack:"state"            json:"state"`
	Reason string     `msgpack:"reason,omitempty" json:"reason,omitempty"`
	Tuples uint64     `msgpack:"tuples,omitempty" json:"tuples"`
	// Reading is set on a space that is stale for rejected rows, while a scan that may repair them is in progress.
	Reading bool `msgpack:"reading,omitempty" json:"-"`
	// Cutoffs gives the value with which each time window compares its column.
	Cutoffs            timewindow.Cutoffs `msgpack:"cutoffs,omitempty" json:"cutoffs,omitempty"`
	ScanProgress       `msgpack:",inline"`
	VerificationStatus `msgpack:",inline"`
}

// VerificationStatus describes the continuous verification of a space. The status of a configured
// space covers its hidden spaces too. Times are in seconds since the Unix epoch, and 0 is none.
type VerificationStatus struct {
	// VerifiedAt is when the last full verification, snapshot or full resync ended.
	VerifiedAt int64 `msgpack:"verified_at,omitempty" json:"verified_at,omitempty"`
	// VerifyDueAt is when the next verification, or the one in progress, is due. It is 0 with `verify.interval: off`.
	VerifyDueAt int64 `msgpack:"verify_due_at,omitempty" json:"verify_due_at,omitempty"`
	// Repairs counts the tuples that verification has ever repaired.
	Repairs uint64 `msgpack:"repairs,omitempty" json:"repairs"`
	// VerifyScanned and VerifyTotal, an estimate, describe the verification in progress. Without one, VerifyTotal is 0.
	VerifyScanned uint64 `msgpack:"verify_scanned,omitempty" json:"verify_scanned,omitempty"`
	VerifyTotal   uint64 `msgpack:"verify_total,omitempty"   json:"verify_total,omitempty"`
	// VerifyWaitReason says why that verification is paused, if it is.
	VerifyWaitReason string `msgpack:"verify_wait_reason,omitempty" json:"verify_wait_reason,omitempty"`
}

// GetVerifyPercent returns the progress of the current verification.
func (s *VerificationStatus) GetVerifyPercent() uint64 {
	return 100 * s.VerifyScanned / max(s.VerifyTotal, 1)
}

// ScanProgress describes a space's scans.
type ScanProgress struct {
	// Scans counts the full scans that were ever started for the space.
	Scans uint64 `msgpack:"scans" json:"scans"`
	// Scanned, Total and ETA, in seconds, describe the one in progress. The last two are estimates.
	Scanned uint64 `msgpack:"scanned,omitempty" json:"scanned,omitempty"`
	Total   uint64 `msgpack:"total,omitempty"   json:"total,omitempty"`
	ETA     uint64 `msgpack:"eta,omitempty"     json:"eta,omitempty"`
}

// GetPercent returns the progress of the current scan.
func (s *ScanProgress) GetPercent() uint64 { return 100 * s.Scanned / max(s.Total, 1) }

// GetETA returns the estimated remaining duration of the current scan.
func (s *ScanProgress) GetETA() time.Duration { return time.Duration(s.ETA) * time.Second }

// SpaceCondition is what the daemon knows to be wrong with a space.
type SpaceCondition struct {
	// IsOutdated is set if tuples may differ from the source's rows, and IsIncomplete if tuples may also be missing.
	IsOutdated   bool `msgpack:"outdated,omitempty"`
	IsIncomplete bool `msgpack:"incomplete,omitempty"`
	// IsBlocked is set if the daemon cannot repair the space until the source or the configuration changes.
	IsBlocked bool `msgpack:"blocked,omitempty"`
}

// SpaceRecord is the value of a KindSpace record. The target computes the space's state from it.
type SpaceRecord struct {
	SpaceCondition     `msgpack:",inline"`
	ScanProgress       `msgpack:",inline"`
	VerificationStatus `msgpack:",inline"`
	Name               string             `msgpack:"name"`
	Reason             string             `msgpack:"reason,omitempty"`
	Cutoffs            timewindow.Cutoffs `msgpack:"cutoffs,omitempty"`
	// IsAuxiliary hides the space from the status. InputIDs lists the auxiliary spaces through which cascades reach it.
	IsAuxiliary bool     `msgpack:"auxiliary,omitempty"`
	InputIDs    []uint32 `msgpack:"inputs,omitempty"`
	// ViewInputIDs lists the hidden spaces from which the space is derived, at any depth. Each has a TableName, for its reason.
	ViewInputIDs []uint32 `msgpack:"view_inputs,omitempty"`
	TableName    string   `msgpack:"table_name,omitempty"`
	// IsSharded makes the state depend on the storage's buckets. IsGuarded is set if the deletion guard applies to a job.
	IsSharded bool `msgpack:"sharded,omitempty"`
	IsGuarded bool `msgpack:"guarded,omitempty"`
	// Busy is set while a resync is scheduled or in progress.
	Busy bool `msgpack:"busy"`
	// Once Finished reaches CleanAfter, every resync that is scheduled now has ended.
	Finished   uint64 `msgpack:"finished"`
	CleanAfter uint64 `msgpack:"clean_after"`
}

// ListSpaceNames lists the spaces in order.
func (s *Status) ListSpaceNames() []string { return slices.Sorted(maps.Keys(s.Spaces)) }

// MergeRebuilds returns the spaces, and each rebuild under the name of its space with the suffix " (rebuild)".
func (s *Status) MergeRebuilds() map[string]SpaceStatus {
	spaces := map[string]SpaceStatus{}
	maps.Copy(spaces, s.Spaces)
	for name, rebuild := range s.Rebuilds {
		spaces[name+" (rebuild)"] = rebuild.SpaceStatus
	}
	return spaces
}

// ListProblems returns the reasons why the data is incomplete or lags by over maxLag. A space
// that is Refreshing counts only if strict is set.
func (s *Status) ListProblems(maxLag time.Duration, strict bool) []string {
	var problems []string
	switch {
	case s.WriteError != "":
		problems = append(problems, "no daemon can write: Tarantool "+s.WriteError)
	case s.State == Down || s.State == Stopped:
		problems = append(problems, "no daemon is running")
	case s.Error != "":
		problems = append(problems, fmt.Sprintf("the daemon is %s: %s", s.State, printable.Escape(s.Error)))
	case s.State != Streaming && (strict || s.Lag == nil) || len(s.Spaces) == 0:
		problems = append(problems, "the daemon is starting")
	case s.Lag == nil:
		problems = append(problems, "the lag is not known yet")
	case *s.Lag > maxLag.Seconds():
		problems = append(problems, fmt.Sprintf("the lag is %.1fs, over %s", *s.Lag, maxLag))
	}
	for _, name := range s.ListSpaceNames() {
		if space := s.Spaces[name]; space.State != Ready && (strict || space.State != Refreshing) {
			problems = append(problems, fmt.Sprintf("space %s is %s: %s", name, space.State, space.Reason))
		}
	}
	return problems
}
