package docs

import (
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/test/testbed"
)

func TestSnippets(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	var selected []testbed.Row
	for _, script := range findSnippets(t, "sql", listPages(t)...) {
		if strings.HasPrefix(script, "SELECT") {
			selected = source.MustQuery(t, script)
		} else {
			source.MustExec(t, testbed.SplitStatements(script)...)
		}
	}
	for name, test := range map[string]func(*testing.T, *testbed.MySQL){
		"yaml":        checkYAML,
		"first query": runFirstQuery,
		"quick start": runQuickStart,
		"application": func(t *testing.T, source *testbed.MySQL) { readAsApplication(t, source, selected) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, source)
		})
	}
}

// checkYAML completes each snippet with the missing sections from the example named app, and runs
// `check` on it.
func checkYAML(t *testing.T, source *testbed.MySQL) {
	daemon := testbed.NewDaemon(t, source, testbed.NewTarantool(t, testbed.TarantoolOptions{}), "")
	sections := findCaptures(`(?m)^((?:mysql|tarantool|mappings):.*\n(?:  .*\n)*)`, readFile(t, examplesDirectory+"app.yaml"))
	for _, text := range findSnippets(t, "yaml", listPages(t)...) {
		if strings.HasPrefix(text, "credentials:") {
			// It configures Tarantool 3.
			continue
		}
		for _, section := range sections {
			name, _, _ := strings.Cut(section, ":")
			if !strings.Contains("\n"+text, "\n"+name+":") {
				text += section
			}
		}
		cfg, err := config.Load(writeTempFile(t, "snippet.yaml", text))
		require.NoError(t, err, text)
		partial := removeAddresses(t, text)
		if cfg.Tarantool.VShard != nil {
			cluster := testbed.NewCluster(t, int(cfg.Tarantool.VShard.BucketCount), testbed.TarantoolOptions{}, "storage")
			require.NoError(t, cluster.Bootstrap())
			partial = strings.Replace(partial, "tarantool:\n", "tarantool:\n    host: ''\n    targets: {storage: '"+cluster.Storages["storage"].GetAddress()+"'}\n", 1)
		}
		require.NoError(t, daemon.Configure(partial))
		result := daemon.MustRunSubcommand(t, "check")
		assert.Zero(t, result.ExitCode, "%s\n%s", text, result)
	}
}

// runFirstQuery runs the README's configuration file, and expects the tuple that follows it.
func runFirstQuery(t *testing.T, source *testbed.MySQL) {
	const readme = repositoryRoot + "README.md"
	e := startExample(t, source, writeTempFile(t, "readme.yaml", findSnippets(t, "yaml", readme)[0]))
	lua, expected, _ := strings.Cut(strings.TrimSpace(findSnippets(t, "text", readme)[0]), "\n- ")
	e.assertTuples("{"+strings.TrimPrefix(lua, "tarantool> ")+"}", expected)
}

// runQuickStart runs the README's commands, with the accounts that the README creates.
func runQuickStart(t *testing.T, source *testbed.MySQL) {
	const readme = repositoryRoot + "README.md"
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{Init: findSnippets(t, "lua", readme)[0]})
	daemon := testbed.NewDaemon(t, source, target, "")
	require.NoError(t, os.Remove(daemon.GetConfigPath()))
	script := strings.Join(findSnippets(t, "sh", readme), "")
	daemon.Env = findCaptures(`(?m)^export (\S+)`, script)
	var subcommands []string
	for _, command := range findCaptures(`(?m)^replicatord ([^&#\n]*)`, script) {
		words := strings.Fields(strings.Replace(command, "-c app.yaml", "", 1))
		subcommand := words[0]
		args := words[1:]
		subcommands = append(subcommands, subcommand)
		switch subcommand {
		case "init":
			// The last occurrence of a repeated flag takes effect.
			account := findCaptures(`--tarantool (\S+@)`, command)[0]
			requireSuccess(t, daemon, subcommand, append(args, "--socket=", "--host", testbed.Host, "--port", fmt.Sprint(source.Port), "--tarantool", account+target.GetAddress())...)
		case "run":
			require.NoError(t, daemon.StartSubcommand(subcommand, args...))
		default:
			requireSuccess(t, daemon, subcommand, args...)
		}
	}
	assert.Equal(t, []string{"init", "check", "run", "wait", "status"}, subcommands)
	assert.Len(t, target.MustSelectTuples(t, "users"), len(source.MustQuery(t, "SELECT id FROM app.users")))
}

// readAsApplication runs the Lua and Go snippets. selected is the result of the SELECT in the
// consistency guarantee.
func readAsApplication(t *testing.T, source *testbed.MySQL, selected []testbed.Row) {
	const page = repositoryRoot + "docs/applications.md"
	e := startExample(t, source, examplesDirectory+"app.yaml")
	tuples := e.target.MustSelectTuples(t, "users")
	require.Len(t, tuples, len(selected))
	for i, row := range selected {
		assert.Equal(t, "["+strings.Join(row.ConvertToStrings(), ", ")+"]", strings.NewReplacer("'", "", "null", "NULL").Replace(formatValue(tuples[i])))
	}

	// A snippet that returns a value must return true.
	for _, lua := range findSnippets(t, "lua", listPages(t)...) {
		results := e.target.MustEval(t, lua)
		if strings.Contains(lua, "return ") {
			assert.Equal(t, []any{true}, results, lua)
		}
	}

	requireDocumentedOutput := func(prefix string) {
		for _, program := range findSnippets(t, "go", page) {
			require.Contains(t, readFile(t, page), prefix+" prints `"+runGo(t, program, "CACHE_ADDRESS="+e.target.GetAddress())+"`")
		}
	}
	requireDocumentedOutput("It")

	// The program must also work with no daemon, after a restart.
	require.NoError(t, e.daemon.Stop())
	require.NoError(t, e.target.Restart())
	assert.Equal(t, []any{true}, e.target.MustEval(t, "return rawget(_G, 'replicatord') == nil"))
	requireDocumentedOutput("With no daemon, it")
	assert.Equal(t, []any{"stopped"}, e.target.MustEval(t, "return replicatord.status().state"))
}

func runGo(t *testing.T, program, variable string) string {
	args := []string{"run"}
	// With this test's own flags, the libraries are compiled already.
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	cmd := exec.CommandContext(t.Context(), "go", append(args, writeTempFile(t, "main.go", program))...)
	cmd.Env = append(os.Environ(), variable)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return strings.TrimSpace(string(output))
}
