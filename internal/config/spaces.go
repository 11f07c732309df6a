package config

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/replicatord/replicatord/internal/suggest"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

// maxKeyFieldCount is the number of columns that an index of MariaDB can have, twice that of MySQL.
const maxKeyFieldCount = 32

type spaceSettings struct {
	Name        spaceReference        `key:"@"`
	Query       string                `key:"query"`
	Key         []identifier          `key:"key"`
	Fields      []fieldSettings       `key:"fields"`
	ReplaceNull []replacementSettings `key:"replace_null"`
	Indexes     []indexSettings       `key:"indexes"`
	ShardingKey []identifier          `key:"sharding_key"`
	Sharded     bool                  `key:"sharded"`
}

// fieldSettings is one entry of fields, written NAME: {type: TYPE, on_null: VALUE}.
type fieldSettings struct {
	Name   identifier       `key:"@"`
	Type   fieldType        `key:"type"`
	OnNull *mapping.Literal `key:"on_null"`
}

// replacementSettings is one entry of replace_null, written FIELD: {TYPE: VALUE}.
type replacementSettings struct {
	Field    fieldNumber `key:"@"`
	String   identifier  `key:"string"`
	Str      identifier  `key:"str"`
	Integer  string      `key:"integer"`
	Int      string      `key:"int"`
	Unsigned string      `key:"unsigned"`
}

type indexSettings struct {
	Name      identifier   `key:"@"`
	Parts     []identifier `key:"parts"`
	Unique    bool         `key:"unique"`
	Type      indexType    `key:"type"`
	Collation *string      `key:"collation"`
}

func buildSpaces(r *report, spaces []spaceSettings, specs []mapping.Spec) map[string]mapping.SpaceOptions {
	isMapped := map[string]bool{}
	for _, spec := range specs {
		isMapped[spec.Space] = true
	}
	hasDefinition := len(specs) > 0 || slices.ContainsFunc(spaces, spaceSettings.hasQuery)
	optionsByName := map[string]mapping.SpaceOptions{}
	for i, s := range spaces {
		path := appendPathIndex("spaces", i)
		name := string(s.Name)
		options := s.buildOptions(r, path)
		switch {
		case isMapped[name] && s.hasQuery():
			r.addError(path+".query", "defines a space that mappings also define; remove the query, or the mappings of that space")
		case isMapped[name] || s.hasQuery():
			s.addQuery(r, path, &options)
			optionsByName[name] = options
		case r.locations[path+".query"].line != 0:
			r.rejectValue(path+".query", "is empty; give it a value, as in query: SELECT id, login FROM app.users")
		case r.invalidPaths[path+".query"]:
			// A misspelling of the key is already reported.
		case isDigits(name) && len(options.Indexes) == 0:
			// Configuration files of the C++ daemon keep entries for spaces that they no longer map.
		case hasDefinition && !r.isFull():
			r.addError(path, "is not the space of any mapping, and has no query; add a query, write the name as the mapping does, or remove it%s",
				suggest.FormatHint(name, slices.Sorted(maps.Keys(isMapped))))
		}
	}
	return optionsByName
}

func (s spaceSettings) buildOptions(r *report, path string) mapping.SpaceOptions {
	options := mapping.SpaceOptions{Line: r.getLine(path)}
	if len(s.ReplaceNull) > 0 {
		options.ReplaceNull = map[int]mapping.Literal{}
	}
	for i, replacement := range s.ReplaceNull {
		options.ReplaceNull[int(replacement.Field)] = replacement.buildLiteral(r, appendPathIndex(path+".replace_null", i))
	}
	for i, index := range s.Indexes {
		options.Indexes = append(options.Indexes, index.buildIndex(r, appendPathIndex(path+".indexes", i)))
	}
	return options
}

func (s spaceSettings) hasQuery() bool { return strings.TrimSpace(s.Query) != "" }

// addQuery sets the query in options, with the settings that only a query accepts.
func (s spaceSettings) addQuery(r *report, path string, options *mapping.SpaceOptions) {
	if !s.hasQuery() {
		if len(s.Key) > 0 {
			r.addError(path+".key", "needs a query; in a mapping, use key_fields")
		}
		if len(s.Fields) > 0 {
			r.addError(path+".fields", "needs a query; in a mapping, set type and on_null in columns")
		}
		return
	}
	options.Query = s.Query
	options.QueryLine = r.locations[path+".query"].valueLine
	for i, name := range s.Key {
		if schema.ContainsName(options.Key, string(name)) {
			r.addError(appendPathIndex(path+".key", i), "is repeated; name each field once")
			return
		}
		options.Key = append(options.Key, string(name))
		if len(options.Key) > maxKeyFieldCount {
			r.addError(path+".key", "has over %d fields, which no index of the source has; list the columns of one unique key", maxKeyFieldCount)
			return
		}
	}
	for i, field := range s.Fields {
		options.Fields = append(options.Fields, mapping.Column{
			Line:   r.getLine(appendPathIndex(path+".fields", i)),
			As:     string(field.Name),
			Type:   string(field.Type),
			OnNull: field.OnNull,
		})
	}
}

func (s replacementSettings) buildLiteral(r *report, path string) mapping.Literal {
	typeNames := slices.DeleteFunc([]string{"string", "str", "integer", "int", "unsigned"}, func(typeName string) bool {
		typePath := joinPath(path, typeName)
		return r.locations[typePath].line == 0 && !r.invalidPaths[typePath]
	})
	if len(typeNames) != 1 {
		r.addError(path, `needs one type and its value; write it as in {unsigned: 0}, {integer: -1} or {string: ""}`)
		return mapping.Literal{}
	}
	typeName := typeNames[0]
	text := cmp.Or(string(s.String), string(s.Str), s.Integer, s.Int, s.Unsigned)
	if typeName == "string" || typeName == "str" {
		return mapping.Literal{Value: text, Text: text}
	}
	signed, err := strconv.ParseInt(text, 10, 64)
	if err == nil && (signed >= 0 || typeName != "unsigned") {
		return mapping.Literal{Value: signed, Text: text}
	}
	unsigned, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		r.addError(joinPath(path, typeName), "must be an integer up to %d, negative only for integer", uint64(math.MaxUint64))
	}
	return mapping.Literal{Value: unsigned, Text: text}
}

func (s indexSettings) buildIndex(r *report, path string) mapping.Index {
	r.requireValue(path+".parts", "parts: [login]")
	index := mapping.Index{
		Line:      r.getLine(path),
		Name:      string(s.Name),
		Unique:    s.Unique,
		Type:      cmp.Or(string(s.Type), "tree"),
		Collation: s.Collation,
	}
	isListed := map[identifier]bool{}
	for i, part := range s.Parts {
		if isListed[part] {
			r.addError(appendPathIndex(path+".parts", i), "is repeated; name each field once")
		}
		isListed[part] = true
		index.Parts = append(index.Parts, string(part))
	}
	if index.Type == "hash" && !index.Unique {
		r.addError(path, "is a hash index, which Tarantool requires to be unique; add unique: true, or use type: tree")
	}
	return index
}
