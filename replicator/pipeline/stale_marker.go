package pipeline

import (
	"context"

	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/sink"
)

// MarkSpacesStale makes the planned spaces that have stored state stale for reason, when no stream
// can be opened. The next session that streams compares their tables with the source and resyncs them.
func MarkSpacesStale(ctx context.Context, writer sink.Writer, checkpoint sink.Checkpoint, planned []*planner.Space, reason string) error {
	batch := writer.NewBatch(0)
	for _, space := range planned {
		stored := space.Stored
		if stored.Resync == nil || stored.Resync.SchemaError == reason {
			continue
		}
		tables := tableList{}
		for _, tableState := range stored.Tables {
			tables[tableState.ID] = table{TableState: tableState}
		}
		updated := *stored.Resync
		updated.Restart(resync.NewFullScan("the source was running with no binlog", tables.listIDs()))
		updated.NeedsDiscovery = true
		updated.SchemaError = reason
		batch.PutRecord(sink.KindResync, space.Info.ID, "", state.EncodeResync(&updated))
		batch.PutRecord(sink.KindSpace, space.Info.ID, "", buildSpaceRecord(space.Space, &updated, &resync.Progress{}))
	}
	if batch.GetOperationCount() == 0 {
		return nil
	}
	inFlight := writer.Send(batch, checkpoint)
	select {
	case <-inFlight.Done():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	_, err := inFlight.AwaitResult()
	return err
}
