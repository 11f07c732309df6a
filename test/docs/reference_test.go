package docs

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/test/testbed"
)

const operationsPage = repositoryRoot + "docs/operations.md"

// findCommands returns what follows a program's name in the manual's sh blocks and inline code.
func findCommands(t *testing.T, program string) []string {
	found := findCaptures(`(?m)^(?:sudo )?`+program+` ([^&#\n]*)`, strings.Join(findSnippets(t, "sh", listPages(t)...), ""))
	for _, page := range listPages(t) {
		found = append(found, findCaptures("`"+program+" ([^`]+)`", readFile(t, page))...)
	}
	require.NotEmpty(t, found)
	return found
}

func getHelpText(t *testing.T, subcommand ...string) string {
	testbed.SkipIfShort(t)
	binary, err := testbed.BuildBinary()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), binary, append(subcommand, "--help")...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func findFlags(text string) []string { return findCaptures("[ `](--?[a-z][a-z-]*)", text) }

func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	flags := map[string][]string{}
	allFlags := []string{}
	for _, subcommand := range findCaptures(`(?m)^  ([a-z]+)  +[A-Z]`, getHelpText(t)) {
		if subcommand == "help" {
			continue
		}
		flags[subcommand] = findCaptures(`(?m)^ +(?:-\w, )?(--[a-z-]+)`, getHelpText(t, subcommand))
		row := findCaptures("(?m)^(\\| `replicatord "+subcommand+"\\b.*)", readFile(t, operationsPage))
		require.Len(t, row, 1, "the table of commands must have a row for %s", subcommand)
		assert.Subset(t, append(findFlags(row[0]), "--help", "--config", "--target"), flags[subcommand], "the row for %s", subcommand)
		flags[subcommand] = findFlags(getHelpText(t, subcommand))
		assert.Subset(t, flags[subcommand], findFlags(row[0]), "the row for %s", subcommand)
		allFlags = append(allFlags, flags[subcommand]...)
	}
	for _, command := range findCommands(t, "replicatord") {
		subcommand := strings.Fields(command)[0]
		if assert.Contains(t, flags, subcommand, command) {
			assert.Subset(t, flags[subcommand], findFlags(command), command)
		}
	}
	for _, page := range []string{repositoryRoot + "README.md", operationsPage, repositoryRoot + "docs/migration.md"} {
		assert.Subset(t, allFlags, findCaptures("`(--?[a-z][a-z-]*)", readFile(t, page)), page)
	}
}

func TestMakeTargets(t *testing.T) {
	makefile := readFile(t, repositoryRoot+"Makefile")
	for _, command := range findCommands(t, "make") {
		assert.Contains(t, makefile, "\n"+strings.Fields(command)[0]+":")
		for _, variable := range findCaptures(` ([A-Z_]+)=`, command) {
			assert.Contains(t, makefile, variable)
		}
	}
}

// TestEveryKeyIsDocumented parses each section's keys from the error for an unknown key.
func TestEveryKeyIsDocumented(t *testing.T) {
	page := readFile(t, repositoryRoot+"docs/configuration.md")
	for heading, template := range map[string]string{
		"mysql": "mysql: %s", "mysql.tls": "mysql: {tls: %s}", "tarantool": "tarantool: %s", "http": "http: %s",
		"log": "log: %s", "scan": "scan: %s", "verify": "verify: %s", "mappings": "mappings: [%s]", "columns": "mappings: [{columns: [%s]}]",
		"spaces": "spaces: {s: %s}", "indexes": "spaces: {s: {indexes: {i: %s}}}",
	} {
		_, err := config.Load(writeTempFile(t, "unknown.yaml", fmt.Sprintf(template, "{zzzzzzzz: 1}")))
		require.ErrorContains(t, err, "use one of", heading)
		knownKeys := strings.Split(findCaptures(`use one of (.*)`, err.Error())[0], ", ")
		table := findCaptures(`(?m)^#+ `+regexp.QuoteMeta(heading)+`\n((?:[^#\n].*\n|\n)*)`, page)
		require.Len(t, table, 1, heading)
		firstCells := strings.Join(findCaptures(`(?m)^\| (.*?) \|`, table[0]), " ")
		assert.ElementsMatch(t, knownKeys, findCaptures("`(\\w+)`", firstCells), heading)
	}
}

func TestEveryMetricIsDocumented(t *testing.T) {
	t.Parallel()
	endpoint, err := testbed.ReserveEndpoint()
	require.NoError(t, err)
	defer endpoint.ReleasePort()
	text := removeAddresses(t, readFile(t, examplesDirectory+"app.yaml")) + fmt.Sprintf("http: {listen: %q}", endpoint.GetAddress())
	daemon := testbed.NewDaemon(t, newSource(t), testbed.NewTarantool(t, testbed.TarantoolOptions{}), text)
	require.NoError(t, daemon.Start())

	documentedMetrics := findCaptures("`(replicatord_\\w+)`", readFile(t, operationsPage))
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := http.Get("http://" + endpoint.GetAddress() + "/metrics")
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.ElementsMatch(t, findCaptures(`# TYPE (replicatord_\w+)`, string(body)), slices.Compact(slices.Sorted(slices.Values(documentedMetrics))))
	}, waitTimeout, pollInterval)
}

func TestLinks(t *testing.T) {
	for _, page := range listPages(t) {
		for _, link := range findCaptures(`\]\(([^):]+)\)`, readFile(t, page)) {
			name, anchor, _ := strings.Cut(link, "#")
			path := page
			if name != "" {
				path = filepath.Join(filepath.Dir(page), name)
			}
			if assert.FileExists(t, path, "%s links to it", page) && anchor != "" {
				assert.Contains(t, listAnchors(readFile(t, path)), anchor, "%s links to %s", page, link)
			}
		}
	}
}

func listAnchors(page string) []string {
	headings := findCaptures(`(?m)^#+ (.*)`, page)
	for i, heading := range headings {
		headings[i] = regexp.MustCompile(`[^\w-]`).ReplaceAllString(strings.ReplaceAll(strings.ToLower(heading), " ", "-"), "")
	}
	return headings
}
