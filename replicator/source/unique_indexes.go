package source

import (
	"strconv"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
)

// uniqueIndex is a unique index as information_schema describes it.
type uniqueIndex struct {
	schema.UniqueKey
	isHash     bool
	isNullable bool
}

var uniqueIndexesQuery = &catalogQuery{
	selectList: "INDEX_NAME, COLUMN_NAME, NULLABLE, INDEX_TYPE, `COLLATION`, SUB_PART /*M!100600 , IGNORED */",
	view:       "STATISTICS",
	suffix:     " AND NON_UNIQUE = 0 ORDER BY INDEX_NAME <> 'PRIMARY', INDEX_NAME, SEQ_IN_INDEX",
}

// readUniqueIndexes returns the unique indexes of the table name, the primary key first.
func (c *Conn) readUniqueIndexes(name ddl.Name) ([]uniqueIndex, error) {
	rows, err := c.queryTable(uniqueIndexesQuery, name)
	if err != nil {
		return nil, err
	}
	var indexes []uniqueIndex
	for _, row := range rows {
		if len(indexes) == 0 || indexes[len(indexes)-1].Name != row[0] {
			indexes = append(indexes, uniqueIndex{UniqueKey: schema.UniqueKey{Name: row[0], Order: schema.SortedIndex}})
		}
		index := &indexes[len(indexes)-1]
		prefixLength, _ := strconv.Atoi(row[5])
		index.Columns = append(index.Columns, row[1])
		index.Parts = append(index.Parts, schema.IndexPart{IsDescending: row[4] == "D", PrefixLength: prefixLength})
		index.isHash = row[3] == "HASH"
		index.isNullable = index.isNullable || row[2] == "YES"
		// An invisible index of MySQL is usable, because the session sets use_invisible_indexes.
		isIgnored := len(row) > 6 && row[6] == "YES"
		if index.isHash || row[4] == "" || isIgnored {
			index.Order = schema.UnsortedIndex
		}
	}
	return indexes, nil
}
