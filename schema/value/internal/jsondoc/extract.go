package jsondoc

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
)

// Pattern is a path whose steps may be the wildcards .* and [*].
type Pattern struct {
	steps       []patternStep
	HasWildcard bool
}

type patternStep struct {
	pathStep
	// opening is the first byte of the containers that the step applies to.
	opening    byte
	isWildcard bool
}

var wildcardPattern = regexp.MustCompile(`\[\*\]|\.\*`)

// ParsePattern reads the part of JSON_EXTRACT's syntax that means the same on every server.
func ParsePattern(text string) (pattern Pattern, ok bool) {
	rest, ok := strings.CutPrefix(text, "$")
	if !ok || strings.ContainsAny(text, "\\\t\r\n") || strings.Contains(text, " ") && !strings.Contains(text, `"`) {
		return pattern, false
	}
	wildcards := wildcardPattern.FindAllString(rest, -1)
	pattern.HasWildcard = wildcards != nil
	for i, segment := range wildcardPattern.Split(rest, -1) {
		path, err := ParsePath("$" + segment)
		if err != nil {
			return pattern, false
		}
		for _, step := range path {
			pattern.addStep(patternStep{pathStep: step}, step.key != "")
		}
		if i < len(wildcards) {
			pattern.addStep(patternStep{isWildcard: true}, wildcards[i] == ".*")
		}
	}
	return pattern, true
}

func (p *Pattern) addStep(step patternStep, isMember bool) {
	step.opening = '['
	if isMember {
		step.opening = '{'
	}
	p.steps = append(p.steps, step)
}

// Functions implements JSON functions on the text that a server returns for a document. Each
// returns false where the server's result is not certain.
type Functions struct {
	Dialect   Dialect
	IsMariaDB bool
}

// mariaDBMaxDepth is below the nesting at which MariaDB returns NULL.
const mariaDBMaxDepth = 30

// newScanner returns a scanner of doc, and the depth at which it must start.
func (f Functions) newScanner(doc []byte) (s scanner, depth int, ok bool) {
	if !f.IsMariaDB {
		return scanner{text: doc, syntax: Lenient}, 0, true
	}
	// MariaDB rejects an unpaired surrogate, which the scanner accepts.
	hasSurrogate := bytes.Contains(doc, []byte(`\ud`)) || bytes.Contains(doc, []byte(`\uD`))
	return scanner{text: doc, syntax: Strict}, MaxDepth - mariaDBMaxDepth, !hasSurrogate
}

// Extract appends the result of JSON_EXTRACT to dst. It returns nil for NULL.
func (f Functions) Extract(dst, doc []byte, pattern Pattern) (result []byte, ok bool) {
	s, depth, ok := f.newScanner(doc)
	e := extractor{scanner: s, isMariaDB: f.IsMariaDB, output: dst}
	if pattern.HasWildcard {
		e.output = append(e.output, '[')
	}
	if !ok || !e.collectMatches(pattern.steps, depth) || !e.isAtEnd() {
		return nil, false
	}
	switch {
	case e.matchCount == 0:
		return nil, true
	case pattern.HasWildcard:
		return append(e.output, ']'), true
	}
	return e.output, true
}

type extractor struct {
	scanner
	isMariaDB  bool
	output     []byte
	matchCount int
}

// collectMatches skips one value, and appends what steps match inside it to the output.
func (e *extractor) collectMatches(steps []patternStep, depth int) bool {
	opening := e.peek()
	start := e.pos
	if len(steps) == 0 {
		err := e.skipValue(depth)
		e.appendMatch(e.text[start:e.pos])
		return err == nil
	}
	step := steps[0]
	if opening != step.opening {
		// Servers differ on whether a value is the first element of itself.
		mayWrap := step.opening == '[' && step.index == 0 && (e.isMariaDB || !step.isWildcard)
		return !mayWrap && e.skipValue(depth) == nil
	}
	hasMatched := false
	for index := 0; ; index++ {
		key, hasMore, err := e.scanNextItem(opening, index, depth)
		if !hasMore {
			return err == nil
		}
		isMatch := opening == '[' && index == step.index || opening == '{' && isKeyEqual(key, step.key)
		// MariaDB keeps repeated keys, and compares keys with their escapes.
		if !step.isWildcard && isMatch && (hasMatched || e.isMariaDB && bytes.IndexByte(key, '\\') >= 0) {
			return false
		}
		hasMatched = hasMatched || isMatch
		if isMatch || step.isWildcard {
			if !e.collectMatches(steps[1:], depth+1) {
				return false
			}
		} else if e.skipValue(depth+1) != nil {
			return false
		}
	}
}

func (e *extractor) appendMatch(text []byte) {
	if e.matchCount > 0 {
		e.output = append(e.output, ", "...)
	}
	e.matchCount++
	if !e.isMariaDB {
		e.output = append(e.output, text...)
		return
	}
	// MariaDB has one space after each comma and colon, and no other white space.
	s := scanner{text: text, syntax: Lenient}
	for next := s.peek(); next != 0; next = s.peek() {
		start := s.pos
		if _, isString := s.scanString(); !isString {
			s.pos = start + 1
		}
		e.output = append(e.output, text[start:s.pos]...)
		if next == ',' || next == ':' {
			e.output = append(e.output, ' ')
		}
	}
}

// AppendLength appends the result of JSON_LENGTH for a document that Extract has returned.
func (f Functions) AppendLength(dst, doc []byte) (result []byte, ok bool) {
	s := scanner{text: doc, syntax: Lenient}
	opening := s.peek()
	if opening != '[' && opening != '{' {
		return append(dst, '1'), true
	}
	for count := 0; ; count++ {
		if _, hasMore, err := s.scanNextItem(opening, count, 0); !hasMore {
			return strconv.AppendInt(dst, int64(count), 10), err == nil
		}
		if s.skipValue(1) != nil {
			return nil, false
		}
	}
}

// AppendUnquoted appends the result of JSON_UNQUOTE for a document that Extract has returned.
func (f Functions) AppendUnquoted(dst, doc []byte) []byte {
	if doc[0] != '"' {
		return append(dst, doc...)
	}
	return Unescape(dst, doc[1:len(doc)-1])
}

// AppendString appends text as a JSON string.
func (f Functions) AppendString(dst, text []byte) (result []byte, ok bool) {
	// MariaDB writes the digits of a \u escape in upper case.
	hasOtherEscape := f.IsMariaDB && bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' && !strings.ContainsRune(escapedBytes, r) && r%16 > 9 })
	return f.Dialect.appendQuoted(dst, text), !hasOtherEscape
}

// AppendDouble appends a DOUBLE as a JSON number.
func (f Functions) AppendDouble(dst []byte, number float64) []byte {
	dialect := f.Dialect
	dialect.BareWholeDoubles = dialect.BareWholeDoubles || f.IsMariaDB
	return dialect.appendDouble(dst, number)
}

// AppendOpaque appends MySQL's JSON string for the bytes of a column whose protocol type is columnType.
func (f Functions) AppendOpaque(dst []byte, columnType byte, data []byte) []byte {
	dst, _ = f.Dialect.appendOpaque(dst, columnType, data)
	return dst
}
