package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/replicatord/replicatord/test/testbed"
)

const (
	repositoryRoot    = "../../"
	examplesDirectory = repositoryRoot + "configs/examples/"

	waitTimeout  = time.Minute
	pollInterval = 20 * time.Millisecond
)

func TestMain(m *testing.M) {
	// The examples reference these variables, and fail to load unless they are set.
	for _, name := range []string{"MYSQL_PWD", "TARANTOOL_PWD"} {
		if err := os.Setenv(name, ""); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func writeTempFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func globFiles(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths, pattern)
	return paths
}

// listPages lists the manual, with the README first.
func listPages(t *testing.T) []string {
	return append([]string{repositoryRoot + "README.md", repositoryRoot + "CHANGELOG.md", repositoryRoot + "CONTRIBUTING.md", examplesDirectory + "README.md"}, globFiles(t, repositoryRoot+"docs/*.md")...)
}

// findCaptures returns the first group of each match.
func findCaptures(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// findSnippets returns the pages' fenced blocks in one language.
func findSnippets(t *testing.T, language string, paths ...string) []string {
	t.Helper()
	var found []string
	for _, path := range paths {
		found = append(found, findCaptures("(?ms)^ *```"+language+"\n(.*?)^ *```$", readFile(t, path))...)
	}
	require.NotEmpty(t, found, "no %s in %v", language, paths)
	return found
}

// removeAddresses deletes the address and account keys from the configuration text, so that the
// daemon connects only to the testbed's servers.
func removeAddresses(t *testing.T, text string) string {
	t.Helper()
	var document yaml.Node
	require.NoError(t, yaml.Unmarshal([]byte(text), &document))
	addresses := []string{"host", "targets", "port", "socket", "listen", "tls", "user", "password", "password_env", "password_file"}
	for section := range slices.Chunk(document.Content[0].Content, 2) {
		if !slices.Contains([]string{"mysql", "tarantool", "http"}, section[0].Value) {
			continue
		}
		var kept []*yaml.Node
		for pair := range slices.Chunk(section[1].Content, 2) {
			if !slices.Contains(addresses, pair[0].Value) {
				kept = append(kept, pair...)
			}
		}
		section[1].Content = kept
	}
	stripped, err := yaml.Marshal(&document)
	require.NoError(t, err)
	return string(stripped)
}

// newSource starts a server that has the tables of every example.
func newSource(t *testing.T) *testbed.MySQL {
	t.Helper()
	source := testbed.NewMySQL(t, testbed.MustGetDefaultSource(t), testbed.MySQLOptions{})
	for _, path := range globFiles(t, examplesDirectory+"*.sql") {
		source.MustExec(t, testbed.SplitStatements(readFile(t, path))...)
	}
	return source
}

// requireSuccess runs a subcommand that must exit with 0, and returns its output.
func requireSuccess(t *testing.T, daemon *testbed.Daemon, subcommand string, args ...string) string {
	t.Helper()
	result := daemon.MustRunSubcommand(t, subcommand, args...)
	require.Zero(t, result.ExitCode, "replicatord %s: %s", subcommand, result)
	return strings.TrimSpace(result.Stdout)
}
