package verify

import (
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/sink"
)

// readCutoffs returns the stored cutoffs of the time windows of space, or the source's where none is stored.
func readCutoffs(conn *source.Conn, space *planner.Space) (timewindow.Cutoffs, error) {
	cutoffs, err := conn.ReadCutoffs(space.TimeWindows)
	if err != nil || space.Stored.Resync == nil {
		return cutoffs, err
	}
	return cutoffs.Override(space.Stored.Resync.Cutoffs), nil
}

// discardExpired removes from fetched, and from the chunks that were read for the same keys, what is outside the
// windows at the cutoffs of fetched. It returns false if those precede the cutoffs at which the chunks were read.
func (c *confirmer) discardExpired(fetched *sink.Fetched, chunks ...*snapshot.Chunk) (areChunksComplete bool) {
	cutoffs := c.cutoffs.Override(fetched.Cutoffs)
	areChunksComplete = !cutoffs.IsBefore(c.cutoffs)
	c.cutoffs = cutoffs
	if len(c.space.Tables) == 0 {
		return areChunksComplete
	}
	bounds := c.space.Tables[0].EncodeBounds(cutoffs)
	for i, stored := range fetched.Tuples {
		if tuple, _ := mapping.SplitTuple(nil, stored); bounds.IsTupleExpired(tuple) {
			fetched.Tuples[i] = nil
		}
	}
	for _, chunk := range chunks {
		for _, entry := range chunk.Entries {
			if root := &entry.Parts[0]; root.Kind.IsFullRow() && bounds.ExcludesRow(entry.Space, entry.Key, root.Values) {
				root.Kind = change.Delete
			}
		}
	}
	return areChunksComplete
}
