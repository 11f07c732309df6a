package tarantool

import (
	"context"
	"fmt"
	"strings"

	"github.com/replicatord/replicatord/schema/mapping"
)

// sourceDefinition is Source in lua/shared_spaces.lua.
type sourceDefinition struct {
	Name     string   `msgpack:"name"`
	Value    string   `msgpack:"value"`
	Layout   []string `msgpack:"layout"`
	HasCalls bool     `msgpack:"has_calls"`
}

// defineSource returns the daemon's part of space, or nil unless the space is shareable. fields has the types of its fields.
func defineSource(space *mapping.Space, fields []mapping.Field) *sourceDefinition {
	if !space.IsShareable() {
		return nil
	}
	var keyNames []string
	for _, number := range space.Key {
		keyNames = append(keyNames, fields[number].Name)
	}
	source := &sourceDefinition{
		Name:     space.GetRootMapping().SourceName,
		Value:    string(space.EncodeSourceValue()),
		Layout:   []string{"the key (" + strings.Join(keyNames, ", ") + ")"},
		HasCalls: space.HasCalls(),
	}
	for number, field := range fields {
		source.Layout = append(source.Layout, fmt.Sprintf("field %d (%s %s)", number, field.Name, field.Type))
	}
	return source
}

// CheckSharing returns the error, if any, with which EnsureSpace would refuse space because of the daemons of
// other sources, or of tuples under another mysql.name. It changes nothing.
func (c *Conn) CheckSharing(ctx context.Context, space *mapping.Space, fields []mapping.Field, rebuild bool) error {
	definition := spaceDefinition{Reference: parseReference(space.Name), Source: defineSource(space, fields), Rebuild: rebuild}
	_, err := call[bool](ctx, c, "sharing.check_definition", c.config.PositionKey, definition)
	return err
}
