package config

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-viper/mapstructure/v2"
	"go.yaml.in/yaml/v3"

	"github.com/replicatord/replicatord/internal/suggest"
	"github.com/replicatord/replicatord/schema/mapping"
)

// The types of scalar keys, besides string, bool, uint64 and Secret.
type (
	identifier      string // a name, for which the word null is an ordinary value
	spaceReference  string // a space's name or id
	filePath        string // relative to the directory of the configuration file
	logFormat       string
	logLevel        string
	fieldType       string
	indexType       string
	portNumber      int
	fieldNumber     int
	rateLimit       int
	connectionCount int
	serverID        uint32
	seconds         time.Duration
	milliseconds    time.Duration
	uriList         []identifier
	patternList     []string
)

// maxConnectionCount bounds the chunks that a scan holds in memory.
const maxConnectionCount = 16

// maxFieldNumber keeps a mistyped field number from padding every tuple with nulls.
const maxFieldNumber = 3999

var typesWithoutNull = []reflect.Type{reflect.TypeFor[identifier](), reflect.TypeFor[spaceReference](), reflect.TypeFor[Secret]()}

// newDecodeHook returns the hook that parses text, from the codec or from a variable, as the type of its key.
// It replaces viper's conversions, which read 010 as octal and wrap on overflow.
func newDecodeHook(configDirectory string) mapstructure.DecodeHookFuncType {
	errorCount := 0
	return func(_, target reflect.Type, input any) (any, error) {
		text, isText := input.(string)
		if !isText {
			return input, nil
		}
		// Unmarshal would keep every error in memory, although the report is full.
		if errorCount > maxProblemCount {
			return reflect.Zero(target).Interface(), nil
		}
		value, err := parseScalar(text, target, configDirectory)
		if err != nil {
			errorCount++
		}
		return value, err
	}
}

func parseScalar(text string, target reflect.Type, configDirectory string) (any, error) {
	switch reflect.Zero(target).Interface().(type) {
	case bool:
		return parseBoolean(text)
	case uint64:
		return parseInteger(text, 0, math.MaxUint64)
	case portNumber:
		return parseInteger(text, 1, math.MaxUint16)
	case fieldNumber:
		return parseInteger(text, 0, maxFieldNumber)
	case rateLimit:
		return parseInteger(text, 0, math.MaxInt32)
	case connectionCount:
		return parseInteger(text, 1, maxConnectionCount)
	case serverID:
		return parseInteger(text, 1, math.MaxUint32)
	case seconds:
		return parseDuration(text, "s", "seconds")
	case milliseconds:
		return parseDuration(text, "ms", "milliseconds")
	case verifyInterval:
		return parseVerifyInterval(text)
	case bucketCount:
		return parseInteger(text, 1, maxBucketCount)
	case hashFunction:
		return parseEnum(text, mapping.TextHash, mapping.MsgpackHash)
	case logFormat:
		return parseEnum(text, "text", "json")
	case logLevel:
		return parseEnum(text, "debug", "info", "warn", "error")
	case indexType:
		return parseEnum(text, "tree", "hash")
	case fieldType:
		return parseEnum(text, "unsigned", "integer", "number", "double", "decimal", "boolean", "string",
			"varbinary", "uuid", "datetime", "map", "array", "scalar", "any")
	case spaceReference:
		if isDigits(text) {
			_, err := parseInteger(text, 1, math.MaxInt32)
			return text, err
		}
	case filePath:
		if !filepath.IsAbs(text) {
			return filepath.Join(configDirectory, text), nil
		}
	case uriList:
		return splitURIs(text), nil
	case patternList:
		return strings.Split(strings.ReplaceAll(text, ", ", ","), ","), nil
	case []columnSettings:
		if strings.Contains(text, ",") {
			return nil, errors.New("must be a list; put the names in brackets, as in [id, login]")
		}
	case columnSettings:
		return columnSettings{Shorthand: identifier(text)}, nil
	}
	return text, nil
}

func parseBoolean(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("is not a boolean; write true or false")
}

// parseInteger reads decimal digits: a leading zero does not make them octal.
func parseInteger(text string, minimum, maximum uint64) (uint64, error) {
	number, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, 64)
	if err != nil || number < minimum || number > maximum {
		return 0, fmt.Errorf("must be an integer from %d to %d", minimum, maximum)
	}
	return number, nil
}

// parseDuration reads a number of defaultUnit, or a duration with its own unit, such as 500ms.
func parseDuration(text, defaultUnit, unitName string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += defaultUnit
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 || duration > 24*time.Hour {
		return 0, fmt.Errorf("is not a duration from 0 to 24h; write a number of %s, or add a unit as in 500ms or 2s", unitName)
	}
	return duration, nil
}

func parseEnum(text string, choices ...string) (string, error) {
	text = strings.ToLower(text)
	if !slices.Contains(choices, text) {
		return "", fmt.Errorf("cannot be %.40q; use one of %s%s", text, strings.Join(choices, ", "), suggest.FormatHint(text, choices))
	}
	return text, nil
}

// parseLiteral gives a scalar its YAML type, but keeps 007 and dates as strings.
func parseLiteral(node *yaml.Node) mapping.Literal {
	text := node.Value
	literal := mapping.Literal{Value: text, Text: text}
	digits := strings.TrimLeft(text, "+-")
	if len(digits) > 1 && digits[0] == '0' && isDigits(digits) {
		return literal
	}
	switch node.ShortTag() {
	case "!!bool":
		literal.Value = strings.EqualFold(text, "true")
	case "!!int", "!!float":
		var float float64
		if signed, err := strconv.ParseInt(text, 0, 64); err == nil {
			literal.Value = signed
		} else if unsigned, err := strconv.ParseUint(text, 0, 64); err == nil {
			literal.Value = unsigned
		} else if err := node.Decode(&float); err == nil {
			literal.Value = float
		}
	}
	return literal
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
