package feed

import (
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/schema/value"
)

// maxCachedTableMaps bounds the cache: each change of a table's columns makes a new table map.
const maxCachedTableMaps = 20_000

// decoderCache holds the decoders for each table map. Most table maps have none.
type decoderCache struct {
	tracker      *schematracker.Tracker
	metadata     *value.ServerMetadata
	logsCascades bool
	// generation is the tracker's when the cache was last cleared.
	generation uint64
	decoders   map[*binlog.Table][]boundDecoder
}

// boundDecoder decodes the events of one table map for one table of a space.
type boundDecoder struct {
	rowcodec.Decoder
	table *schematracker.Table
	// isCascade is set when the events are those of an ancestor of table.
	isCascade bool
}

func newDecoderCache(options Options) decoderCache {
	return decoderCache{
		tracker:      options.Tracker,
		metadata:     options.Metadata,
		logsCascades: options.LogsCascades,
		decoders:     map[*binlog.Table][]boundDecoder{},
	}
}

// decode appends the changes of a rows event to buffer.
func (c *decoderCache) decode(event *binlog.Event, buffer *change.Buffer) {
	mayHideCascades := !event.NoForeignKeyChecks && (!event.LogsCascades || !c.logsCascades)
	if mayHideCascades && c.tracker.HasNewParents() && event.Rows.Action != rowcodec.Inserted {
		c.tracker.RecordRowChange(event.Table.Name)
	}
	decoders := c.getDecoders(event.Table)
	for i := range decoders {
		decoder := &decoders[i]
		if decoder.isCascade && !mayHideCascades {
			continue
		}
		buffer.EventStart = len(buffer.Changes)
		if err := decoder.Decode(&event.Rows, buffer); err != nil {
			buffer.Changes = buffer.Changes[:buffer.EventStart]
			decoder.table.RecordMismatch(err)
		}
		if decoder.isCascade {
			decoder.table.RecordAncestorRows(event.Rows.Action, buffer.Changes[buffer.EventStart:])
		} else {
			decoder.table.RecordRows(event.Rows.Action, buffer.Changes[buffer.EventStart:])
		}
	}
}

func (c *decoderCache) getDecoders(tableMap *binlog.Table) []boundDecoder {
	if c.generation != c.tracker.GetGeneration() || len(c.decoders) >= maxCachedTableMaps {
		clear(c.decoders)
		c.generation = c.tracker.GetGeneration()
	}
	decoders, isCached := c.decoders[tableMap]
	if isCached {
		return decoders
	}
	name := c.tracker.NormalizeCase(tableMap.Name)
	for _, table := range c.tracker.FindTables(name) {
		created, err := c.newDecoders(table, name, tableMap)
		if err != nil {
			table.RecordMismatch(err)
		}
		decoders = append(decoders, created...)
	}
	c.decoders[tableMap] = decoders
	return decoders
}

// newDecoders binds table to tableMap, which describes the table itself, an ancestor, or both.
func (c *decoderCache) newDecoders(table *schematracker.Table, name ddl.Name, tableMap *binlog.Table) ([]boundDecoder, error) {
	if tableMap.Err != nil {
		return nil, tableMap.Err
	}
	var decoders []boundDecoder
	if table.Name == name {
		decoder, err := rowcodec.NewDecoder(table.Bound, tableMap.Columns)
		if err != nil {
			return nil, err
		}
		table.RecordMatch()
		decoders = append(decoders, boundDecoder{Decoder: decoder, table: table})
	}
	decoder, err := rowcodec.NewCascadeDecoder(table.Bound, name, tableMap.Columns, c.metadata)
	if err != nil {
		return nil, err
	}
	if decoder != nil {
		decoders = append(decoders, boundDecoder{Decoder: decoder, table: table, isCascade: true})
	}
	return decoders, nil
}
