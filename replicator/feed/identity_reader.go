package feed

import (
	"context"
	"errors"
	"time"

	"github.com/replicatord/replicatord/internal/clock"
	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
)

// maxConnectionAge bounds the time to notice a revoked privilege, which an open connection keeps.
const maxConnectionAge = 5 * time.Second

// SourceIdentityReader is the IdentityReader of a MySQL server. Its connection closes with the context.
type SourceIdentityReader struct {
	Settings config.MySQL
	Server   source.Server
	// OnError receives each failure that does not end the feed.
	OnError func(err error)

	conn        *source.Conn
	connectedAt time.Time
}

// ReadIdentities implements IdentityReader.
func (r *SourceIdentityReader) ReadIdentities(ctx context.Context, poll *schematracker.Poll) (change.Position, error) {
	highWatermark, err := r.readAll(ctx, poll)
	switch {
	case err == nil:
		return highWatermark, nil
	case ctx.Err() != nil, errors.Is(err, source.ErrOtherServer), source.IsPreconditionError(err):
		return highWatermark, err
	}
	poll.Entries = nil
	r.OnError(err)
	if !source.IsServerError(err) {
		r.Close()
	}
	return change.Position{}, nil
}

// Close closes the connection, if there is one.
func (r *SourceIdentityReader) Close() {
	r.conn.Close()
	r.conn = nil
}

// renewConnection keeps an old connection if the server accepts no new one.
func (r *SourceIdentityReader) renewConnection(ctx context.Context) error {
	if r.conn != nil && time.Since(r.connectedAt) < maxConnectionAge {
		return nil
	}
	conn, err := r.Server.Redial(ctx, r.Settings)
	r.connectedAt = time.Now()
	switch {
	case err == nil:
		r.Close()
		r.conn = conn
		_, err = conn.Query("SET SESSION lock_wait_timeout = 1")
		return err
	case r.conn == nil, errors.Is(err, source.ErrOtherServer):
		return err
	default:
		return nil
	}
}

func (r *SourceIdentityReader) readAll(ctx context.Context, poll *schematracker.Poll) (change.Position, error) {
	if err := r.renewConnection(ctx); err != nil {
		return change.Position{}, err
	}
	now, err := r.conn.ReadClock()
	if err != nil {
		return change.Position{}, err
	}
	nextSecond := time.Now().Add(now.Truncate(time.Second).Add(time.Second).Sub(now))
	poll.Server = r.Server.Identity + " " + r.Server.Version
	poll.Time = now.Unix()
	if err := r.readEntries(poll); err != nil {
		return change.Position{}, err
	}
	if hasNewTable(poll) {
		// CREATE_TIME has whole seconds, so it would not show another CREATE TABLE in this one.
		if err := clock.Sleep(ctx, time.Until(nextSecond)); err != nil {
			return change.Position{}, err
		}
	}
	if err := r.readStatistics(poll); err != nil {
		return change.Position{}, err
	}
	if err := probeRows(r.conn, poll); err != nil {
		return change.Position{}, err
	}
	for _, wildcard := range poll.Wildcards {
		wildcard.Names, wildcard.Err = r.conn.ListTables(wildcard.Mapping.Pattern)
		if wildcard.Err != nil && !source.IsTableError(wildcard.Err) {
			return change.Position{}, wildcard.Err
		}
	}
	return r.conn.GetBinlogEnd()
}

// hasNewTable reports whether a table that is about to be scanned was created in the current second.
func hasNewTable(poll *schematracker.Poll) bool {
	for _, polled := range poll.Tables {
		if polled.NeedsBaseline && poll.Entries[polled.Bound.Version.Table.Name].CreateTime == poll.Time {
			return true
		}
	}
	return false
}

func (r *SourceIdentityReader) readEntries(poll *schematracker.Poll) error {
	var names []ddl.Name
	for _, polled := range poll.Tables {
		for _, table := range polled.Bound.Version.ListTables() {
			names = append(names, table.Name)
		}
	}
	entries, err := r.conn.ReadCatalogEntries(names)
	if err != nil {
		return err
	}
	columnLists, err := r.conn.ReadColumnLists(names)
	if err != nil {
		return err
	}
	for name, entry := range entries {
		entry.Columns = columnLists[name]
		entries[name] = entry
	}
	poll.Entries = entries
	return nil
}

func (r *SourceIdentityReader) readStatistics(poll *schematracker.Poll) error {
	var names []ddl.Name
	for _, polled := range poll.Tables {
		if polled.NeedsStatistics {
			names = append(names, polled.Bound.Version.Table.Name)
		}
	}
	statistics, err := r.conn.ReadStatistics(names)
	for _, polled := range poll.Tables {
		polled.Statistics = statistics[polled.Bound.Version.Table.Name]
	}
	return err
}
