package rowcodec

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
)

// IsPartialKey reports whether key has nil for some of its values. It then stands for the rows
// that ON UPDATE CASCADE has given the other values.
func IsPartialKey(space *mapping.Space, key []byte) bool {
	return len(space.Key) > 1 && slices.ContainsFunc(space.SplitKey(key), msgp.IsNil)
}

// HasForeignKeyFor reports whether a foreign key of table, and so an index, has the columns for which partialKey has values.
func HasForeignKeyFor(table *mapping.BoundTable, partialKey []byte) bool {
	var columns []string
	for i, part := range table.Mapping.Space.SplitKey(partialKey) {
		if encoder := &table.KeyEncoders[i]; encoder.Codec != nil && !msgp.IsNil(part) {
			columns = append(columns, table.Version.Table.Columns[encoder.Column].Name)
		}
	}
	return slices.ContainsFunc(table.Version.Table.ForeignKeys, func(key ddl.ForeignKey) bool {
		return !slices.ContainsFunc(key.Columns, func(name string) bool { return !schema.ContainsName(columns, name) })
	})
}

// BuildPartialKeyQuery returns a SELECT for up to limit rows that match any of partialKeys. It
// returns "" if the table cannot contain such a row.
func (b *SelectBuilder) BuildPartialKeyQuery(partialKeys [][]byte, limit int) string {
	var conditions []string
	for _, key := range partialKeys {
		if condition := b.buildPartialKeyCondition(key); condition != "" {
			conditions = append(conditions, condition)
		}
	}
	if conditions == nil {
		return ""
	}
	return fmt.Sprintf("%s WHERE %s LIMIT %d", b.buildSelect(""), strings.Join(conditions, " OR "), limit)
}

func (b *SelectBuilder) buildPartialKeyCondition(partialKey []byte) string {
	var terms []string
	for i, part := range b.table.Mapping.Space.SplitKey(partialKey) {
		reader := &b.keyReaders[i]
		switch {
		case msgp.IsNil(part):
		case reader.Codec != nil:
			literal, ok := reader.Codec.FormatKeyLiteral(part)
			if !ok {
				return ""
			}
			terms = append(terms, reader.Codec.BuildComparison("=", literal))
		case !bytes.Equal(part, reader.Constant):
			return ""
		}
	}
	return strings.Join(terms, " AND ")
}
