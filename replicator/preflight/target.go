package preflight

import (
	"errors"
	"fmt"
	"slices"

	"github.com/replicatord/replicatord/internal/suggest"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

func (c *checker) checkTarget() {
	c.checkPrivilege(c.Target.Denied)
	if c.Target.Conflict != "" {
		c.Problems = append(c.Problems, errors.New(c.Target.Conflict))
	}
	for _, name := range c.Target.Undefined {
		c.addWarning("function %s is not defined in Tarantool, and the daemon will halt when it is first needed; define it, or remove the *_call", name)
	}
	engine := NewLeaseRequest(c.Config, c.Target, "").Engine
	for i, space := range c.Spaces {
		c.checkSpace(space, c.Spaces[:i], engine)
		if space.Space != nil {
			c.checkFormat(space)
			c.checkIndexes(space)
		}
	}
}

// checkPrivilege reports denial, which is Tarantool's message or empty, with the grant that fixes it.
func (c *checker) checkPrivilege(denial string) {
	if denial != "" && !c.ReadOnly {
		c.Problems = append(c.Problems, errors.New(sink.ExplainDenial(denial, c.Target.User)))
	}
}

// checkSpace finds the reasons why space cannot be written, whatever its fields are.
func (c *checker) checkSpace(space *planner.Space, precedingSpaces []*planner.Space, engine string) {
	line := space.Line
	info := &space.Info
	c.checkPrivilege(info.Denied)
	// An internal space is described with no ID. Another daemon's space may be read.
	if info.Conflict != "" && (info.ID == 0 || !c.ReadOnly) {
		c.addProblem(line, errors.New(info.Conflict))
	}
	if info.ID == 0 {
		return
	}
	duplicateIndex := slices.IndexFunc(precedingSpaces, func(other *planner.Space) bool { return other.Info.ID == info.ID })
	if duplicateIndex >= 0 {
		c.addProblem(line, fmt.Errorf("%s and %s are the same space; use one of them in every mapping", precedingSpaces[duplicateIndex].Reference, space.Reference))
	}
	if info.Engine != engine {
		c.addProblem(line, fmt.Errorf("space %s uses %s and another %s, but one transaction must write them all; use one engine", space.Reference, info.Engine, engine))
	}
	if len(info.Indexes) > 0 && info.Indexes[0].IsDerivedKey {
		c.addProblem(line, fmt.Errorf("the primary index of space %s has a collation or a path, so different keys would overwrite each other; recreate it without", space.Reference))
	}
}

// checkFormat finds the constraints of an existing space that would reject the mapping's tuples.
func (c *checker) checkFormat(space *planner.Space) {
	line := space.Line
	fields := space.Plan.Fields
	if count := space.Info.FieldCount; count != 0 && count != len(fields) {
		c.addProblem(line, fmt.Errorf("space %s has field_count %d, and the mapping fills %d fields; change one of them", space.Reference, count, len(fields)))
	}
	for _, field := range fields {
		if field.DeclaredType == "datetime" && c.Target.Version != "" && !c.Target.Datetime {
			c.addProblem(line, fmt.Errorf("%s is declared datetime, which Tarantool has from 2.10 on, and this is %s; use string, or unsigned for a TIMESTAMP", field.SourceColumn, c.Target.Version))
		}
	}
	for _, constraint := range space.Info.Fields {
		number := constraint.Number
		switch {
		case constraint.Required && slices.Contains(space.Plan.RemovedFields, number) && (number >= len(fields) || fields[number].IsNullable()):
			c.addProblem(line, fmt.Errorf("the format or an index of space %s requires field %d (from 0), whose column is removed; make it nullable there, or drop that index", space.Reference, number))
		case !constraint.Required || space.Info.IsManaged || slices.Contains(space.Key, number):
		case number >= len(fields):
			c.addProblem(line, fmt.Errorf("space %s requires field %d (from 0), which no column fills; map one, or make the field nullable", space.Reference, number))
		case !fields[number].IsNullable():
		case fields[number].SourceColumn == "":
			c.addProblem(line, fmt.Errorf("space %s requires field %d (from 0), which no column fills; set replace_null, or make the field nullable", space.Reference, number))
		case mayBeNull(space, number):
			c.addWarning("%s can be NULL, and space %s rejects a tuple without field %d; set on_null, or make the field nullable", fields[number].SourceColumn, space.Reference, number)
		}
	}
}

func mayBeNull(space *planner.Space, number int) bool {
	field := &space.Plan.Fields[number]
	isColumnNullable := slices.ContainsFunc(space.Tables, func(table *mapping.BoundTable) bool { return table.MayBeNull(number) })
	return field.IsNullable() && (space.View != nil && !slices.Contains(space.Key, number) || field.MappingIndex > 0 || isColumnNullable)
}

func (c *checker) checkIndexes(space *planner.Space) {
	primaryName := "primary"
	if len(space.Info.Indexes) > 0 {
		primaryName = space.Info.Indexes[0].Name
	}
	collations := c.Target.Collations
	var parts []indexPart
	for _, index := range c.Config.Spaces[space.Reference].Indexes {
		if index.Name == primaryName {
			c.addProblem(index.Line, fmt.Errorf("%s is the primary index of space %s; give this one another name", index.Name, space.Reference))
		}
		if index.Collation != nil && *index.Collation != "" && collations != nil && !slices.Contains(collations, *index.Collation) {
			c.addProblem(index.Line, fmt.Errorf("this Tarantool has no collation %q%s", *index.Collation, suggest.FormatHint(*index.Collation, collations)))
		}
		for _, text := range index.Parts {
			part, err := checkIndexPart(space, index, text, parts)
			c.addProblem(index.Line, err)
			if err == nil {
				parts = append(parts, part)
			}
		}
	}
}

// indexPart is a valid part of a configured index.
type indexPart struct {
	mapping.IndexPart
	text, indexName string
}

// checkIndexPart resolves text, a part of index. precedingParts are those of the space's indexes so far.
func checkIndexPart(space *planner.Space, index mapping.Index, text string, precedingParts []indexPart) (indexPart, error) {
	resolved, err := space.Plan.ResolveIndexPart(text)
	if err != nil {
		return indexPart{}, fmt.Errorf("space %s %w", space.Reference, err)
	}
	part := indexPart{IndexPart: resolved, text: text, indexName: index.Name}
	field := space.Plan.Fields[part.Field]
	hasPath := len(part.Steps) > 0
	switch {
	case !hasPath && (field.Type == "map" || field.Type == "array"):
		return part, fmt.Errorf("field %s holds a document, which cannot be indexed; index a value inside it, as in %[1]s.key or \"%[1]s[*]\"", text)
	case hasPath && field.Type != "any" && field.Type != part.GetDocumentType():
		return part, fmt.Errorf("the index part %s needs a field of type %s or any, and %s is %s; change the path, or the field's type",
			text, part.GetDocumentType(), field.Name, field.Type)
	case index.Type == "hash" && hasPath:
		return part, fmt.Errorf("%s can be missing, which a hash index cannot hold; use a tree", text)
	case index.Type == "hash" && mayBeNull(space, part.Field):
		return part, fmt.Errorf("field %s can be NULL, which a hash index cannot hold; use a tree, or set on_null", text)
	}
	for _, other := range precedingParts {
		if err := part.checkCompatibility(other); err != nil {
			return part, err
		}
	}
	return part, nil
}

func (p indexPart) checkCompatibility(other indexPart) error {
	areMultikey := len(p.GetArrayPath()) > 0 && len(other.GetArrayPath()) > 0
	switch {
	case p.ConflictsWith(other.IndexPart):
		return fmt.Errorf("the index parts %s and %s need different structures in one field; remove one, or map the document to a second field", other.text, p.text)
	case p.indexName != other.indexName:
	case p.Field == other.Field && slices.Equal(p.Steps, other.Steps):
		return fmt.Errorf("the index parts %s and %s are the same value; remove one", other.text, p.text)
	case areMultikey && (p.Field != other.Field || !slices.Equal(p.GetArrayPath(), other.GetArrayPath())):
		return fmt.Errorf("the index parts %s and %s read different arrays, and an index can read only one; give each its own index", other.text, p.text)
	}
	return nil
}
