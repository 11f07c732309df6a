package replicator

import (
	"fmt"

	"github.com/replicatord/replicatord/replicator/fanout"
	"github.com/replicatord/replicatord/replicator/feed"
	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
)

// newTracker returns a tracker that knows no table yet.
func (b *sessionBuilder) newTracker(restored *restoredState) *schematracker.Tracker {
	server := b.input.Source.Server
	// The tracker's messages may reach other targets too.
	cfg := *b.input.Config
	cfg.Tarantool.TargetName = ""
	ctx := b.group.GetContext()
	statementCatalog := &feed.StatementCatalog{
		Dial:      func() (*source.Conn, error) { return server.Redial(ctx, cfg.MySQL) },
		IsMariaDB: server.IsMariaDB,
	}
	return schematracker.New(schematracker.Options{
		Config: &cfg, Names: server, Metadata: b.input.Metadata, Catalog: statementCatalog,
		IsCrashSafe: restored.crashSafety.IsSafeAt(restored.start.stream.Cursor.GetPosition()), PollsIdentities: true,
	}, restored.feedSpaces)
}

// newFeedRunner returns the source half, which takes over the restored tracker.
func (b *sessionBuilder) newFeedRunner(restored *restoredState) (*feedRunner, error) {
	cfg, conn := b.input.Config, b.input.Source
	stream := restored.start.stream
	r := &feedRunner{group: b.group, stream: stream}
	r.feed = feed.New(feed.Options{
		Tracker:         restored.tracker,
		Position:        stream.Cursor.GetPosition(),
		Metadata:        b.input.Metadata,
		LogsCascades:    b.report.Settings.LogsCascades(),
		SkipChangeCount: restored.skipChangeCount,
		Queue:           b.group,
	})
	r.sourceMonitor = &sourceMonitor{config: cfg, conn: conn, stream: stream, group: b.group, startReport: b.report}
	r.discoverer = feed.NewDiscoverer(r.feed, &feed.SourceCatalog{Settings: cfg.MySQL, Server: conn.Server, Metadata: b.input.Metadata})
	r.poller = feed.NewPoller(r.feed, &feed.SourceIdentityReader{Settings: cfg.MySQL, Server: conn.Server, OnError: func(err error) {
		r.sourceMonitor.logWarning("cannot poll the source for changes that its binlog lacks: " + err.Error())
	}})
	r.description = b.describeFeed(r, restored)
	highWatermark, err := conn.GetBinlogEnd()
	if err != nil {
		return nil, err
	}
	for _, space := range restored.planned {
		if space.Tables != nil && b.report.LoggingError == nil {
			r.feed.AddDiscoveryResult(space.Space, space.Tables, highWatermark)
		}
	}
	return r, nil
}

// describeFeed returns what decides whether other targets can use the feed of r.
func (b *sessionBuilder) describeFeed(r *feedRunner, restored *restoredState) fanout.Feed {
	start := r.stream.Cursor.GetResumePoint()
	// Up to these positions, the stream skips the GTIDs of one target, and a crash costs that target a resync.
	mergeableFrom := start.GTIDDumpUntil
	if restored.crashSafety.IsSafe && restored.crashSafety.SafeFrom.IsAtOrAfter(mergeableFrom) {
		mergeableFrom = restored.crashSafety.SafeFrom
	}
	return fanout.Feed{
		Feed: r.feed,
		Fingerprint: fmt.Sprintf("%s %s %s %t %#v", b.computeSourceFingerprint(), b.computeDecoderFingerprint(restored),
			b.report.Settings.FormatEffect(), b.report.LoggingError == nil, b.input.Config.MySQL.IgnoreStatements),
		Spaces:         restored.feedSpaces,
		Start:          change.Boundary{Position: start.Position, LogIdentity: start.LogIdentity},
		MergeableFrom:  mergeableFrom,
		CountLogged:    r.stream.Cursor.CountLogged,
		RequestRecheck: r.discoverer.RequestRecheck,
	}
}
