// Package mapping decides which column goes to which field of a space, and binds table versions to codecs.
package mapping

import (
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/value"
)

// Spec is a mapping as configured, or as compiled from a query. Only the latter is stored.
type Spec struct {
	Line                               int `msgpack:"-"`
	schema.Pattern                     `msgpack:",inline"`
	Space                              string   `msgpack:"-"` // a name or a decimal id, as typed
	Columns                            []Column `msgpack:"columns"`
	KeyFields                          []int    `msgpack:"-"`
	Where                              string   `msgpack:"where"`
	InsertCall, UpdateCall, DeleteCall string   `msgpack:"-"`
	// UniqueColumns must have a unique key, because a join relies on it.
	UniqueColumns []string `msgpack:"unique_columns"`
	// SourceName is the value of SourceNameColumn. It is empty if the space does not store that.
	SourceName string `msgpack:"source_name,omitempty"`
}

// The pseudo-columns, which hold the name of a row's table or database.
const (
	TableNameColumn    = "$table"
	DatabaseNameColumn = "$database"
)

// Column is one entry of a mapping's columns.
type Column struct {
	Line   int      `msgpack:"-"`
	Name   string   `msgpack:"name"`
	As     string   `msgpack:"-"`
	Path   string   `msgpack:"path"`
	Type   string   `msgpack:"-"` // a Tarantool field type in lower case, or ""
	Field  *int     `msgpack:"-"` // from 0; nil for the next free one
	Key    bool     `msgpack:"-"` // a pseudo-column that is part of the key
	OnNull *Literal `msgpack:"-"`
	// Expression is SQL on the table's columns, which takes the place of Name.
	Expression string           `msgpack:"expression"`
	Comparison value.Comparison `msgpack:"comparison"`
	// Format, if set, is the value.Column.GetFormat that the plan relies on.
	Format string `msgpack:"format"`
}

// IsPlain reports whether the field holds the whole value of the column Name, as a reader would get it.
func (c *Column) IsPlain() bool {
	return c.Path == "" && c.Expression == "" && c.Comparison.IsReversible()
}

// Literal is a value written in the configuration file.
type Literal struct {
	Value any    // string, int64, uint64 (only above the range of int64), float64 or bool
	Text  string // as typed
}

// SpaceOptions holds the settings of one mapped space.
type SpaceOptions struct {
	Line        int
	ReplaceNull map[int]Literal // by field number, from 0
	Indexes     []Index         // in configured order
	// Query is the SELECT that defines the space, or "" for a space of mappings.
	Query     string
	QueryLine int // the line of the configuration file that has the first line of Query
	// Key names the fields of Query that identify a tuple; nil selects the root table's primary key.
	Key []string
	// Fields holds the Type and OnNull of the fields of Query that As names.
	Fields []Column
	// SourceName is the value of SourceNameColumn, if Query names that.
	SourceName string
	// Sharding is nil for a space that is whole on each target.
	Sharding *ShardingOptions
}

// Index is a secondary index that the daemon maintains.
type Index struct {
	Line      int
	Name      string
	Parts     []string // field names
	Unique    bool
	Type      string  // tree or hash
	Collation *string // nil follows the column
}
