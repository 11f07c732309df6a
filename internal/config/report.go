package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-viper/mapstructure/v2"
)

const maxProblemCount = 100

// report collects the errors of one configuration. Its maps are keyed by path, as Unmarshal
// writes it: mysql.port, or spaces[0].indexes[1].type. The root's path is "".
type report struct {
	configPath string
	locations  map[string]location
	variables  map[string]string // the environment variable that sets a path
	entryNames map[string]string // the user-chosen name that a path's last index stands for
	// invalidPaths have no usable value, so addError ignores them and the paths below them.
	invalidPaths map[string]bool
	problems     []problem
}

type location struct {
	line  int
	isSet bool // false for a key with an empty value
	// valueLine has the start of the value's text, which may follow the line of the key.
	valueLine int
}

type problem struct {
	line    int // 0 for a variable
	message string
}

func newReport(configPath string) *report {
	return &report{
		configPath:   configPath,
		locations:    map[string]location{},
		variables:    map[string]string{},
		entryNames:   map[string]string{},
		invalidPaths: map[string]bool{},
	}
}

func joinPath(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

func appendPathIndex(path string, index int) string { return path + "[" + strconv.Itoa(index) + "]" }

func getParentPath(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }

// trimReservedKey returns the path of the section if path is that of its name or shorthand.
func trimReservedKey(path string) string {
	return strings.TrimSuffix(strings.TrimSuffix(path, "."+nameKey), "."+shorthandKey)
}

// recordVariable marks path, and the sections that contain it, as set.
func (r *report) recordVariable(path, variable string) {
	r.variables[path] = variable
	for ; path != ""; path = getParentPath(path) {
		r.locations[path] = location{line: r.getLine(path), isSet: true}
	}
}

// isSet reports whether the configuration file or a variable gives path a value.
func (r *report) isSet(path string) bool { return r.locations[path].isSet }

// hasVariablePrecedence reports whether a variable sets path, and none sets otherPath.
func (r *report) hasVariablePrecedence(path, otherPath string) bool {
	return r.variables[path] != "" && r.variables[otherPath] == ""
}

// preferVariable returns the one of two conflicting paths to report: otherPath if it overrides path.
func (r *report) preferVariable(path, otherPath string) string {
	if r.hasVariablePrecedence(otherPath, path) {
		return otherPath
	}
	return path
}

// getLine returns the line of path, or of its nearest ancestor in the configuration file.
func (r *report) getLine(path string) int {
	for path != "" && r.locations[path].line == 0 {
		path = getParentPath(path)
	}
	return r.locations[path].line
}

// formatPath returns path as the user wrote it, such as spaces.users.indexes.login.type.
func (r *report) formatPath(path string) string {
	path = trimReservedKey(path)
	parent := getParentPath(path)
	suffix := path[len(parent):]
	name, isNamed := r.entryNames[path]
	switch {
	case parent == "":
		return cmp.Or(path, "the configuration file")
	case isNamed:
		suffix = fmt.Sprintf(".%.80s", strings.Trim(strconv.QuoteToGraphic(name), `"`))
	}
	return r.formatPath(parent) + suffix
}

// hasErrorBelow reports whether the value of path, or a value within it, was rejected.
func (r *report) hasErrorBelow(path string) bool {
	for invalidPath := range r.invalidPaths {
		if invalidPath == path || strings.HasPrefix(invalidPath, path+"[") || strings.HasPrefix(invalidPath, path+".") {
			return true
		}
	}
	return false
}

func (r *report) isFull() bool { return len(r.problems) > maxProblemCount }

func (r *report) addProblem(line int, message string) {
	if !r.isFull() && !slices.Contains(r.problems, problem{line, message}) {
		r.problems = append(r.problems, problem{line, message})
	}
}

func (r *report) addAtLine(line int, message string) {
	r.addProblem(line, fmt.Sprintf("%s:%d: %s", r.configPath, line, message))
}

// addError reports an error in the value of path. The message continues a sentence that starts with the path.
func (r *report) addError(path, format string, args ...any) {
	if r.isFull() || r.invalidPaths[""] {
		return
	}
	variable := ""
	for ancestor := path; ancestor != ""; ancestor = getParentPath(ancestor) {
		if r.invalidPaths[ancestor] {
			return
		}
		variable = cmp.Or(variable, r.variables[ancestor])
	}
	message := r.formatPath(path) + " " + fmt.Sprintf(format, args...)
	if variable != "" {
		r.addProblem(0, variable+": "+message)
	} else {
		r.addAtLine(r.getLine(path), message)
	}
}

// rejectValue is addError for a value that cannot be used. It suppresses the errors that would follow from it.
func (r *report) rejectValue(path, message string) {
	r.addError(path, "%s", message)
	if !r.isFull() {
		r.invalidPaths[trimReservedKey(path)] = true
	}
}

// requireValue reports an error, with example, unless path is set.
func (r *report) requireValue(path, example string) {
	switch {
	case r.isSet(path):
	case r.locations[path].line != 0:
		r.rejectValue(path, "is empty; give it a value, as in "+example)
	default:
		r.rejectValue(path, "is missing; add it, as in "+example)
	}
}

// addUnmarshalErrors reports each error that err, the result of Unmarshal, wraps or joins.
func (r *report) addUnmarshalErrors(err error) {
	switch err := err.(type) { //nolint:errorlint // errors.As would stop at the first error of the tree
	case nil:
	case *mapstructure.DecodeError:
		r.rejectValue(err.Name(), err.Unwrap().Error())
	case interface{ Unwrap() []error }:
		for _, wrapped := range err.Unwrap() {
			r.addUnmarshalErrors(wrapped)
		}
	case interface{ Unwrap() error }:
		r.addUnmarshalErrors(err.Unwrap())
	default:
		r.rejectValue("", err.Error())
	}
}

// joinErrors returns the problems in line order, or nil if there are none.
func (r *report) joinErrors() error {
	slices.SortStableFunc(r.problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for i, p := range r.problems {
		if i == maxProblemCount {
			p.message = fmt.Sprintf("%s:%d: there are more errors; fix those above and check again", r.configPath, p.line)
		}
		errs = append(errs, errors.New(p.message))
	}
	return errors.Join(errs...)
}
