package mapping

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/internal/suggest"
)

// anyElementStep is the step of a path that makes an index a multikey one.
const anyElementStep = "[*]"

// pathStepPattern matches [*], [1], .key, ["key"] or ['key']. Tarantool has no escapes in a key.
var pathStepPattern = regexp.MustCompile(`^(?:\[(?:\*|[1-9]\d{0,5})\]|\.([^.\[\]"'*]+)|\["([^"]+)"\]|\['([^']+)'\])`)

// IndexPart is one of Index.Parts: a field, or a value inside the document that it holds.
type IndexPart struct {
	Field int
	// Steps is Tarantool's JSON path from the field. Each is [*], [N] or a key in brackets and quotes.
	Steps []string
}

// ResolveIndexPart resolves a field's name, or else the longest name that a path follows, as in tags[*] or doc.a.
func (l *TupleLayout) ResolveIndexPart(text string) (IndexPart, error) {
	part := IndexPart{Field: -1}
	var names []string
	path := text
	for number, field := range l.Fields {
		names = append(names, field.Name)
		rest, hasPrefix := strings.CutPrefix(text, field.Name)
		if hasPrefix && len(rest) < len(path) && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			part.Field = number
			path = rest
		}
	}
	if part.Field < 0 {
		name := text[:strings.IndexAny(text+".", ".[")]
		return IndexPart{}, fmt.Errorf("has no field %q%s", name, suggest.FormatHint(name, names))
	}
	for path != "" {
		match := pathStepPattern.FindStringSubmatch(path)
		if match == nil {
			return IndexPart{}, fmt.Errorf(`has the index part %q, whose path is invalid at %q; write .key, ["key"], [*], or an element's number from [1]`, text, path)
		}
		part.Steps = append(part.Steps, formatPathStep(match[0], match[1]+match[2]+match[3]))
		path = path[len(match[0]):]
	}
	if slices.Contains(part.Steps[len(part.GetArrayPath()):], anyElementStep) {
		return IndexPart{}, fmt.Errorf("has the index part %q, and Tarantool accepts only one [*] in a path; flatten the arrays in the query or with `path:`", text)
	}
	return part, nil
}

// formatPathStep gives all spellings of a step one text. key is "" for a step into an array.
func formatPathStep(text, key string) string {
	switch {
	case key == "":
		return text
	case strings.Contains(key, `"`):
		return "['" + key + "']"
	default:
		return `["` + key + `"]`
	}
}

// GetArrayPath returns the steps up to and including the first [*], or none if the part has no [*].
func (p IndexPart) GetArrayPath() []string {
	return p.Steps[:slices.Index(p.Steps, anyElementStep)+1]
}

// GetDocumentType returns "map" or "array", whichever the field must be for the part's path. The part must have a path.
func (p IndexPart) GetDocumentType() string {
	if isKeyStep(p.Steps[0]) {
		return "map"
	}
	return "array"
}

func isKeyStep(step string) bool { return step[1] == '"' || step[1] == '\'' }

// ConflictsWith reports whether Tarantool refuses the two parts in one space. They then need different
// types at one path, or read one array both by [*] and by number.
func (p IndexPart) ConflictsWith(other IndexPart) bool {
	if p.Field != other.Field {
		return false
	}
	for i := range min(len(p.Steps), len(other.Steps)) {
		step := p.Steps[i]
		otherStep := other.Steps[i]
		if step != otherStep {
			return isKeyStep(step) != isKeyStep(otherStep) || step == anyElementStep || otherStep == anyElementStep
		}
	}
	return len(p.Steps) != len(other.Steps)
}
