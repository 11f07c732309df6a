package preflight

import (
	"errors"
	"fmt"
	"slices"

	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/query"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/schema/view"
)

// compileFunc compiles a space whose fields are those of layout.
type compileFunc func(layout mapping.TupleLayout) (*view.Plan, error)

// planQuery plans a space that a query defines, and reports whether it has read the tables.
func (c *checker) planQuery(space *planner.Space) (isRead bool, err error) {
	statement, err := query.Parse(space.Options.Query)
	c.addQueryProblems(space, err)
	if err != nil || c.Source == nil {
		return false, nil
	}
	versions := map[schema.Pattern][]schema.TableVersion{}
	tables := map[ddl.Name]*schema.Table{}
	for _, name := range statement.ListTables() {
		if schema.Pattern(name).HasWildcard() {
			c.addProblem(space.Line, fmt.Errorf("a query cannot read %s, because a * is a wildcard only in mappings; name one table", schema.FormatName(name)))
			continue
		}
		version, err := c.Source.ReadTableVersion(c.Source.Server.NormalizeCase(name))
		if source.IsTableError(err) {
			c.addProblem(space.Line, err)
			continue
		} else if err != nil {
			return false, err
		}
		c.addProblem(space.Line, c.Source.CheckDatabasesAreLogged(&version))
		tables[name] = &version.Table
		versions[schema.Pattern(version.Table.Name)] = []schema.TableVersion{version}
	}
	if len(tables) < len(statement.ListTables()) {
		return false, nil
	}
	q, err := statement.Resolve(tables, query.Options{Key: space.Options.Key, IsMariaDB: c.Source.Server.IsMariaDB})
	if err != nil {
		c.addQueryProblems(space, err)
		return false, nil
	}
	layout, columns, err := space.NewQueryLayout(q)
	if err != nil {
		c.addProblem(space.Line, err)
		return false, nil
	}
	catalog := &sourceCatalog{conn: c.Source, metadata: c.Metadata, spaceName: space.Reference}
	err = c.compileSpace(space, layout, versions, func(layout mapping.TupleLayout) (*view.Plan, error) { return view.Compile(q, columns, layout, catalog) })
	return true, errors.Join(err, catalog.connectionErr)
}

// addQueryProblems adds each part of err, which may be nil, at its position in the configuration file.
func (c *checker) addQueryProblems(space *planner.Space, err error) {
	for _, part := range errorclass.Split(err) {
		line := space.Line
		if queryError, isLocated := errors.AsType[*query.Error](part); isLocated {
			line += queryError.Line - 1
		}
		c.addProblem(line, fmt.Errorf("the query of space %s, %w", space.Reference, part))
	}
}

// compileSpace compiles space and binds its tables. After `resync --allow-truncate`, a field whose type no longer fits gets another.
func (c *checker) compileSpace(space *planner.Space, layout mapping.TupleLayout, versions map[schema.Pattern][]schema.TableVersion, compile compileFunc) error {
	problemCount := len(c.Problems)
	err := c.tryCompileSpace(space, layout, versions, compile)
	if err == nil && len(c.Problems) > problemCount && space.Stored.AllowsTruncation() {
		c.Problems = c.Problems[:problemCount]
		layout.Fields = slices.Clone(layout.Fields)
		for i := range layout.Fields {
			layout.Fields[i].Type = ""
		}
		err = c.tryCompileSpace(space, layout, versions, compile)
	}
	if err == nil && len(c.Problems) == problemCount {
		space.ResolveCompiledTypes(planner.FormatAuxiliaryPrefix(c.Config))
	}
	return err
}

func (c *checker) tryCompileSpace(space *planner.Space, layout mapping.TupleLayout, versions map[schema.Pattern][]schema.TableVersion, compile compileFunc) error {
	compiled, err := compile(layout)
	if err == nil {
		err = space.SetCompiled(compiled)
	}
	if err != nil {
		c.addProblem(space.Line, fmt.Errorf("space %s: %w", space.Reference, err))
		return nil
	}
	for _, mapped := range append([]*planner.Space{space}, space.Hidden...) {
		var matched [][]schema.TableVersion
		for _, tableMapping := range mapped.Mappings {
			matched = append(matched, versions[tableMapping.Pattern])
		}
		if err := c.bindTables(mapped, matched); err != nil {
			return err
		}
	}
	return nil
}

// sourceCatalog implements view.Catalog.
type sourceCatalog struct {
	conn      *source.Conn
	metadata  *value.ServerMetadata
	spaceName string
	// connectionErr is the last error that the query did not cause.
	connectionErr error
}

func (c *sourceCatalog) recordError(err error) error {
	if err != nil && !source.IsTableError(err) {
		c.connectionErr = err
	}
	return err
}

func (c *sourceCatalog) DescribeExpression(table *schema.Table, sql string) (value.Column, error) {
	column, err := c.conn.DescribeExpression(table, sql, c.metadata)
	return column, c.recordError(err)
}

func (c *sourceCatalog) EvaluateOnNullRow(table *schema.Table, column mapping.Column, field mapping.Field, isManaged bool) ([]byte, error) {
	result, err := c.DescribeExpression(table, column.Expression)
	if err != nil {
		return nil, err
	}
	space := mapping.Space{Name: c.spaceName, TupleLayout: mapping.TupleLayout{Fields: []mapping.Field{field}, IsManaged: isManaged}}
	codec, err := space.NewFieldCodec(0, result, value.Options{Comparison: column.Comparison, Path: column.Path, Null: field.NullReplacement}, c.metadata)
	if err != nil {
		return nil, err
	}
	packed, err := c.conn.ReadNullRowValue(table.Name, codec, c.metadata)
	return packed, c.recordError(err)
}
