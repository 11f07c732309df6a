package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The YAML parser builds its whole tree, of 160 bytes per node, before any node can be counted.
// Each indicator starts at most two nodes, so maxIndicatorCount bounds the tree.
const maxIndicatorCount = 100_000

var (
	unknownAnchorPattern = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	yamlErrorPattern     = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
)

// syntaxErrorCauses are typical of pasted text. The parser's own messages for them do not name the cause.
var syntaxErrorCauses = []struct {
	linePattern *regexp.Regexp
	message     string
}{
	{regexp.MustCompile("^```"), "this line is a Markdown code fence; remove it, and the closing one"},
	{regexp.MustCompile(`^[ -]*\t[ \t-]*[^\s#]`), "this line is indented with a tab, which YAML forbids; indent with spaces"},
	{regexp.MustCompile(`^[ -]*(\w+:)?\x{A0}`), "this line has a no-break space (U+00A0) where YAML needs a space; replace it"},
}

// position counts lines and characters from 1, as yaml.Node does.
type position struct{ line, column int }

// scanIndicators returns the positions of the character ! in text, since yaml.Node does not record
// the tag of "! value". It returns nil after reporting a text that would exceed the memory bound.
func scanIndicators(r *report, text []byte) map[position]bool {
	tagPositions := map[position]bool{}
	current := position{line: 1}
	indicatorCount := 0
	var previous rune
	for offset, character := range string(text) {
		current.column++
		switch character {
		case ',', ':', '?', '[', '{':
			indicatorCount++
		case '!':
			indicatorCount++
			tagPositions[current] = true
		case '%':
			// The parser would copy the directive's prefix into every tag.
			if current.column == 1 && bytes.HasPrefix(text[offset:], []byte("%TAG")) {
				r.addAtLine(current.line, "a %TAG directive is not supported; remove it")
				return nil
			}
		case '\n', '\r', '\u0085', '\u2028', '\u2029':
			current.column = 0
			if previous != '\r' || character != '\n' {
				current.line++
			}
		}
		if previous == '-' && unicode.IsSpace(character) {
			indicatorCount++
		}
		if indicatorCount > maxIndicatorCount {
			r.addAtLine(current.line, fmt.Sprintf("the configuration file has over %d keys and list items; "+
				"map similar tables with a wildcard, or split the mappings between daemons", maxIndicatorCount))
			return nil
		}
		previous = character
	}
	return tagPositions
}

// parseDocument returns the root of the only YAML document in text, or nil after reporting an error.
func parseDocument(r *report, text []byte) *yaml.Node {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			if root == nil {
				r.addAtLine(1, "the configuration file has no settings; write one with replicatord init")
			}
			return root
		case err != nil:
			r.addAtLine(explainSyntaxError(text, err))
			return nil
		case len(document.Content) == 0 || document.Content[0].ShortTag() == nullTag:
		case root != nil:
			r.addAtLine(document.Line, "a second YAML document starts here; remove the --- line and merge the two")
			return root
		default:
			root = document.Content[0]
		}
	}
}

// explainSyntaxError never quotes text, where the invalid part may be a password.
func explainSyntaxError(text []byte, err error) (line int, message string) {
	if line := findLine(text, isInvalidText); line > 0 {
		return line, "this line is not UTF-8 text; save the configuration file as UTF-8"
	}
	if match := unknownAnchorPattern.FindStringSubmatch(err.Error()); match != nil {
		line := findLine(text, func(line []byte) bool { return bytes.Contains(line, []byte("*"+match[1])) })
		return line, "a value starts with *, which YAML reads as an alias, and no such anchor exists; put the value in quotes"
	}
	for _, cause := range syntaxErrorCauses {
		if line := findLine(text, cause.linePattern.Match); line > 0 {
			return line, cause.message
		}
	}
	match := yamlErrorPattern.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(match[1])
	return max(line, 1), "invalid YAML at or after this line: " + match[2] +
		"; check the indentation, and quote values that contain : # , { } [ ] or start with * & ! % @"
}

// findLine returns the number of the first line of text that matches, or 0.
func findLine(text []byte, isMatch func(line []byte) bool) int {
	lineNumber := 0
	for line := range bytes.Lines(text) {
		lineNumber++
		if isMatch(line) {
			return lineNumber
		}
	}
	return 0
}

func isInvalidText(line []byte) bool {
	return !utf8.Valid(line) || bytes.ContainsFunc(line, func(c rune) bool { return unicode.IsControl(c) && !unicode.IsSpace(c) })
}
