package schematracker

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
)

const (
	// idleSeconds is how long a table must have no unlogged write before its scan starts.
	idleSeconds = 3
	// loadWatchSeconds is how long after an unlogged change any unlogged write causes another scan.
	loadWatchSeconds = 600
)

// difference is a change of a table that the binlog does not explain.
type difference struct {
	// predicate completes a sentence whose subject is the table.
	predicate   string
	mayLackRows bool
	// needsGuard is set if the catalog and the keys show no DDL, so that the cause may be a mistaken UPDATE and DELETE.
	needsGuard bool
}

// isWaitingForPoll reports whether a scan of the table should not start yet.
func (t *Table) isWaitingForPoll() bool {
	return t.monitor.needsBaseline || t.monitor.isSuspect || t.isBeingLoaded()
}

// isBeingLoaded reports whether the table has had an unlogged change within idleSeconds of its latest poll.
func (t *Table) isBeingLoaded() bool {
	return t.Identity.UnloggedChangeTime != 0 && t.monitor.polledAt < t.Identity.UnloggedChangeTime+idleSeconds
}

// applyPoll schedules a resync if two consecutive polls find a difference: OPTIMIZE TABLE is logged
// only after its effect is visible. With no difference, the result becomes the table's identity.
func (t *Table) applyPoll(poll *Poll, polled *PolledTable) {
	entry, exists := poll.Entries[t.Name]
	if exists && !entry.IsComplete() {
		return
	}
	previous := t.Identity
	if t.Identity.Server != poll.Server {
		t.Identity = change.TableIdentity{Server: poll.Server, UnloggedChangeTime: min(previous.UnloggedChangeTime, poll.Time)}
	}
	found := &difference{predicate: "was dropped or renamed with no binlog event, or may no longer be read"}
	if exists {
		found = t.findDifference(&entry, polled)
	}
	switch {
	case found == nil:
		t.monitor.isSuspect = false
		t.recordConfirmation(poll, polled, previous.Server)
		t.checkAncestors(poll)
		t.checkUnloggedWrites(poll, polled)
		t.setBaseline(&entry, polled)
	case t.monitor.isSuspect:
		t.resyncUnloggedChange(found, poll.Time)
	default:
		t.monitor.isSuspect = true
	}
	if !reflect.DeepEqual(previous, t.Identity) {
		t.markIdentityDirty()
	}
}

// recordConfirmation records that poll found no difference. previousServer is that of the identity before poll.
func (t *Table) recordConfirmation(poll *Poll, polled *PolledTable, previousServer string) {
	if polled.NeedsBaseline || previousServer != poll.Server || t.isBeingLoaded() {
		t.monitor.baselineAt = time.Now()
	}
	if polled.Rows != nil {
		t.monitor.confirmedAt = poll.startedAt
	}
}

// findDifference returns nil if the table is as the binlog has left it.
func (t *Table) findDifference(entry *schema.CatalogEntry, polled *PolledTable) *difference {
	identity := &t.Identity
	createTime := entry.GetStableCreateTime()
	isExplained := identity.ExplainedAfter < createTime && createTime <= identity.ExplainedUntil
	isRecreated := identity.CreateTime != 0 && createTime != 0 && createTime != identity.CreateTime && !isExplained
	isRedefined := identity.ColumnDigest != "" && identity.ColumnDigest != entry.Columns.Digest ||
		!slices.EqualFunc(t.Version.Table.ListColumnNames(), entry.Columns.Names, strings.EqualFold)

	counts := t.compareSentinels(polled)
	switch {
	case isRecreated || isRedefined:
		return &difference{predicate: "was replaced or altered with no binlog event", mayLackRows: counts.equal == 0 || counts.missing > 0}
	case counts.equal > 0 || counts.missing+counts.modified == 0:
		return nil
	default:
		return &difference{predicate: "was truncated or reloaded with no binlog event", mayLackRows: true, needsGuard: counts.modified > 0}
	}
}

// sentinelCounts classifies the sentinels that a poll has a usable result for. A row that exists
// unexpectedly counts as missing, from the space.
type sentinelCounts struct{ equal, missing, modified int }

func (t *Table) compareSentinels(polled *PolledTable) (counts sentinelCounts) {
	for _, sentinel := range t.Identity.Sentinels {
		state, isKnown := t.getPolledState(polled, sentinel.Key)
		switch {
		case sentinel.IsReinserted:
			counts.missing++
		case !isKnown:
		case state.Exists != sentinel.Exists:
			counts.missing++
		case sentinel.Digest != "" && state.Digest != sentinel.Digest:
			counts.modified++
		default:
			counts.equal++
		}
	}
	return counts
}

// getPolledState returns the state of the row with key, if polled shows it as it is at the binlog position.
func (t *Table) getPolledState(polled *PolledTable, key string) (state change.RowState, isKnown bool) {
	state, isKnown = polled.Rows[key]
	return state, isKnown && !t.monitor.activity.mayHaveChanged(key, state)
}

func (t *Table) resyncUnloggedChange(found *difference, now int64) {
	cause := schema.FormatName(t.Name) + " " + found.predicate
	t.Identity = change.TableIdentity{Server: t.Identity.Server, UnloggedChangeTime: now}
	t.monitor = tableMonitor{isDirty: t.monitor.isDirty}
	t.space.emit(change.RowsInvalidated{Space: t.space.Space, Cause: cause, MayLackRows: found.mayLackRows, NeedsGuard: found.needsGuard})
	t.space.invalidateSchema(t, cause)
}

// checkAncestors has discovery compare the table's version with the source after unlogged DDL on an
// ancestor. No DDL cascades, so that costs a scan only if the version differs.
func (t *Table) checkAncestors(poll *Poll) {
	var digest strings.Builder
	for i := range t.Version.Ancestors {
		name := t.Version.Ancestors[i].Name
		entry, exists := poll.Entries[name]
		if exists && !entry.IsComplete() || poll.ddl.isAffectedByDDL(name) {
			return
		}
		fmt.Fprintf(&digest, "%d %s,", entry.GetStableCreateTime(), entry.Columns.Digest)
	}
	if t.Identity.AncestorDigest != "" && t.Identity.AncestorDigest != digest.String() {
		t.needsRecheck = true
		t.space.discovery.running = nil
		t.space.scheduleDiscovery("a table from which a foreign key cascades to " + schema.FormatName(t.Name) + " has changed with no binlog event")
	}
	t.Identity.AncestorDigest = digest.String()
}

// checkUnloggedWrites detects that the load which follows an unlogged change is still in progress.
func (t *Table) checkUnloggedWrites(poll *Poll, polled *PolledTable) {
	identity := &t.Identity
	monitor := &t.monitor
	if identity.UnloggedChangeTime == 0 || !polled.NeedsStatistics || polled.Rows == nil {
		return
	}
	lastKey := polled.Candidates[len(polled.Candidates)-1]
	hasGrown := identity.Statistics != nil && polled.Statistics.HasGrownSince(*identity.Statistics)
	// Beside logged writes, only a new last row that no event has inserted shows an unlogged one.
	isAppended := monitor.polledAt != 0 && lastKey != monitor.lastKey && lastKey != change.AnyRow &&
		!monitor.activity.mayHaveMovedEndTo(lastKey, monitor.lastKey) && !monitor.previousActivity.mayHaveMovedEndTo(lastKey, monitor.lastKey)
	isScanDelayed := t.space.discovery.isPending && t.isBeingLoaded()
	switch {
	case (hasGrown || isAppended) && !isScanDelayed:
		t.resyncUnloggedChange(&difference{predicate: "was written with no binlog event", mayLackRows: true}, poll.Time)
		return
	case hasGrown || isAppended || monitor.polledAt == 0 && isScanDelayed:
		identity.UnloggedChangeTime = poll.Time
	case poll.Time > identity.UnloggedChangeTime+loadWatchSeconds:
		identity.UnloggedChangeTime = 0
	}
	monitor.polledAt = poll.Time
	monitor.lastKey = lastKey
	identity.Statistics = nil
	isIdle := !monitor.activity.hasRows && !monitor.previousActivity.hasRows && !monitor.activity.hasUnknownKeys
	if isIdle && identity.UnloggedChangeTime != 0 {
		identity.Statistics = new(polled.Statistics)
	}
}

// mayHaveMovedEndTo reports whether the stream may have made newKey the last key instead of oldKey.
func (a *streamActivity) mayHaveMovedEndTo(newKey, oldKey string) bool {
	return a.hasDDL || a.hasUnknownKeys || a.hasDeletes || a.keys[newKey] || a.keys[oldKey]
}

// setBaseline makes the result of a poll that found no difference the table's identity.
func (t *Table) setBaseline(entry *schema.CatalogEntry, polled *PolledTable) {
	if t.Version == nil {
		return
	}
	identity := &t.Identity
	identity.CreateTime = entry.GetStableCreateTime()
	identity.ColumnDigest = entry.Columns.Digest
	identity.ExplainedAfter = 0
	identity.ExplainedUntil = 0
	if polled.Rows == nil {
		return
	}
	var sentinels []change.Sentinel
	for _, key := range polled.Candidates {
		state, isKnown := t.getPolledState(polled, key)
		if isKnown && (state.Exists || key == change.AnyRow) {
			sentinels = append(sentinels, change.Sentinel{Key: key, RowState: state})
		}
	}
	if sentinels != nil && len(sentinels) == len(polled.Candidates) && (sentinels[0].Key != change.AnyRow || !t.hasKeyedSentinel()) {
		t.monitor.needsCandidates = false
		identity.Sentinels = sentinels
		return
	}
	identity.Sentinels = t.refreshSentinels(polled, sentinels)
}

func (t *Table) hasKeyedSentinel() bool {
	return slices.ContainsFunc(t.Identity.Sentinels, func(sentinel change.Sentinel) bool { return sentinel.Key != change.AnyRow })
}

// refreshSentinels returns the sentinels that polled does not contradict, completed from candidates.
func (t *Table) refreshSentinels(polled *PolledTable, candidates []change.Sentinel) []change.Sentinel {
	var sentinels []change.Sentinel
	for _, sentinel := range t.Identity.Sentinels {
		state, isKnown := t.getPolledState(polled, sentinel.Key)
		if sentinel.IsReinserted || isKnown && state.Exists != sentinel.Exists {
			t.monitor.needsCandidates = true
			continue
		}
		if isKnown {
			sentinel.RowState = state
		}
		sentinels = append(sentinels, sentinel)
	}
	for _, candidate := range candidates {
		isListed := slices.ContainsFunc(sentinels, func(sentinel change.Sentinel) bool { return sentinel.Key == candidate.Key })
		if !isListed && len(sentinels) < sentinelsPerTable && candidate.Key != change.AnyRow {
			sentinels = append(sentinels, candidate)
		}
	}
	return sentinels
}
