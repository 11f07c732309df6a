package preflight

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/sink"
	"github.com/replicatord/replicatord/sink/tarantool"
)

// MaxConcurrentTargets bounds the connections that a command opens to the source for its targets.
const MaxConcurrentTargets = 8

// Inspection is a preflight on its own connections. It acquires no lease and changes nothing.
type Inspection struct {
	*Report
	Input
	// Sink is nil, like Source, if its server is unreachable.
	Sink   *tarantool.Conn
	Stored sink.StoredState
	// TargetError is the one of Problems, if any, that kept the target from being read.
	TargetError error
}

// Inspect connects to the servers of input.Config, and runs the checks that are possible.
// An unreachable server is one of the problems.
func Inspect(ctx context.Context, input Input) *Inspection {
	i := &Inspection{Input: input, Report: new(Report)}
	i.Records = new(state.Records)
	targetErr := i.openTarget(ctx)
	i.TargetError = targetErr
	sourceErr := i.openSource(ctx)
	report, runErr := Run(i.Input)
	if runErr == nil {
		i.Report = report
	}
	failures := slices.DeleteFunc([]error{runErr, sourceErr, targetErr}, func(err error) bool { return err == nil })
	i.Problems = append(failures, i.Problems...)
	if runErr == nil && targetErr == nil && !i.ReadOnly {
		i.checkSharing(ctx)
	}
	if runErr != nil || !i.ForceTableChecks {
		return i
	}
	if sourceErr == nil {
		i.checkStream(ctx)
	}
	if sourceErr == nil && !i.IsVerification {
		i.checkScanHost(ctx)
	}
	if targetErr == nil && !i.ReadOnly {
		i.checkPositionKey(ctx)
		i.checkLeftovers(ctx)
	}
	return i
}

// InspectTargets is Inspect for several targets, whose connections it closes. It adds the targets
// to registry, and a problem for each one that duplicates another.
func InspectTargets(ctx context.Context, inputs []Input, registry *TargetRegistry) []*Inspection {
	inspections := make([]*Inspection, len(inputs))
	var group errgroup.Group
	group.SetLimit(MaxConcurrentTargets)
	for index, input := range inputs {
		group.Go(func() error {
			inspections[index] = Inspect(ctx, input)
			inspections[index].Close()
			return nil
		})
	}
	_ = group.Wait()
	for _, i := range inspections {
		if err := registry.Register(i.Config.Tarantool.TargetName, i.Sink, i.TargetError); err != nil {
			i.Problems = append(i.Problems, err)
		}
	}
	return inspections
}

func (i *Inspection) openTarget(ctx context.Context) (err error) {
	i.Sink, err = DialTarget(ctx, i.Config.Tarantool, i.ReadOnly)
	if err != nil {
		return err
	}
	i.Target, err = DescribeTarget(ctx, i.Config, i.Sink)
	if err != nil {
		return err
	}
	i.Stored, err = i.Sink.LoadState(ctx)
	if err != nil {
		return err
	}
	records, err := state.DecodeRecords(&i.Stored)
	if err != nil {
		return err
	}
	i.Records = records
	return nil
}

func (i *Inspection) openSource(ctx context.Context) (err error) {
	i.Source, err = source.Dial(ctx, i.Config.MySQL)
	if err != nil {
		return err
	}
	i.Metadata = i.Source.Server.NewMetadata()
	return nil
}

// checkStream opens the binlog, which is the only reliable test of the privilege to read it.
func (i *Inspection) checkStream(ctx context.Context) {
	stream, err := binlog.OpenAtEnd(ctx, i.Config.MySQL, i.Source)
	if err == nil {
		stream.Close()
		return
	}
	// checkServer has already reported a binlog end that cannot be read.
	if _, endErr := i.Source.GetBinlogEnd(); !errorclass.IsPermanent(endErr) {
		i.ServerProblems = append(i.ServerProblems, err)
	}
}

// checkPositionKey finds a binlog_pos_key that another configuration file uses for other spaces.
func (i *Inspection) checkPositionKey(ctx context.Context) {
	if err := i.Sink.CheckLeaseRequest(ctx, NewLeaseRequest(i.Config, i.Target, "")); err != nil {
		i.Problems = append(i.Problems, err)
	}
}

// checkSharing finds the spaces that the daemon cannot share with those of other sources.
func (i *Inspection) checkSharing(ctx context.Context) {
	if i.Config.MySQL.Name == "" || len(i.Problems) > 0 {
		return
	}
	for _, space := range i.Spaces {
		if err := i.Sink.CheckSharing(ctx, space.Space, space.Plan.Fields, space.NeedsTruncation); err != nil {
			i.Problems = append(i.Problems, fmt.Errorf("%s:%d: %w", i.Config.Path, space.Line, err))
		}
	}
}

// Close closes the connections.
func (i *Inspection) Close() {
	i.Sink.Close()
	i.Source.Close()
}
