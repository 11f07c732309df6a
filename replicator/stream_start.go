package replicator

import (
	"context"
	"errors"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

// streamStart is an open stream, and how its start position relates to the data in Tarantool.
type streamStart struct {
	stream     *binlog.Stream
	checkpoint state.Checkpoint
	// positionLostReason says why the stream does not continue from checkpoint, if it does not.
	positionLostReason string
	// isExternalPosition is set for a checkpoint that another program stored.
	isExternalPosition bool
	// isServerChanged is set after a failover by GTID, and after `repoint`.
	isServerChanged bool
}

// openStream resumes from the stored checkpoint, or else from binlogEnd.
// A stream that has failed twice with repeatedError is not tried at that position again.
func openStream(ctx context.Context, settings config.MySQL, conn *source.Conn, stored *sink.StoredState, binlogEnd binlog.ResumePoint, repeatedError *streamError) (*streamStart, error) {
	start, err := readCheckpoint(conn, stored)
	if err != nil {
		return nil, err
	}
	switch {
	case start.positionLostReason != "":
	case repeatedError != nil && repeatedError.position == start.checkpoint.Position:
		start.positionLostReason = repeatedError.Error()
	default:
		start.stream, err = binlog.Open(ctx, settings, conn.Server, start.checkpoint.ResumePoint)
		if !errors.As(err, new(*binlog.PositionUnavailableError)) {
			return start, err
		}
		start.positionLostReason = err.Error()
	}
	start.stream, err = binlog.Open(ctx, settings, conn.Server, binlogEnd)
	return start, err
}

func readCheckpoint(conn *source.Conn, stored *sink.StoredState) (start *streamStart, err error) {
	start = new(streamStart)
	switch {
	case stored.LogPosition.File == "":
		start.positionLostReason = "no position was stored"
	case stored.IsExternallyModified():
		start.isExternalPosition = true
		start.checkpoint.ResumePoint, err = binlog.GetResumePoint(conn, change.Position{File: stored.LogPosition.File, Offset: stored.LogPosition.Offset})
	default:
		start.checkpoint, err = state.DecodeCheckpoint(stored.Checkpoint)
		start.isServerChanged = start.checkpoint.Server != conn.Server.Identity || start.checkpoint.IsRepointed
	}
	return start, err
}
