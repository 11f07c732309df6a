package schematracker

import (
	"time"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
)

// PollScope selects the tables of a poll. Each scope includes those before it.
type PollScope int

const (
	// NewTables are those whose scans wait for a first identity.
	NewTables PollScope = iota
	// ChangingTables adds those with an unconfirmed difference, or with an unlogged load in progress.
	ChangingTables
	// AllTables adds the others, and the lists of the tables that wildcards match.
	AllTables
)

// Poll is one reading of the tables' identities, which detects changes that the binlog lacks.
//
// Invariant: a result is compared only once the stream has passed the end of the binlog as it was
// after the poll, and only where no event since StartPoll may have changed it.
// Counter-example: the stream is behind a logged TRUNCATE, and the missing rows cause a scan.
// Test: TestLoggedChangesCostNoScan.
type Poll struct {
	Tables    []*PolledTable
	Wildcards []*PolledWildcard

	// The reader of the source fills in these fields, and the results of Tables and Wildcards.

	// Server identifies the server and its version, and Time is its clock in Unix seconds.
	Server string
	Time   int64
	// Entries has the existing ones of the tables and their ancestors. It is nil if the poll failed.
	Entries map[ddl.Name]schema.CatalogEntry

	ddl       Discovery
	startedAt time.Time
}

// PolledTable is one table's part of a Poll.
type PolledTable struct {
	Bound     *mapping.BoundTable
	Sentinels []change.Sentinel
	// NeedsBaseline is set if the table's scan starts after this poll.
	NeedsBaseline bool
	// NeedsCandidates asks for Candidates, and NeedsStatistics for Statistics.
	NeedsCandidates, NeedsStatistics bool

	// Candidates are keys for new sentinels, in the order of the index.
	Candidates []string
	// Rows has the state of each sentinel and candidate, unless an uncommitted transaction has changed it.
	// It is nil if the table could not be read.
	Rows       map[string]change.RowState
	Statistics schema.TableStatistics

	table *Table
}

// PolledWildcard is the list of the tables that one mapping matches.
type PolledWildcard struct {
	Mapping *mapping.Mapping

	Names []ddl.Name
	// Err says why Names cannot be complete.
	Err error
}

// StartPoll returns a poll of the tables in scope, or nil if there are none or a poll is in progress.
func (t *Tracker) StartPoll(scope PollScope) *Poll {
	if t.poll != nil {
		return nil
	}
	poll := &Poll{startedAt: time.Now()}
	for _, space := range t.spaces {
		for _, table := range space.tables {
			if table.isInScope(scope) {
				poll.Tables = append(poll.Tables, table.startPoll())
			}
		}
		if scope < AllTables && (scope < ChangingTables || len(space.untrackedNames) == 0) {
			continue
		}
		for _, tableMapping := range space.Mappings {
			if tableMapping.HasWildcard() {
				poll.Wildcards = append(poll.Wildcards, &PolledWildcard{Mapping: tableMapping})
			}
		}
	}
	if poll.Tables != nil || poll.Wildcards != nil {
		t.poll = poll
	}
	return t.poll
}

func (t *Table) isInScope(scope PollScope) bool {
	switch {
	case t.Version == nil || t.IsShadow:
		return false
	case scope == NewTables:
		return t.monitor.needsBaseline
	case scope == ChangingTables:
		return t.isWaitingForPoll()
	default:
		return true
	}
}

func (t *Table) startPoll() *PolledTable {
	monitor := &t.monitor
	polled := &PolledTable{Bound: t.Bound, Sentinels: t.Identity.Sentinels, NeedsBaseline: monitor.needsBaseline, table: t}
	polled.NeedsStatistics = t.Identity.UnloggedChangeTime != 0
	polled.NeedsCandidates = len(polled.Sentinels) == 0 || monitor.needsCandidates || polled.NeedsStatistics
	monitor.previousActivity = monitor.activity
	monitor.activity = streamActivity{recordsAllKeys: polled.NeedsCandidates}
	monitor.insertCount = 0
	return polled
}

// ApplyPoll uses the result of poll. The stream must be between two transactions, and at or after
// the end of the binlog as it was when the poll had been read.
func (t *Tracker) ApplyPoll(poll *Poll) {
	t.poll = nil
	for _, polled := range poll.Tables {
		table := polled.table
		activity := &table.monitor.activity
		isCurrent := table.Version != nil && table.Bound == polled.Bound && !table.monitor.isRemoved
		// Neither frequent DDL nor a failed poll may delay a scan indefinitely.
		if polled.NeedsBaseline && (isCurrent || activity.hasDDL) {
			table.monitor.needsBaseline = false
		}
		if poll.Entries != nil && isCurrent && !activity.hasDDL {
			table.applyPoll(poll, polled)
		}
		if !polled.NeedsStatistics {
			activity.recordsAllKeys = false
			activity.keys = nil
		}
	}
	if poll.Entries != nil {
		t.applyWildcards(poll)
	}
	for _, space := range t.spaces {
		space.finishDiscoveryAfterPoll()
	}
}

// applyWildcards adds the tables that two consecutive polls list, and that no DDL event has created.
func (t *Tracker) applyWildcards(poll *Poll) {
	untrackedBySpace := map[*spaceTables]map[change.TableRef]bool{}
	for _, wildcard := range poll.Wildcards {
		space := t.spaces[wildcard.Mapping.Space.Index]
		if untrackedBySpace[space] == nil {
			untrackedBySpace[space] = map[change.TableRef]bool{}
		}
		if space.discovery.isPending && !space.discovery.isWaitingForPoll {
			// Discovery lists the tables itself.
			continue
		}
		if wildcard.Err != nil {
			space.scheduleDiscovery(wildcard.Err.Error())
		}
		for _, name := range space.listUntrackedNames(wildcard) {
			ref := change.TableRef{MappingIndex: wildcard.Mapping.Index, Name: name}
			switch {
			case poll.ddl.isAffectedByDDL(name):
			case space.untrackedNames[ref]:
				space.addUnloggedTable(wildcard.Mapping, name, poll.Time)
			default:
				untrackedBySpace[space][ref] = true
			}
		}
	}
	for space, untracked := range untrackedBySpace {
		space.untrackedNames = untracked
	}
}

func (s *spaceTables) listUntrackedNames(wildcard *PolledWildcard) []ddl.Name {
	isTracked := map[ddl.Name]bool{}
	for _, table := range s.tables {
		if table.MappingIndex == wildcard.Mapping.Index {
			isTracked[table.Name] = true
		}
	}
	var names []ddl.Name
	for _, name := range wildcard.Names {
		if !isTracked[name] {
			names = append(names, name)
		}
	}
	return names
}

func (s *spaceTables) addUnloggedTable(tableMapping *mapping.Mapping, name ddl.Name, now int64) {
	s.emit(change.RowsInvalidated{Space: s.Space, Cause: schema.FormatName(name) + " was created with no binlog event", MayLackRows: true})
	if table := s.addIfMatching(tableMapping, name); table != nil {
		table.Identity.UnloggedChangeTime = now
		table.markIdentityDirty()
	}
}

// delayDiscoveryForPoll keeps a discovery that has described every table pending, and so delays
// the scans, while any table waits for a poll.
func (s *spaceTables) delayDiscoveryForPoll() {
	state := &s.discovery
	if state.isDue || !s.options.PollsIdentities {
		return
	}
	state.isWaitingForPoll = false
	state.waitReason = ""
	for _, table := range s.tables {
		if table.isInScope(ChangingTables) {
			state.isWaitingForPoll = true
		}
		if table.isInScope(ChangingTables) && table.isBeingLoaded() {
			state.waitReason = "unlogged writes to " + schema.FormatName(table.Name) + " may be in progress"
		}
	}
	state.isPending = state.isWaitingForPoll
}

func (s *spaceTables) finishDiscoveryAfterPoll() {
	state := &s.discovery
	if !state.isWaitingForPoll || state.isDue || state.running != nil {
		return
	}
	previous := *state
	s.delayDiscoveryForPoll()
	if *state != previous {
		s.emitDiscoveryState()
	}
}
