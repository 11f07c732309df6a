package jsondoc

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Path identifies one value of a document. The empty Path is the document itself.
type Path []pathStep

// pathStep is an object's member, or with no key an array's element.
type pathStep struct {
	key   string
	index int
}

var pathStepPattern = regexp.MustCompile(`^\s*(?:\.\s*([\pL_$][\pL\pN\pM_$]*)|\.\s*("(?:[^"\\]|\\.)+")|\[\s*(\d{1,9})\s*\])\s*`)

// ParsePath reads the part of JSON_EXTRACT's syntax that names one value on every server.
func ParsePath(text string) (Path, error) {
	rest, ok := strings.CutPrefix(strings.TrimSpace(text), "$")
	var path Path
	for ok && rest != "" {
		parts := pathStepPattern.FindStringSubmatch(rest)
		ok = parts != nil
		if !ok {
			break
		}
		next := pathStep{key: parts[1]}
		if parts[2] != "" {
			ok = json.Unmarshal([]byte(parts[2]), &next.key) == nil
		} else if parts[3] != "" {
			next.index, _ = strconv.Atoi(parts[3])
		}
		path = append(path, next)
		rest = rest[len(parts[0]):]
		if len(path) > MaxDepth {
			return nil, fmt.Errorf("the path has over %d steps, and no document is that deep; shorten it", MaxDepth)
		}
	}
	if !ok {
		return nil, fmt.Errorf(`path %q does not name one value; write $ and then steps such as .name, ."any name" and [0], `+
			`with no wildcard, range or last`, text)
	}
	return path, nil
}

// String formats the path for JSON_EXTRACT.
func (p Path) String() string {
	text := []byte("$")
	for _, s := range p {
		if s.key == "" {
			text = fmt.Appendf(text, "[%d]", s.index)
		} else {
			text = Dialect{}.appendQuoted(append(text, '.'), []byte(s.key))
		}
	}
	return string(text)
}

// Find returns the text of the value that the path names in doc, or nil if there is none.
// The rest of doc is checked but not decoded.
func (p Path) Find(doc []byte, syntax Syntax, d Dialect) ([]byte, error) {
	s := scanner{text: doc, syntax: syntax}
	value, err := s.findValue(p, d, 0)
	if err == nil && !s.isAtEnd() {
		return nil, ErrInvalid
	}
	return value, err
}

// findValue skips one value and returns what the path names inside it.
func (s *scanner) findValue(p Path, d Dialect, depth int) (found []byte, err error) {
	opening := s.peek()
	start := s.pos
	switch {
	case len(p) == 0:
		err = s.skipValue(depth)
		return s.text[start:s.pos], err
	case p[0] == pathStep{} && opening != '[': // [0] of what is not an array is that value itself
		return s.findValue(p[1:], d, depth)
	case opening != '[' && opening != '{':
		return nil, s.skipValue(depth)
	}
	seen := false
	for index := 0; ; index++ {
		key, hasMore, err := s.scanNextItem(opening, index, depth)
		if !hasMore {
			return found, err
		}
		isMatch := p[0] == pathStep{index: index}
		if opening == '{' {
			isMatch = p[0].key != "" && isKeyEqual(key, p[0].key) && (!seen || !d.FirstKeyWins)
		}
		if isMatch {
			seen = true
			found, err = s.findValue(p[1:], d, depth+1)
		} else {
			err = s.skipValue(depth + 1)
		}
		if err != nil {
			return nil, err
		}
	}
}

func isKeyEqual(escaped []byte, key string) bool {
	var buffer [utf8.UTFMax]byte
	for len(escaped) > 0 {
		var part []byte
		part, escaped = cutSegment(buffer[:0], escaped)
		if len(part) > len(key) || string(part) != key[:len(part)] {
			return false
		}
		key = key[len(part):]
	}
	return key == ""
}
