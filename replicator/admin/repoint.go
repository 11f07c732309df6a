package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/change"
)

// PositionChange is what SetPosition did to one target.
type PositionChange struct {
	TargetName        string
	Previous, Current change.Position
}

// SetPosition stores in every target, unverified, the position that follows gtids, or else position.
// It returns the changes that it made, also with an error. A running daemon resumes from the new position.
func SetPosition(ctx context.Context, cfg *config.Config, position change.Position, gtids string) ([]PositionChange, error) {
	const unchanged = "the position is unchanged: %w"
	point, err := resolveResumePoint(ctx, cfg.MySQL, position, gtids)
	if err != nil {
		return nil, fmt.Errorf(unchanged, err)
	}
	changes := make([]PositionChange, len(cfg.ListTargets()))
	err = forEachTarget(cfg, func(index int, target *config.Config) error {
		previous, err := storeResumePoint(ctx, target, point)
		if err != nil {
			return fmt.Errorf(unchanged, err)
		}
		changes[index] = PositionChange{TargetName: target.Tarantool.TargetName, Previous: previous, Current: point.Position}
		return nil
	})
	return slices.DeleteFunc(changes, func(c PositionChange) bool { return c == PositionChange{} }), err
}

func storeResumePoint(ctx context.Context, cfg *config.Config, point binlog.ResumePoint) (previous change.Position, err error) {
	target, err := preflight.DialTarget(ctx, cfg.Tarantool, false)
	if err != nil {
		return previous, err
	}
	defer target.Close()
	instance, err := preflight.DescribeTarget(ctx, cfg, target)
	if err != nil {
		return previous, err
	}
	request := preflight.NewLeaseRequest(cfg, instance, rand.Text())
	request.Force = true
	writer, stored, err := target.AcquireLease(ctx, request)
	if err != nil {
		return previous, err
	}
	checkpoint := state.Checkpoint{ResumePoint: point, IsRepointed: true}
	_, err = writer.Send(writer.NewBatch(0), checkpoint.Encode()).AwaitResult()
	return change.Position{File: stored.LogPosition.File, Offset: stored.LogPosition.Offset}, err
}

// resolveResumePoint returns the point for gtids, or else for position, once the source has streamed from it.
func resolveResumePoint(ctx context.Context, settings config.MySQL, position change.Position, gtids string) (point binlog.ResumePoint, err error) {
	conn, err := source.Dial(ctx, settings)
	if err != nil {
		return point, err
	}
	defer conn.Close()
	if gtids != "" {
		point, err = binlog.ResolveGTIDSet(conn, gtids)
	} else {
		point, err = resolvePosition(conn, position)
	}
	if err != nil {
		return point, err
	}
	// Using the daemon's server id would disconnect the daemon.
	settings.ServerID = 0
	stream, err := binlog.Open(ctx, settings, conn.Server, point)
	if err != nil {
		return point, err
	}
	defer stream.Close()
	point = stream.Cursor.GetResumePoint()
	if gtids != "" || position.Offset == source.FirstEventOffset {
		return point, nil
	}
	return point, checkTransactionBoundary(conn, stream, position)
}

// checkTransactionBoundary checks that position, at which stream was opened, is between two transactions.
func checkTransactionBoundary(conn *source.Conn, stream *binlog.Stream, position change.Position) error {
	if stream.Cursor.GetResumePoint().Position != position {
		return fmt.Errorf("%s is not the start of an event; take the position from SHOW BINLOG EVENTS", position)
	}
	end, err := conn.GetBinlogEnd()
	if err != nil || end == position {
		return err
	}
	// Events from the middle of a transaction fail the stream before the callback runs.
	errRead := errors.New("the first events were read")
	err = stream.Run(func([]binlog.Event) error { return errRead })
	if !errors.Is(err, errRead) {
		return fmt.Errorf("%s is not between two transactions; take the position from SHOW BINLOG EVENTS (%w)", position, err)
	}
	return nil
}

func resolvePosition(conn *source.Conn, position change.Position) (binlog.ResumePoint, error) {
	if err := checkPositionExists(conn, position); err != nil {
		return binlog.ResumePoint{}, err
	}
	return binlog.GetResumePoint(conn, position)
}

// checkPositionExists rejects a mistyped position, which the stream would report as a failure of the source.
func checkPositionExists(conn *source.Conn, position change.Position) error {
	if _, err := conn.GetBinlogEnd(); err != nil {
		return err
	}
	fileEnds, err := conn.ListBinlogs()
	if err != nil {
		return err
	}
	index := slices.IndexFunc(fileEnds, func(fileEnd change.Position) bool { return fileEnd.File == position.File })
	if index < 0 {
		return fmt.Errorf("the source has no binlog %q; take the name from SHOW BINARY LOGS", position.File)
	}
	size := fileEnds[index].Offset
	if position.Offset < source.FirstEventOffset || position.Offset > size {
		return fmt.Errorf("%s has the offsets %d to %d, and not %d", position.File, source.FirstEventOffset, size, position.Offset)
	}
	return nil
}
