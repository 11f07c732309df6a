package tarantool

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/replicatord/replicatord/sink"
)

// maxLiteralWidth is the length above which a table is printed with one element on each line.
const maxLiteralWidth = 100

// formatLuaLiteral returns the Lua expression for the value that Tarantool would receive as an argument.
func formatLuaLiteral(value any) (string, error) {
	encoded, err := msgpack.Marshal(value)
	if err != nil {
		return "", err
	}
	var decoded any
	if err := msgpack.Unmarshal(encoded, &decoded); err != nil {
		return "", err
	}
	return formatDecodedValue(decoded), nil
}

func formatDecodedValue(value any) string {
	var elements []string
	switch value := value.(type) {
	case nil:
		return "nil"
	case string:
		return sink.QuoteLua(value)
	case uint64:
		if value > math.MaxUint32 {
			return fmt.Sprintf("%dULL", value)
		}
		return fmt.Sprint(value)
	case []any:
		for _, element := range value {
			elements = append(elements, formatDecodedValue(element))
		}
	case map[string]any:
		// The keys are struct tags.
		for _, key := range slices.Sorted(maps.Keys(value)) {
			elements = append(elements, key+" = "+formatDecodedValue(value[key]))
		}
	default:
		return fmt.Sprint(value)
	}
	line := strings.Join(elements, ", ")
	if len(line) <= maxLiteralWidth {
		return "{" + line + "}"
	}
	return "{" + strings.ReplaceAll("\n"+strings.Join(elements, ",\n"), "\n", "\n    ") + ",\n}"
}

// quoteLongString returns code as a Lua long string, in which it stays readable.
func quoteLongString(code string) string {
	level := ""
	for strings.Contains(code+"]", "]"+level+"]") {
		level += "="
	}
	return "[" + level + "[\n" + code + "]" + level + "]"
}
