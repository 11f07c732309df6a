package verify

import (
	"fmt"
	"sync"

	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/rowcodec"
)

// changeTracker records which parts of some keys the binlog writes.
type changeTracker struct {
	stream   *binlog.Stream
	server   source.Server
	space    *planner.Space
	decoders map[*binlog.Table][]rowcodec.Decoder
	buffer   change.Buffer
	// changes has an entry for each tracked key.
	changes change.Coalescer

	// progress guards the stream's cursor, changes and streamErr, and is signaled after each block.
	progress  *sync.Cond
	streamErr error
	isStopped bool
}

func startChangeTracker(stream *binlog.Stream, server source.Server, space *planner.Space, keys [][]byte) *changeTracker {
	t := &changeTracker{stream: stream, server: server, space: space, decoders: map[*binlog.Table][]rowcodec.Decoder{}, progress: sync.NewCond(new(sync.Mutex))}
	for _, key := range keys {
		t.changes.GetOrInsert(space.Space, key)
	}
	go func() {
		err := stream.Run(t.handleEvents)
		t.progress.L.Lock()
		defer t.progress.L.Unlock()
		t.streamErr = err
		t.progress.Signal()
	}()
	return t
}

// waitForPosition stops the tracker once the stream has reached position, and returns the changes.
func (t *changeTracker) waitForPosition(position change.Position) (*change.Coalescer, error) {
	t.progress.L.Lock()
	defer t.progress.L.Unlock()
	for !t.stream.Cursor.GetPosition().IsAtOrAfter(position) {
		if t.streamErr != nil {
			return nil, t.streamErr
		}
		t.progress.Wait()
	}
	t.isStopped = true
	return &t.changes, nil
}

func (t *changeTracker) handleEvents(events []binlog.Event) error {
	t.progress.L.Lock()
	defer t.progress.L.Unlock()
	defer t.progress.Signal()
	for i := 0; i < len(events) && !t.isStopped; i++ {
		switch event := &events[i]; {
		case event.Kind.IsBoundary():
			t.stream.Cursor.Advance(&event.End)
		case event.Kind == binlog.Rows:
			if err := t.recordRows(event); err != nil {
				return fmt.Errorf("a table has changed; verify again: %w", err)
			}
		}
	}
	return nil
}

func (t *changeTracker) recordRows(event *binlog.Event) error {
	decoders, err := t.getDecoders(event.Table)
	if err != nil {
		return err
	}
	t.buffer.Reset()
	for _, decoder := range decoders {
		if err := decoder.Decode(&event.Rows, &t.buffer); err != nil {
			return err
		}
	}
	for _, rowChange := range t.buffer.Changes {
		if !rowChange.Kind.IsSingleRow() || t.changes.Find(t.space.Space, rowChange.Key) == nil {
			continue
		}
		if !rowChange.Kind.IsWrite() {
			// Like a Delete, it may have changed every field.
			rowChange.Kind = change.Delete
		}
		t.changes.Add(&rowChange)
	}
	return nil
}

func (t *changeTracker) getDecoders(tableMap *binlog.Table) ([]rowcodec.Decoder, error) {
	decoders, isCached := t.decoders[tableMap]
	if isCached {
		return decoders, nil
	}
	for _, table := range t.space.Tables {
		if table.Version.Table.Name != t.server.NormalizeCase(tableMap.Name) {
			continue
		}
		decoder, err := rowcodec.NewDecoder(table, tableMap.Columns)
		if err != nil {
			return nil, err
		}
		decoders = append(decoders, decoder)
	}
	t.decoders[tableMap] = decoders
	return decoders, nil
}
