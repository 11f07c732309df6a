package config

import (
	"strings"

	"github.com/replicatord/replicatord/schema/mapping"
)

// assignSourceName gives mysql.name to the target, and to the mappings and queries that name $source.
// The others do not depend on it, so setting it causes no resync.
func (c *Config) assignSourceName(r *report) {
	c.Tarantool.SourceName = c.MySQL.Name
	for i := range c.Mappings {
		spec := &c.Mappings[i]
		if !spec.HasSourceColumn() {
			continue
		}
		spec.SourceName = c.MySQL.Name
		if spec.SourceName == "" && !r.invalidPaths["mysql.name"] {
			r.addAtLine(spec.Line, mapping.ErrNoSourceName.Error())
		}
	}
	for name, options := range c.Spaces {
		if strings.Contains(options.Query, mapping.SourceNameColumn) {
			options.SourceName = c.MySQL.Name
			c.Spaces[name] = options
		}
	}
}
