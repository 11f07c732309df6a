package config

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// loadPathVariable makes the test binary load that file, print the peak size of its heap and stacks
// and the error, and exit. Unlike the resident size, that figure excludes the race detector's memory.
const loadPathVariable = "CONFIG_TEST_LOAD_PATH"

func TestMain(m *testing.M) {
	path := os.Getenv(loadPathVariable)
	if path == "" {
		m.Run()
		return
	}
	_, err := Load(path)
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	fmt.Println(stats.HeapSys+stats.StackSys, err)
}

func TestMemoryIsBounded(t *testing.T) {
	const (
		maxBytes  = 85 << 20 // the program's code takes the rest of 100 MB
		anchor    = "mappings: [&m {database: d, table: t, space: s, columns: [a, b, c, d, e, f, g, h]}"
		noError   = "<nil>"
		tooMany   = "has over 100000 keys and list items"
		expansion = "expands to over"
	)
	formatColumns := func(first, other string, count int) string {
		return buildFile(formatMapping("columns: [" + first + strings.Repeat(","+other, count) + "]"))
	}
	nestedMerges := "log: {<<: [&a0 {}"
	for depth := range 14 {
		nestedMerges += fmt.Sprintf(", &a%d {<<: [%s]}", depth+1, strings.Repeat(fmt.Sprintf("*a%d,", depth), 9))
	}
	for name, testCase := range map[string]struct{ text, expected string }{
		"100,000 aliases":     {buildFile(anchor + strings.Repeat(",  *m", 100_000) + "]"), tooMany},
		"99,000 aliases":      {buildFile(anchor + strings.Repeat(",  *m", 99_000) + "]"), expansion},
		"merges":              {buildFile(anchor + strings.Repeat(", {<<: *m}", 33_000) + "]"), expansion},
		"nested merges":       {buildFile(nestedMerges + "]}"), expansion},
		"aliases of a string": {formatColumns("&a "+strings.Repeat("x", 1<<20), "*a", 1000), expansion},
		"deep nesting":        {buildFile("log: " + strings.Repeat("[", 9999) + strings.Repeat("]", 9999)), "must be a map"},
		"tag prefix":          {"%TAG ! " + strings.Repeat("x", 1<<20) + "\n---\n" + formatColumns("a", "!t a", 1000), "%TAG"},
		"invalid values":      {formatColumns("&c {name: a, type: x}", "*c", 19_000), "there are more errors"},
		"largest dense file":  {formatColumns("a", "a", maxFileSize/2-100), tooMany},
		"largest valid file":  {formatColumns("a", strings.Repeat("a", 40), 99_900), noError},
		"largest blank file":  {buildFile() + strings.Repeat("\n", maxFileSize-200), noError},
		"oversized file":      {strings.Repeat("#", maxFileSize+1), "over the limit"},
	} {
		t.Run(name, func(t *testing.T) {
			child := exec.Command(os.Args[0])
			// The peak of a concurrent collection depends on how the threads are scheduled.
			child.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "GODEBUG=gcstoptheworld=1", loadPathVariable+"="+writeFile(t, t.TempDir(), "f", testCase.text))
			output, err := child.Output()
			require.NoError(t, err)
			sizeText, message, _ := strings.Cut(string(output), " ")
			assert.Contains(t, message, testCase.expected)
			peakBytes, err := strconv.Atoi(sizeText)
			require.NoError(t, err)
			t.Logf("%d MiB", peakBytes>>20)
			assert.Less(t, peakBytes, maxBytes)
		})
	}
}

func TestMissingFileSuggestsInit(t *testing.T) {
	_, err := Load(filepath.Join(t.TempDir(), "absent"))
	assert.ErrorContains(t, err, "replicatord init")
}
