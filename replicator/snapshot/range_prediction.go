package snapshot

import (
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
)

// predictedRangeFraction is the part of its row limit that a predicted range has. The rest is for concurrent inserts and larger rows.
const predictedRangeFraction = 0.75

// predictRangeEnd looks up a key at which the range of request can end, and reports it through OnPrediction.
// It returns nil if the range has no predicted end. Any key divides a table correctly, so this needs no watermark.
func predictRangeEnd(conn *source.Conn, request *Request) (rowcodec.Cursor, error) {
	job := request.Job
	if request.OnPrediction == nil || job == nil || job.Phase != resync.CopyRows {
		return nil, nil
	}
	table := mapping.ApplyCutoffs(selectRangeTables(request), request.Cutoffs)[0]
	// A table that fits in its first chunk needs no prediction.
	if job.Cursor == nil {
		return nil, nil
	}
	builder := rowcodec.NewRangeEndBuilder(table, job.Cursor)
	if builder == nil {
		return nil, nil
	}
	statement, err := builder.BuildRangeEndQuery(max(1, int(predictedRangeFraction*float64(request.RowLimit))))
	if err != nil {
		return nil, err
	}
	var end rowcodec.Cursor
	err = conn.StreamWithoutWatermark(table, statement, func(cells [][]byte) { end = builder.ExtractCursor(cells) })
	if source.IsServerError(err) {
		// The read of the range handles the same error.
		return nil, nil
	}
	if err != nil || end == nil {
		return nil, err
	}
	predicted := *job
	predicted.AdvanceCursor(end)
	request.OnPrediction(&predicted)
	return end, nil
}
