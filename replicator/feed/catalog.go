package feed

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// SourceCatalog is the Catalog of a MySQL server. It connects for each call, because discoveries are rare.
type SourceCatalog struct {
	Settings config.MySQL
	Server   source.Server
	Metadata *value.ServerMetadata
}

// ReadTables implements Catalog.
func (c *SourceCatalog) ReadTables(ctx context.Context, discoveries []*schematracker.Discovery) (change.Position, error) {
	highWatermark, err := c.readAll(ctx, discoveries)
	if errors.Is(err, source.ErrOtherServer) {
		return highWatermark, err
	}
	if err != nil {
		for _, discovery := range discoveries {
			discovery.Result = schematracker.DiscoveryResult{ReadError: err}
		}
	}
	return highWatermark, nil
}

func (c *SourceCatalog) readAll(ctx context.Context, discoveries []*schematracker.Discovery) (change.Position, error) {
	conn, err := c.Server.Redial(ctx, c.Settings)
	if err != nil {
		return change.Position{}, err
	}
	defer conn.Close()
	loggingErr := checkChangesAreLogged(conn)
	defer conn.ShareDescriptions()()
	for _, discovery := range discoveries {
		for _, tableMapping := range discovery.Space.Mappings {
			conn.ExpectNamedTable(tableMapping.Pattern)
		}
	}
	for _, discovery := range discoveries {
		err := loggingErr
		if err == nil {
			err = c.readSpace(conn, discovery)
		}
		switch {
		case source.IsTableError(err):
			discovery.Result.SchemaError = err
		case source.IsServerError(err):
			discovery.Result.ReadError = err
			discovery.Result.IsLockTimeout = source.IsServerError(err, mysql.ER_LOCK_WAIT_TIMEOUT)
		case err != nil:
			return change.Position{}, err
		}
	}
	return conn.GetBinlogEnd()
}

// checkChangesAreLogged returns a source.TableError if the binlog may lack changes to any table.
func checkChangesAreLogged(conn *source.Conn) error {
	if _, err := conn.GetBinlogEnd(); err != nil {
		return err
	}
	settings, err := conn.ReadSettings()
	if err != nil {
		return err
	}
	return conn.CheckChangesAreLogged(settings)
}

func (c *SourceCatalog) readSpace(conn *source.Conn, discovery *schematracker.Discovery) error {
	for _, tableMapping := range discovery.Space.Mappings {
		names, err := listUndescribedTables(conn, tableMapping, discovery.Tracked[tableMapping.Index])
		if err != nil {
			return err
		}
		if tableMapping.HasWildcard() {
			conn.ExpectTables(names)
		}
		for _, name := range names {
			result := &discovery.Result
			table := change.TableRef{MappingIndex: tableMapping.Index, Name: name}
			bound, err := conn.ReadBoundTable(tableMapping, 0, name, c.Metadata)
			if err == nil {
				err = conn.CheckDatabasesAreLogged(&bound.Version)
			}
			switch {
			case err == nil:
				result.Tables = append(result.Tables, bound)
			case tableMapping.HasWildcard() && source.IsServerError(err, mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR):
				result.Missing = append(result.Missing, table)
			default:
				result.FailedTable = table
				return err
			}
		}
	}
	return readNewParents(conn, discovery)
}

// readNewParents omits a parent that cannot be described. If a foreign key still references it,
// the description of the child has already failed.
func readNewParents(conn *source.Conn, discovery *schematracker.Discovery) error {
	versions := map[ddl.Name]schema.TableVersion{}
	discovery.Result.ParentVersions = versions
	for _, name := range discovery.NewParents {
		version, err := conn.ReadTableVersion(name)
		if err == nil {
			versions[name] = version
		} else if !source.IsTableError(err) {
			return err
		}
	}
	return nil
}

// listUndescribedTables returns the tables of tableMapping that must be described. These include
// the tracked tables that the catalog does not list: it omits a table that may not be read, and
// one whose CREATE or RENAME is logged but not yet committed.
func listUndescribedTables(conn *source.Conn, tableMapping *mapping.Mapping, tracked map[ddl.Name]bool) ([]ddl.Name, error) {
	listed, err := conn.ListTables(tableMapping.Pattern)
	if err != nil {
		return nil, err
	}
	unlisted := maps.Clone(tracked)
	for _, name := range listed {
		delete(unlisted, name)
	}
	names := slices.DeleteFunc(listed, func(name ddl.Name) bool { return tracked[name] })
	return slices.AppendSeq(names, maps.Keys(unlisted)), nil
}
