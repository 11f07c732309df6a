package sink

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// readConstants returns the constants that pattern matches in a file, by lower-case name without underscores.
func readConstants(t *testing.T, path, pattern string) map[string]int {
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	constants := map[string]int{}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(source), -1) {
		value, err := strconv.Atoi(match[2])
		require.NoError(t, err)
		constants[strings.ToLower(strings.ReplaceAll(match[1], "_", ""))] = value
	}
	require.NotEmpty(t, constants)
	return constants
}

func TestOpcodesMatchTheApplier(t *testing.T) {
	applier := readConstants(t, "tarantool/lua/batch.lua", `(?m)^local ([A-Z_]+) = (\d+)$`)
	nameByValue := map[int]string{}
	for name, value := range readConstants(t, "batch.go", `\bop(\w+) +opcode = (\d+)`) {
		require.Contains(t, applier, name)
		assert.Equal(t, value, applier[name], name)
		assert.Less(t, value, int(flagFromScan), "%s overlaps the flags", name)
		assert.NotContains(t, nameByValue, value, "%s duplicates an opcode", name)
		nameByValue[value] = name
	}
	assert.EqualValues(t, flagFromScan, applier["fromscan"])
	assert.EqualValues(t, flagEvictOnConflict, applier["evictonconflict"])
	assert.Equal(t, 1<<spaceShift, applier["spaceunit"])
}
