package replicator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/replicator/cluster"
	"github.com/replicatord/replicatord/replicator/fanout"
	"github.com/replicatord/replicatord/replicator/pipeline"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// sessionBuilder restores a feed and a pipeline from the stored state and the preflight's report.
type sessionBuilder struct {
	input        preflight.Input
	report       *preflight.Report
	log          *zap.Logger
	monitor      *pipeline.Monitor
	target       sink.Target
	writer       sink.Writer
	scanGroup    *snapshot.ScanGroup
	scans        *snapshot.Member
	verification *pipeline.VerificationGroup
	// group is that of the new feed, and subscriber its first one.
	group        *fanout.Group
	subscriber   *fanout.Subscriber
	reloadConfig func() bool
	// configFingerprint is that of the configuration file. input.Config has the rebuilds applied.
	configFingerprint string
	// storage is nil unless a space is sharded.
	storage *cluster.Storage
}

// restoredState is what the two halves of a session start from.
type restoredState struct {
	start       *streamStart
	planned     []*planner.Space
	cascades    pipeline.CascadeOptions
	crashSafety pipeline.CrashSafety
	// feedSpaces are the spaces of tracker.
	feedSpaces []*mapping.Space
	tracker    *schematracker.Tracker
	// skipChangeCount is the number of changes of the first transaction that the target already has.
	skipChangeCount int
}

// build creates the spaces, and returns once the first batch has stored their state with the start position.
func (b *sessionBuilder) build(ctx context.Context, start *streamStart) (*session, *feedRunner, error) {
	restored := &restoredState{start: start}
	restored.planned, restored.cascades = b.planCascades()
	if start.positionLostReason != "" && start.checkpoint.File != "" {
		b.log.Warn("cannot resume from the checkpoint; every space will be resynced",
			zap.Stringer("position", start.checkpoint.Position), zap.String("error", start.positionLostReason))
	}
	var err error
	restored.crashSafety, err = b.readCrashSafety(start)
	if err != nil {
		return nil, nil, err
	}
	for _, space := range restored.planned {
		restored.feedSpaces = append(restored.feedSpaces, space.Space)
	}
	restored.tracker = b.newTracker(restored)
	targetHalf := b.newPipeline(restored)
	if err := b.startPipeline(ctx, targetHalf, restored); err != nil {
		return nil, nil, err
	}
	sourceHalf, err := b.newFeedRunner(restored)
	if err != nil {
		return nil, nil, err
	}
	cursor := start.stream.Cursor
	// The stream that counts the transactions changes when feeds are merged.
	cursor.CountLogged = b.subscriber.CountLogged
	return &session{subscriber: b.subscriber, pipeline: targetHalf, cursor: cursor}, sourceHalf, nil
}

func (b *sessionBuilder) readCrashSafety(start *streamStart) (crashSafety pipeline.CrashSafety, err error) {
	crashSafety.IsSafe = b.report.Settings.IsCrashSafe()
	if start.checkpoint.IsCrashUnsafe {
		crashSafety.SafeFrom, err = b.input.Source.GetBinlogEnd()
	}
	return crashSafety, err
}

func (b *sessionBuilder) newPipeline(restored *restoredState) *pipeline.Pipeline {
	cfg := b.input.Config
	cursor := restored.start.stream.Cursor
	b.monitor.Lag.Reset(cursor.GetPosition())
	reader := snapshot.NewChunkReader(cfg, b.input.Source.Server, b.target)
	b.scanGroup.ShareRateLimit(reader)
	b.scans.SetReader(b.verification.MeterReads(reader, cfg.Verify), b.computeSourceFingerprint())
	return pipeline.New(pipeline.Options{
		Config:            cfg,
		Log:               b.log,
		Monitor:           b.monitor,
		Writer:            b.writer,
		Reader:            b.scans,
		CutoffReader:      &source.CutoffReader{Settings: cfg.MySQL, Server: b.input.Source.Server},
		Cursor:            state.Cursor{Cursor: cursor},
		CrashSafety:       restored.crashSafety,
		RequestRecheck:    b.subscriber.RequestRecheck,
		ReloadConfig:      b.reloadConfig,
		Cascades:          restored.cascades,
		Verification:      b.verification,
		ConfigFingerprint: b.configFingerprint,
		Storage:           b.storage,
	}, restored.planned, b.input.Records)
}

// startPipeline restores each space, and stores the first batch.
func (b *sessionBuilder) startPipeline(ctx context.Context, targetHalf *pipeline.Pipeline, restored *restoredState) error {
	tracker := restored.tracker
	for _, space := range restored.planned {
		if err := b.restoreSpace(ctx, targetHalf, tracker, space, restored.start); err != nil {
			return err
		}
	}
	// Only the same stream, decoded the same way, has the same changes to skip.
	decoderFingerprint := b.computeDecoderFingerprint(restored)
	checkpoint := &restored.start.checkpoint
	if checkpoint.DecoderFingerprint == decoderFingerprint && tracker.ListUndiscoveredSpaces() == nil {
		restored.skipChangeCount = checkpoint.AppliedChangeCount
	}
	if err := targetHalf.Start(ctx, tracker.TakeEffects(), restored.skipChangeCount, decoderFingerprint); err != nil {
		return err
	}
	b.scans.FinishStart()
	return b.dropUnusedSpaces(ctx, restored.planned)
}

func (b *sessionBuilder) computeDecoderFingerprint(restored *restoredState) string {
	return planner.ComputeDecoderFingerprint(b.input.Config, restored.cascades.Fingerprint, b.report.Settings.LogsCascades())
}

// computeSourceFingerprint is equal for sessions that select the same rows from the same server. It is not stored.
func (b *sessionBuilder) computeSourceFingerprint() string {
	return fmt.Sprintf("%#v %s", b.input.Source.Server, planner.ComputeConfigFingerprint(b.input.Config))
}

// restoreSpace makes the target space what its plan needs, and gives its state to both halves.
func (b *sessionBuilder) restoreSpace(ctx context.Context, targetHalf *pipeline.Pipeline, tracker *schematracker.Tracker, space *planner.Space, start *streamStart) error {
	info, err := b.writer.EnsureSpace(ctx, space.Space, space.Plan.Fields, space.Options.Indexes, space.NeedsTruncation)
	if err != nil {
		return err
	}
	resume := space.CompareWithStored(&info)
	resume.PositionLostReason = start.positionLostReason
	resume.IsExternalPosition = start.isExternalPosition
	restored, keepsTables := targetHalf.AddSpace(space, info, resume)
	stored := schematracker.StoredTables{Tables: space.Stored.Tables, LastTableID: restored.LastTableID, SchemaError: restored.SchemaError}
	if !keepsTables {
		current := space.Tables
		if restored.StartedEmpty {
			// Nobody reads the space, so it can wait for discovery.
			current = nil
		}
		tracker.ResetTables(space.Space, stored, current, resume.IsPositionContinuous())
		return nil
	}
	results, err := b.bindStoredTables(space)
	if err != nil {
		return err
	}
	mayOmitTables, err := b.mayOmitTables(space)
	if err != nil {
		return err
	}
	recheckCause := ""
	switch {
	case start.isServerChanged:
		// A replica is often altered with its binlog off, and then promoted.
		recheckCause = "the source changed"
		stored.Tables = removeIdentities(stored.Tables)
	case restored.NeedsDiscovery:
		recheckCause = "its tables are being discovered"
	case mayOmitTables:
		recheckCause = "a wildcard may match tables that were not readable"
	}
	tracker.RestoreTables(space.Space, stored, results, recheckCause)
	return nil
}

// mayOmitTables reports whether a wildcard of space may match a table that its stored tables lack. Stored
// format 1 was written with no check of the privileges, so its tables are compared with the source's.
func (b *sessionBuilder) mayOmitTables(space *planner.Space) (bool, error) {
	isFormat1 := false
	isStored := map[change.TableRef]bool{}
	for _, table := range space.Stored.Tables {
		isFormat1 = isFormat1 || table.Version != nil && table.Version.Table.HasUnknownIndexOrder()
		isStored[change.TableRef{MappingIndex: table.MappingIndex, Name: table.Name}] = true
	}
	for _, tableMapping := range space.Mappings {
		if !tableMapping.HasWildcard() {
			continue
		}
		names, err := b.listMatchedTables(space, tableMapping)
		if source.IsTableError(err) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		for _, name := range names {
			if isFormat1 && !isStored[change.TableRef{MappingIndex: tableMapping.Index, Name: name}] {
				return true, nil
			}
		}
	}
	return false, nil
}

// listMatchedTables returns the tables of tableMapping, from the preflight if that has read them.
func (b *sessionBuilder) listMatchedTables(space *planner.Space, tableMapping *mapping.Mapping) ([]ddl.Name, error) {
	if space.Tables == nil {
		return b.input.Source.ListTables(tableMapping.Pattern)
	}
	var names []ddl.Name
	for _, table := range space.Tables {
		if table.Mapping.Index == tableMapping.Index {
			names = append(names, table.Version.Table.Name)
		}
	}
	return names, nil
}

// bindStoredTables loads what converting the columns of the stored versions takes, and binds them.
func (b *sessionBuilder) bindStoredTables(space *planner.Space) (map[uint32]schematracker.BindResult, error) {
	results := map[uint32]schematracker.BindResult{}
	for _, table := range space.Stored.Tables {
		if table.Version == nil {
			continue
		}
		if err := cmp.Or(b.report.LoggingError, b.input.Source.CheckDatabasesAreLogged(table.Version)); err != nil {
			results[table.ID] = schematracker.BindResult{Err: err, MayLackRows: true}
			continue
		}
		bound, err := b.input.Source.BindTable(space.Mappings[table.MappingIndex], table.ID, *table.Version, b.input.Metadata)
		if err != nil && !source.IsTableError(err) {
			return nil, fmt.Errorf("prepare %s: %w", schema.FormatName(table.Name), err)
		}
		results[table.ID] = schematracker.BindResult{Bound: bound, Err: err, MayLackRows: errors.Is(err, source.ErrIncompleteScan)}
	}
	return results, nil
}

// removeIdentities returns a copy of tables without what was polled on another server, or at another position.
func removeIdentities(tables []change.TableState) []change.TableState {
	tables = slices.Clone(tables)
	for i := range tables {
		tables[i].Identity = change.TableIdentity{}
	}
	return tables
}
