package source

import (
	"context"
	"fmt"
	"strings"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/schema/value"
)

// ReadCutoffs evaluates the cutoffs of windows at one instant, in the time zone in which applications
// read the source. It returns a TableError if a cutoff is invalid.
func (c *Conn) ReadCutoffs(windows []mapping.TimeWindow) (timewindow.Cutoffs, error) {
	if len(windows) == 0 {
		return nil, nil
	}
	expressions := make([]string, len(windows))
	for i, window := range windows {
		expressions[i] = window.Cutoff
	}
	cutoffs := timewindow.Cutoffs{}
	session := &value.Session{Settings: "time_zone = " + QuoteString(c.Server.TimeZone)}
	err := c.streamInSession(session, "SELECT "+strings.Join(expressions, ", "), func(cells [][]byte) {
		for i, window := range windows {
			cutoffs[window.String()] = string(cells[i])
		}
	})
	if IsServerError(err) {
		return nil, TableError{fmt.Errorf("the source cannot evaluate %s in time zone %s: %w", strings.Join(expressions, ", "), c.Server.TimeZone, err)}
	} else if err != nil {
		return nil, err
	}
	for _, window := range windows {
		if cutoffs.Get(window.Window) == nil {
			return nil, TableError{fmt.Errorf("the cutoff of the time window %s is NULL or out of range; use a shorter interval", window.Window)}
		}
	}
	return cutoffs, nil
}

// CutoffReader reads cutoffs on a connection of its own.
type CutoffReader struct {
	Settings config.MySQL
	Server   Server
	conn     *Conn
}

// ReadCutoffs is Conn.ReadCutoffs. The connection closes with the context of the first call. Calls must not overlap.
func (r *CutoffReader) ReadCutoffs(ctx context.Context, windows []mapping.TimeWindow) (cutoffs timewindow.Cutoffs, err error) {
	if r.conn == nil {
		r.conn, err = r.Server.Redial(ctx, r.Settings)
		if err != nil {
			return nil, err
		}
	}
	return r.conn.ReadCutoffs(windows)
}
