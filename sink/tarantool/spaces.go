package tarantool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// Describe looks up spaces, by name or id, and the *_call functions.
func (c *Conn) Describe(ctx context.Context, spaces, functions []string) (sink.Instance, error) {
	return call[sink.Instance](ctx, c, "describe.describe_instance",
		c.config.PositionKey, parseReference(c.config.PositionSpace), parseReferences(spaces), copyAsArray(functions), c.config.SourceName)
}

// spaceDefinition is SpaceDefinition in lua/spaces.lua.
type spaceDefinition struct {
	Reference       any               `msgpack:"reference"`
	Name            string            `msgpack:"name"`
	Reserved        []uint32          `msgpack:"reserved"`
	Format          []formatField     `msgpack:"format"`
	Primary         indexDefinition   `msgpack:"primary"`
	Indexes         []indexDefinition `msgpack:"indexes"`
	WindowIndexes   []indexDefinition `msgpack:"window_indexes"`
	HasCalls        bool              `msgpack:"has_calls"`
	HasJoins        bool              `msgpack:"has_joins"`
	HasKeyConflicts bool              `msgpack:"has_key_conflicts"`
	HasSummaries    bool              `msgpack:"has_summaries"`
	BucketField     int               `msgpack:"bucket_field,omitempty"`
	Rebuild         bool              `msgpack:"rebuild"`
	Source          *sourceDefinition `msgpack:"source,omitempty"`
}

type formatField struct {
	Name     string `msgpack:"name"`
	Type     string `msgpack:"type"`
	Nullable bool   `msgpack:"is_nullable"`
}

type indexPart struct {
	Field     int    `msgpack:"field"`
	Path      string `msgpack:"path,omitempty"`
	Type      string `msgpack:"type"`
	Collation string `msgpack:"collation,omitempty"`
	Nullable  bool   `msgpack:"is_nullable"`
	// Folds is set for a part of a unique index whose Collation only approximates the source's.
	Folds *collationFolds `msgpack:"folds,omitempty"`
}

type indexDefinition struct {
	Name   string      `msgpack:"name"`
	Type   string      `msgpack:"type"`
	Unique bool        `msgpack:"unique"`
	Parts  []indexPart `msgpack:"parts"`
}

func defineIndexPart(space *mapping.Space, number int) indexPart {
	part := indexPart{Field: number + 1, Type: space.Fields[number].Type}
	if part.Type == "any" {
		part.Type = "scalar"
	}
	return part
}

// defineInternalIndexPart returns a part of an index that only the daemon uses. fields has the types of the space's fields.
func defineInternalIndexPart(space *mapping.Space, fields []mapping.Field, number int) indexPart {
	part := defineIndexPart(&mapping.Space{TupleLayout: mapping.TupleLayout{Fields: fields}}, number)
	part.Nullable = !slices.Contains(space.Key, number)
	if part.Nullable && !space.IsManaged && fields[number].DeclaredType == "" {
		// Tuples from before the space was mapped may have any type in the field.
		part.Type = "scalar"
	}
	return part
}

func defineSecondaryIndex(space *mapping.Space, index mapping.Index) (indexDefinition, error) {
	definition := indexDefinition{Name: index.Name, Type: index.Type, Unique: index.Unique}
	hasPath := false
	for _, text := range index.Parts {
		resolved, err := space.ResolveIndexPart(text)
		if err != nil {
			return definition, fmt.Errorf("index %s %w", index.Name, err)
		}
		number := resolved.Field
		part := defineIndexPart(space, number)
		part.Nullable = index.Type != "hash" && !slices.Contains(space.Key, number)
		if len(resolved.Steps) > 0 {
			hasPath = true
			part.Path = strings.Join(resolved.Steps, "")
			part.Type = "scalar"
		}
		if part.Type == "string" || part.Type == "scalar" {
			part.Collation = space.Fields[number].Collation
			if index.Collation != nil {
				part.Collation = *index.Collation
			} else if index.Unique && part.Collation != "" {
				part.Folds = encodeFolds(space.Fields[number].SourceCollation)
			}
		}
		definition.Parts = append(definition.Parts, part)
	}
	if hasPath {
		// lua/collated.lua separates colliding keys only in an index on whole fields.
		for i := range definition.Parts {
			definition.Parts[i].Folds = nil
		}
	}
	return definition, nil
}

func defineSpace(space *mapping.Space, fields []mapping.Field, indexes []mapping.Index, reservedIDs []uint32) (spaceDefinition, error) {
	definition := spaceDefinition{
		Reference:       parseReference(space.Name),
		Name:            cmp.Or(strings.ReplaceAll(space.GetRootMapping().Table, "*", ""), "space"),
		Reserved:        reservedIDs,
		Primary:         indexDefinition{Type: "tree", Unique: true},
		Indexes:         []indexDefinition{},
		WindowIndexes:   defineWindowIndexes(space, fields),
		HasCalls:        space.HasCalls(),
		HasJoins:        space.IsFlattened(),
		HasKeyConflicts: space.MayHaveKeyConflicts(),
		HasSummaries:    space.View != nil && space.View.HasSummaries(),
		BucketField:     getBucketField(space),
		Source:          defineSource(space, fields),
	}
	for number, field := range fields {
		isNullable := !slices.Contains(space.Key, number) && !space.IsBucketField(number)
		definition.Format = append(definition.Format, formatField{Name: field.Name, Type: field.Type, Nullable: isNullable})
	}
	retyped := &mapping.Space{TupleLayout: mapping.TupleLayout{Fields: fields, Key: space.Key}}
	for _, number := range space.Key {
		definition.Primary.Parts = append(definition.Primary.Parts, defineIndexPart(retyped, number))
	}
	for _, index := range indexes {
		secondary, err := defineSecondaryIndex(retyped, index)
		if err != nil {
			return definition, fmt.Errorf("prepare space %s: %w", space.Name, err)
		}
		definition.Indexes = append(definition.Indexes, secondary)
	}
	definition.Indexes = append(definition.Indexes, defineLookupIndexes(space, fields)...)
	return definition, nil
}

// EnsureSpace creates or alters a space to have fields and indexes. With rebuild, it is emptied first.
func (l *Lease) EnsureSpace(ctx context.Context, space *mapping.Space, fields []mapping.Field, indexes []mapping.Index, rebuild bool) (sink.SpaceInfo, error) {
	definition, err := defineSpace(space, fields, indexes, l.reservedIDs)
	if err != nil {
		return sink.SpaceInfo{}, err
	}
	definition.Rebuild = rebuild
	info, err := call[sink.SpaceInfo](ctx, l.conn, "prepare.ensure_space", l.slot, l.epoch, definition)
	if err != nil {
		return info, fmt.Errorf("prepare space %s: %w", space.Name, err)
	}
	return info, nil
}
