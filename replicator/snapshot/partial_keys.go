package snapshot

import (
	"bytes"
	"slices"

	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
)

// maxResolvedKeys bounds the keys that the partial keys of one chunk stand for.
const maxResolvedKeys = 8192

// ResolvedKeys are the keys that match a chunk's partial keys; see rowcodec.IsPartialKey.
type ResolvedKeys struct {
	Keys [][]byte
	// IsTruncated is set if there are more, or one cannot be converted.
	IsTruncated bool
}

// resolvePartialKeys must follow ReadKeys. It sets c.Resolved, and leaves the entries of the partial keys unchanged.
func (c *Chunk) resolvePartialKeys(conn *source.Conn, tables []*mapping.BoundTable) error {
	keysByTable := map[*mapping.BoundTable][][]byte{}
	for i := range c.Entries {
		entry := &c.Entries[i]
		if !rowcodec.IsPartialKey(entry.Space, entry.Key) {
			continue
		}
		clear(entry.Parts)
		children := slices.DeleteFunc(slices.Clone(tables), func(table *mapping.BoundTable) bool { return !rowcodec.HasForeignKeyFor(table, entry.Key) })
		if len(children) == 0 {
			// The foreign key has been dropped since.
			children = tables
		}
		for _, table := range children {
			keysByTable[table] = append(keysByTable[table], entry.Key)
		}
	}
	for table, partialKeys := range keysByTable {
		keyCount := len(c.Resolved.Keys)
		err := c.retryWithMasks(func() error {
			c.Resolved.Keys = c.Resolved.Keys[:keyCount]
			return c.readMatchingKeys(conn, table, partialKeys)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Chunk) readMatchingKeys(conn *source.Conn, table *mapping.BoundTable, partialKeys [][]byte) error {
	builder := rowcodec.NewSelectBuilder(table, true)
	limit := maxResolvedKeys - len(c.Resolved.Keys)
	buildStatement := func() (string, error) { return builder.BuildPartialKeyQuery(partialKeys, limit+1), nil }
	rowCount := 0
	return c.streamRows(conn, builder, buildStatement, func(cells [][]byte) {
		c.SourceRowCount++
		rowCount++
		row := builder.ConvertRow(cells)
		switch {
		case rowCount > limit || row.Kind == change.ConversionError:
			c.Resolved.IsTruncated = true
		case row.Kind != change.NoChange:
			c.Resolved.Keys = append(c.Resolved.Keys, bytes.Clone(row.Key))
		}
	})
}
