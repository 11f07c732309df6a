package tarantool

import (
	"embed"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// callerFiles are the files that call the Lua modules.
//
//go:embed *.go lua/setup.lua
var callerFiles embed.FS

// entryPointPattern matches a string literal of the form MODULE.FUNCTION.
var entryPointPattern = regexp.MustCompile(`["']((\w+)\.\w+)["']`)

// listEntryPoints returns the Lua functions that this package names, which are the only ones that the stored
// applier lets a client call. The others take addresses or code. The list is read from the calls
// themselves, so it can neither lack a function nor keep an unused one.
func listEntryPoints() []string {
	paths, _ := fs.Glob(callerFiles, "*.go") // The pattern is valid.
	var entryPoints []string
	for _, path := range append(paths, "lua/setup.lua") {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		source, _ := callerFiles.ReadFile(path) // The file is embedded.
		for _, match := range entryPointPattern.FindAllStringSubmatch(string(source), -1) {
			if slices.Contains(luaModules, match[2]) {
				entryPoints = append(entryPoints, match[1])
			}
		}
	}
	slices.Sort(entryPoints)
	return slices.Compact(entryPoints)
}
