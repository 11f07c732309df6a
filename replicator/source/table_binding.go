package source

import (
	"errors"
	"fmt"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/collation"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// NewMetadata returns an empty cache of the metadata that converting this server's values requires.
func (s Server) NewMetadata() *value.ServerMetadata {
	return value.NewServerMetadata(s.IsMariaDB, s.TimeZone)
}

// BindTable loads the metadata of a stored or projected version, and binds it to tableMapping. Any
// error other than a connection error is a TableError.
func (c *Conn) BindTable(tableMapping *mapping.Mapping, id uint32, version schema.TableVersion, metadata *value.ServerMetadata) (*mapping.BoundTable, error) {
	if err := c.checkColumnGrants(&version.Table); err != nil {
		return nil, err
	}
	if !version.Table.IsComplete && (tableMapping.Space.IsFlattened() || version.Table.HasGeneratedColumn()) {
		// If the table is missing or differs, the stream reaches that DDL later.
		current, err := c.DescribeTable(version.Table.Name)
		if err == nil {
			version.Table = version.Table.CompleteFrom(&current)
		} else if !IsTableError(err) {
			return nil, err
		}
	}
	isFormat1 := version.Table.HasUnknownIndexOrder()
	if isFormat1 {
		if err := c.completeUniqueKeys(&version.Table); err != nil {
			return nil, err
		}
	}
	if err := c.describeExpressions(tableMapping, &version, metadata); err != nil {
		return nil, err
	}
	err := c.loadMetadata(func(query value.Querier) error {
		return errors.Join(version.LoadMetadata(metadata, query), loadJoinCollations(tableMapping, collation.Querier(query)))
	})
	if err != nil {
		return nil, err
	}
	boundTable, err := tableMapping.BindTable(id, version, metadata)
	if err != nil {
		return nil, TableError{err}
	}
	if err := c.checkFilterCollations(boundTable); err != nil {
		return nil, err
	}
	if _, err := c.ReadCutoffs(tableMapping.ListTimeWindows()); err != nil {
		return nil, err
	}
	if isFormat1 {
		if err := c.checkFormat1Scan(boundTable); err != nil {
			return nil, err
		}
	}
	return boundTable, nil
}

// loadJoinCollations loads the collations in which the mapping's columns are joined, which may be those of another table.
func loadJoinCollations(tableMapping *mapping.Mapping, query collation.Querier) error {
	for _, column := range tableMapping.Columns {
		if column.Comparison.Collation == "" {
			continue
		}
		if err := collation.Load(column.Comparison.Collation, query); err != nil {
			return err
		}
	}
	return nil
}

// loadMetadata calls load with a Querier for the connection. Any error other than a connection error is a TableError.
func (c *Conn) loadMetadata(load func(value.Querier) error) error {
	var connectionErr error
	err := load(func(statement string) ([][][]byte, error) {
		rows, err := c.Query(statement)
		if err != nil && !IsServerError(err) {
			connectionErr = err
		}
		return rows, err
	})
	if connectionErr != nil {
		return connectionErr
	}
	if err != nil {
		return TableError{err}
	}
	return nil
}

// collationErrorCodes are ER_CANT_AGGREGATE_2COLLATIONS, _3COLLATIONS and _NCOLLATIONS,
// ER_CANNOT_CONVERT_STRING and ER_IMPOSSIBLE_STRING_CONVERSION.
var collationErrorCodes = []uint16{1267, 1270, 1271, 3854, 3988}

// checkFilterCollations returns a TableError if the source cannot compare the strings in the filter
// of boundTable, so that every scan would fail.
func (c *Conn) checkFilterCollations(boundTable *mapping.BoundTable) error {
	if boundTable.Filter == nil {
		return nil
	}
	_, err := c.Query("SELECT " + boundTable.Filter.GetSQL() + " FROM " + schema.QuoteName(boundTable.Version.Table.Name) + " LIMIT 0")
	switch {
	case IsServerError(err, collationErrorCodes...):
		return TableError{fmt.Errorf("where, on %s: a string has a character outside its column's character set, or two columns have incompatible "+
			"collations (%w); remove that comparison, or convert the columns to one utf8mb4 collation", boundTable.FormatName(), err)}
	case IsServerError(err):
		// The table may be locked, or differ from a stored version. A scan reports such errors.
		return nil
	}
	return err
}

// ReadBoundTable reads the current definition of the table name, and binds it to tableMapping.
func (c *Conn) ReadBoundTable(tableMapping *mapping.Mapping, id uint32, name ddl.Name, metadata *value.ServerMetadata) (*mapping.BoundTable, error) {
	version, err := c.ReadTableVersion(name)
	if err != nil {
		return nil, err
	}
	return c.BindTable(tableMapping, id, tableMapping.ProjectColumns(version), metadata)
}
