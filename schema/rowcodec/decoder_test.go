package rowcodec

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// newDecoders returns the decoder of a filtered table (id, n, body, price, at, doc),
// whose doc is not mapped, and that of a parent of the same columns, which cascades to it.
func newDecoders(tb testing.TB) (decoder, cascade Decoder) {
	table := schema.Table{Name: ddl.Name{Database: "shop", Table: "t"}, UniqueKeys: []schema.UniqueKey{{Name: schema.PrimaryKey, Columns: []string{"id"}}}}
	for i, column := range []string{"id tinyint", "n tinyint", "body mediumblob", "price decimal(4,2)", "at datetime(3)", "doc json"} {
		name, definition, _ := strings.Cut(column, " ")
		baseType, _, _ := strings.Cut(definition, "(")
		table.Columns = append(table.Columns, value.Column{Name: name, Type: baseType, Definition: definition, IsNullable: i > 0})
	}
	metadata, err := value.ParseColumnMetadata([]byte{
		mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_NEWDECIMAL, mysql.MYSQL_TYPE_DATETIME2, mysql.MYSQL_TYPE_JSON,
	}, []byte{3, 4, 2, 3, 4})
	require.NoError(tb, err)
	parent := table
	parent.Name.Table = "parent"
	table.ForeignKeys = []ddl.ForeignKey{{Columns: []string{"id"}, Parent: parent.Name, ParentColumns: []string{"id"}, OnDelete: ddl.Cascade, OnUpdate: ddl.Cascade}}

	mappings := []mapping.Spec{{Columns: []mapping.Column{{Name: "id"}, {Name: "n"}, {Name: "body", Type: "string"}, {Name: "price"}, {Name: "at"}}}}
	env := value.NewServerMetadata(false, "+00:00")
	mappings[0].Where = "n > 0"
	layout, err := mapping.NewTupleLayout(mappings, []*schema.Table{&table}, mapping.SpaceOptions{}, mapping.ExistingFormat{IsManaged: true})
	require.NoError(tb, err)
	space, err := mapping.NewSpace("s", layout, mappings)
	require.NoError(tb, err)
	boundTable, err := space.Mappings[0].BindTable(1, schema.TableVersion{Table: table, Ancestors: []schema.Table{parent}}, env)
	require.NoError(tb, err)
	decoder, err = NewDecoder(boundTable, metadata)
	require.NoError(tb, err)
	cascade, err = NewCascadeDecoder(boundTable, parent.Name, metadata, env)
	require.NoError(tb, err)
	return decoder, cascade
}

// newFullImage returns an image of every column, with NULL in those after body.
func newFullImage(id, n byte, body string) []byte {
	return append([]byte{0b111000, id, n, byte(len(body)), 0, 0}, body...)
}

func newRows(action Action, before, after byte, images ...[]byte) Rows {
	return Rows{Action: action, Before: []byte{before}, After: []byte{after}, Images: slices.Concat(images...)}
}

const allColumns, idOnly, nOnly, bodyOnly = 0b111111, 0b1, 0b10, 0b100

var decoderCases = map[string]struct {
	rows     Rows
	expected []string
}{
	"insert":         {newRows(Inserted, allColumns, allColumns, newFullImage(1, 5, "a"), newFullImage(2, 0, "b")), []string{`Insert [1] 5 "a" null null`}},
	"no change":      {newRows(Updated, allColumns, allColumns, newFullImage(1, 5, "a"), newFullImage(1, 5, "a")), nil},
	"new key":        {newRows(Updated, allColumns, allColumns, newFullImage(1, 5, "a"), newFullImage(2, 5, "a")), []string{"Delete [1]", `Insert [2] 5 "a" null null`}},
	"out of filter":  {newRows(Updated, allColumns, allColumns, newFullImage(1, 5, "a"), newFullImage(1, 0, "a")), []string{"Delete [1]"}},
	"into filter":    {newRows(Updated, allColumns, allColumns, newFullImage(1, 0, "a"), newFullImage(1, 5, "a")), []string{`Insert [1] 5 "a" null null`}},
	"minimal":        {newRows(Updated, idOnly, bodyOnly, []byte{0, 1}, []byte{0, 1, 0, 0, 'b'}), []string{`Patch [1] - "b" - -`}},
	"minimal filter": {newRows(Updated, idOnly, nOnly, []byte{0, 1}, []byte{0, 5}), []string{"InvalidateKey [1]"}},
	"partial JSON":   {newRows(PartialUpdate, allColumns, allColumns, newFullImage(1, 5, "a"), []byte{1, 1}, newFullImage(1, 6, "a")), []string{`Update [1] 6 "a" null null`}},
	"elided value":   {newRows(Inserted, allColumns, allColumns, []byte{0b111000, 1, 5, 0xff, 0xff, 0xff}), []string{"InvalidateKey [1]"}},
	"no key":         {newRows(Deleted, nOnly, nOnly, []byte{0, 5}), []string{"InvalidateTable"}},
}

func describeChange(c change.Change) string {
	words := []string{[]string{"NoChange", "Insert", "Update", "Patch", "Delete", "InvalidateKey", "ConversionError", "InvalidatePrefix", "InvalidateTable"}[c.Kind]}
	if len(c.Key) > 0 {
		words = append(words, value.FormatValue(c.Key))
	}
	if c.Kind.IsFullRow() || c.Kind == change.Patch {
		for _, packed := range mapping.SplitValues(c.Values, len(c.Table.Mapping.Fields)) {
			if change.IsUnchanged(packed) {
				words = append(words, "-")
			} else {
				words = append(words, value.FormatValue(packed))
			}
		}
	}
	return strings.Join(words, " ")
}

func TestRowImagesBecomeChanges(t *testing.T) {
	decoder, _ := newDecoders(t)
	for name, c := range decoderCases {
		var changes change.Buffer
		require.NoError(t, decoder.Decode(&c.rows, &changes), name)
		var actual []string
		for _, rowChange := range changes.Changes {
			actual = append(actual, describeChange(rowChange))
		}
		require.Equal(t, c.expected, actual, name)
		c.rows.Images = c.rows.Images[:len(c.rows.Images)-1]
		require.ErrorIs(t, decoder.Decode(&c.rows, &changes), ErrMalformed, name)
	}
}

// FuzzDecoders checks that every output is well-formed, since tuples are built from it unchecked.
func FuzzDecoders(f *testing.F) {
	for _, c := range decoderCases {
		f.Add(uint8(c.rows.Action), c.rows.Before, c.rows.After, c.rows.Images)
	}
	f.Add(uint8(Inserted), []byte{allColumns}, []byte{allColumns}, []byte("\x00\x01\x05\x00\x00\x00\x81\x02\x99\xb2\xd2\x71\x40\x00\x0a\x00\x00\x00\x00"))
	rowDecoder, cascade := newDecoders(f)
	f.Fuzz(func(t *testing.T, action uint8, before, after, images []byte) {
		var changes change.Buffer
		for _, decoder := range []Decoder{rowDecoder, cascade} {
			if err := decoder.Decode(&Rows{Action: Action(action % 4), Before: before, After: after, Images: images}, &changes); err != nil {
				require.ErrorIs(t, err, ErrMalformed)
			}
		}
		require.LessOrEqual(t, changes.GetByteCount(), 64*len(images))
		for _, c := range changes.Changes {
			if c.Kind.IsFullRow() || c.Kind == change.Patch {
				entry := change.KeyChange{Space: c.Table.Mapping.Space, Key: c.Key, Parts: []change.MappingChange{{Kind: c.Kind, Values: c.Values}}}
				rest, err := msgp.Skip(entry.AppendTuple(nil))
				require.NoError(t, err)
				require.Empty(t, rest)
			}
		}
	})
}

func FuzzImageParser(f *testing.F) {
	f.Add([]byte{mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_JSON}, []byte{1}, uint8(PartialUpdate), []byte{1}, []byte{2}, []byte{0, 7, 1, 1, 0, 1, 'x'})
	f.Fuzz(func(t *testing.T, types, metadataBlock []byte, action uint8, before, after, images []byte) {
		metadata, err := value.ParseColumnMetadata(types, metadataBlock)
		if err != nil || len(metadata) > mapping.MaxFields {
			return
		}
		table := schema.Table{Columns: make([]value.Column, len(metadata))}
		for i := range table.Columns {
			table.Columns[i].Definition = fmt.Sprintf("time(%d)", i%8)
		}
		parser, err := newImageParser(&table, metadata)
		require.NoError(t, err)
		for column := range metadata {
			parser.selectColumn(&table, column)
		}
		count := 0
		_ = parser.forEachRow(&Rows{Action: Action(action % 4), Before: before, After: after, Images: images}, func() {
			count++
			require.LessOrEqual(t, count, len(images), "a row takes at least a byte")
		})
	})
}
