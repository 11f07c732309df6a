package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/replicatord/replicatord/internal/suggest"
	"github.com/replicatord/replicatord/schema/mapping"
)

const (
	nullTag       = "!!null"
	maxMergeDepth = 16
	// maxValueCount bounds the configuration after its aliases and merges are expanded.
	maxValueCount = 100_000
)

var (
	errNotDecoded    = errors.New("the configuration file is not decoded")
	firstWordPattern = regexp.MustCompile(`^[^\pL\pN]*[\pL\pN_.-]*`)
)

// yamlCodec replaces viper's YAML codec, which would turn 0123 into 83 and lose the lines. Scalars stay
// text, and maps with user-chosen names become lists, since viper lower-cases keys. The codec reports
// unknown keys and wrong shapes, and leaves them out, so that Unmarshal still finds the other errors.
type yamlCodec struct {
	report       *report
	tagPositions map[position]bool
	valueCount   int
	textSize     int
}

// mapEntry is one key of a YAML map, with its value.
type mapEntry struct {
	key, value *yaml.Node
	line       int
}

// Encode implements viper.Encoder. The daemon never writes its configuration.
func (*yamlCodec) Encode(map[string]any) ([]byte, error) { return nil, errors.ErrUnsupported }

// Decode implements viper.Decoder. When it fails, c.report has the cause.
func (c *yamlCodec) Decode(text []byte, output map[string]any) error {
	c.tagPositions = scanIndicators(c.report, text)
	if c.tagPositions == nil {
		return errNotDecoded
	}
	root := parseDocument(c.report, text)
	if root == nil {
		return errNotDecoded
	}
	c.report.locations[""] = location{line: root.Line}
	c.convertSection(root, "", reflect.TypeFor[settings](), output)
	if c.isOverLimit() {
		return errNotDecoded
	}
	return nil
}

func (c *yamlCodec) isOverLimit() bool {
	return c.valueCount > maxValueCount || c.textSize > maxFileSize
}

// countNode adds node's children and text to the expanded size, and reports whether that is within the limits.
func (c *yamlCodec) countNode(node *yaml.Node, path string) bool {
	if c.isOverLimit() {
		return false
	}
	c.valueCount += len(node.Content)
	c.textSize += len(node.Value)
	if c.isOverLimit() {
		c.report.addAtLine(c.report.getLine(path), fmt.Sprintf("the configuration file expands to over %d keys and values, or %d bytes; "+
			"use fewer aliases, or split the mappings between daemons", maxValueCount, maxFileSize))
	}
	return !c.isOverLimit()
}

// convertNode records the line of path, and returns node in the form that Unmarshal expects for target.
// It returns nil for an empty or invalid value.
func (c *yamlCodec) convertNode(node *yaml.Node, line int, path string, target reflect.Type) any {
	node = resolveAlias(node)
	isEmpty := c.isEmpty(node, target)
	c.report.locations[path] = location{line: line, isSet: !isEmpty, valueLine: getValueLine(node)}
	switch {
	case target == reflect.TypeFor[Secret]():
		return c.convertPassword(node, path)
	case target == reflect.TypeFor[*mapping.Literal]():
		if c.convertScalar(node, path) == nil || node.ShortTag() == nullTag {
			return nil
		}
		return parseLiteral(node)
	case isEmpty:
		return nil
	case target.Kind() == reflect.Struct:
		section := map[string]any{}
		c.convertSection(node, path, target, section)
		return section
	case target.Kind() == reflect.Slice:
		return c.convertList(node, path, target)
	default:
		return c.convertScalar(node, path)
	}
}

// isEmpty reports whether node has no value. The word null is a value where an identifier or a password is expected.
func (c *yamlCodec) isEmpty(node *yaml.Node, target reflect.Type) bool {
	switch {
	case node.Kind == yaml.SequenceNode:
		return len(node.Content) == 0 && target.Kind() == reflect.Slice
	case node.Kind != yaml.ScalarNode || c.hasCustomTag(node):
		return false
	case node.ShortTag() == nullTag && strings.EqualFold(node.Value, "null"):
		return !slices.Contains(typesWithoutNull, findScalarType(target))
	default:
		return node.Value == "" || node.ShortTag() == nullTag
	}
}

// hasCustomTag detects a value whose start the parser has consumed: it reads "!deleted" as empty, and "! deleted" as "deleted".
func (c *yamlCodec) hasCustomTag(node *yaml.Node) bool {
	if node.Style&yaml.TaggedStyle != 0 {
		return node.Tag != "!!str"
	}
	return c.tagPositions[position{node.Line, node.Column}]
}

func (c *yamlCodec) convertScalar(node *yaml.Node, path string) any {
	switch {
	case node.Kind != yaml.ScalarNode:
		c.report.rejectValue(path, "must be one value, not a list or map; quote it if it contains : [ or {")
	case c.hasCustomTag(node):
		c.report.rejectValue(path, "starts with !, which YAML reads as a tag; put the value in quotes")
	case c.countNode(node, path):
		return node.Value
	}
	return nil
}

func (c *yamlCodec) convertPassword(node *yaml.Node, path string) any {
	if node.Kind != yaml.ScalarNode || c.hasCustomTag(node) || node.Anchor != "" && node.Value == "" {
		c.report.rejectValue(path, "starts with a character that YAML reads as syntax; put the password in single quotes")
		return nil
	}
	return node.Value
}

func (c *yamlCodec) convertList(node *yaml.Node, path string, target reflect.Type) any {
	_, types := listKeys(target.Elem())
	scalarType := findScalarType(target)
	switch {
	case types[nameKey] != nil:
		return c.convertNamedSections(node, path, target.Elem(), types[nameKey])
	case node.Kind == yaml.ScalarNode && scalarType != nil:
		return c.convertScalar(node, path)
	case node.Kind != yaml.SequenceNode:
		c.report.rejectValue(path, "must be a list; start each entry with a dash and a space")
		return nil
	case !c.countNode(node, path):
		return nil
	}
	items := make([]any, len(node.Content))
	for i, item := range node.Content {
		itemPath := appendPathIndex(path, i)
		itemType := target.Elem()
		if scalarType != nil && resolveAlias(item).Kind == yaml.ScalarNode {
			itemType = scalarType
		}
		items[i] = c.convertNode(item, item.Line, itemPath, itemType)
		if !c.report.isSet(itemPath) {
			c.report.rejectValue(itemPath, "is empty; give it a value, or remove it")
		}
	}
	return items
}

func (c *yamlCodec) convertNamedSections(node *yaml.Node, path string, sectionType, nameType reflect.Type) []any {
	var sections []any
	for i, entry := range c.listEntries(node, path, map[string]bool{}, 0) {
		c.valueCount++ // the name becomes a value too
		entryPath := appendPathIndex(path, i)
		c.report.entryNames[entryPath] = entry.key.Value
		section, ok := c.convertNode(entry.value, entry.line, entryPath, sectionType).(map[string]any)
		if !ok {
			section = map[string]any{}
		}
		if c.isEmpty(entry.key, nameType) {
			c.report.rejectValue(entryPath, "has an empty key; write its name before the colon")
		}
		section[nameKey] = c.convertScalar(entry.key, entryPath)
		sections = append(sections, section)
	}
	return sections
}

func (c *yamlCodec) convertSection(node *yaml.Node, path string, target reflect.Type, output map[string]any) {
	keys, types := listKeys(target)
	if node.Kind != yaml.MappingNode && types[shorthandKey] != nil {
		output[shorthandKey] = c.convertNode(node, c.report.getLine(path), joinPath(path, shorthandKey), types[shorthandKey])
		return
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return key == nameKey || key == shorthandKey })
	followsPassword := false
	for _, entry := range c.listEntries(node, path, map[string]bool{}, 0) {
		key := entry.key.Value
		switch {
		case slices.Contains(keys, key):
			output[key] = c.convertNode(entry.value, entry.line, joinPath(path, key), types[key])
			followsPassword = mayContainPassword(key)
		// Between braces, a comma in a password turns the rest of the password into keys.
		case followsPassword && node.Style&yaml.FlowStyle != 0 && (entry.value.ShortTag() == nullTag || strings.Contains(key, "@")):
			c.report.addAtLine(entry.line, "a key of "+c.report.formatPath(path)+
				" has no value; write key: value, and quote a password or host that contains a comma")
		default:
			intendedKey := c.rejectUnknownKey(entry, path, keys)
			followsPassword = followsPassword || mayContainPassword(intendedKey)
		}
	}
}

// rejectUnknownKey returns the one of knownKeys that entry probably misspells, which is then not reported as missing.
func (c *yamlCodec) rejectUnknownKey(entry mapEntry, path string, knownKeys []string) string {
	// In password:secret, with no space, the value is part of the key.
	key := firstWordPattern.FindString(entry.key.Value)
	if key != entry.key.Value {
		key += "…"
	}
	fix := "; remove it, or use one of " + strings.Join(knownKeys, ", ")
	intendedKey := suggest.FindNearest(key, knownKeys)
	if intendedKey != "" {
		fix = suggest.FormatHint(key, knownKeys)
		c.report.invalidPaths[joinPath(path, intendedKey)] = true
	}
	c.report.addAtLine(entry.line, fmt.Sprintf("unknown key %.80q in %s%s", key, c.report.formatPath(path), fix))
	return intendedKey
}

// listEntries returns the entries of a map in order, then those that << merges into it. It skips and extends seenKeys.
func (c *yamlCodec) listEntries(node *yaml.Node, path string, seenKeys map[string]bool, mergeDepth int) []mapEntry {
	switch {
	case node.Kind != yaml.MappingNode:
		c.report.rejectValue(path, "must be a map; write key: value pairs, with a space after each colon")
		return nil
	case mergeDepth > maxMergeDepth:
		c.report.rejectValue(path, fmt.Sprintf("has << merges nested over %d deep; write the keys out", maxMergeDepth))
		return nil
	case !c.countNode(node, path):
		return nil
	}
	var entries []mapEntry
	var mergedMaps []*yaml.Node
	lineByKey := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		entry := mapEntry{key: resolveAlias(pair[0]), value: resolveAlias(pair[1]), line: pair[0].Line}
		key := entry.key.Value
		isMerge := entry.key.ShortTag() == "!!merge"
		switch {
		case !c.countNode(entry.key, path):
			return nil
		case isMerge && entry.value.Kind == yaml.SequenceNode && c.countNode(entry.value, path):
			mergedMaps = append(mergedMaps, entry.value.Content...)
		case isMerge:
			mergedMaps = append(mergedMaps, entry.value)
		case lineByKey[key] != 0:
			c.report.addAtLine(entry.line, fmt.Sprintf("a key of %s repeats the one on line %d; keep only one of them", c.report.formatPath(path), lineByKey[key]))
		default:
			lineByKey[key] = entry.line
			if !seenKeys[key] {
				seenKeys[key] = true
				entries = append(entries, entry)
			}
		}
	}
	for _, mergedMap := range mergedMaps {
		if !c.isOverLimit() {
			entries = append(entries, c.listEntries(resolveAlias(mergedMap), path, seenKeys, mergeDepth+1)...)
		}
	}
	return entries
}

// getValueLine returns the line on which the text of node starts. That of a block scalar follows its indicator.
func getValueLine(node *yaml.Node) int {
	if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		return node.Line + 1
	}
	return node.Line
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func mayContainPassword(key string) bool { return key == "password" || key == "host" }
