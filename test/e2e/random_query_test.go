package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

const (
	randomSpaceCount        = 5
	randomRoundCount        = 8
	transactionsInEachRound = 12
)

// constraintErrorCodes are those with which the source may refuse a generated write.
var constraintErrorCodes = []uint16{
	mysql.ER_DUP_ENTRY, mysql.ER_NO_REFERENCED_ROW_2, mysql.ER_ROW_IS_REFERENCED_2, mysql.ER_FOREIGN_DUPLICATE_KEY_WITH_CHILD_INFO,
}

func readIntegerVariable(t *testing.T, name, defaultText string) int {
	number, err := strconv.Atoi(cmp.Or(os.Getenv(name), defaultText))
	require.NoError(t, err, name)
	return number
}

// TestRandomQueries runs QUERY_SEEDS seeds from QUERY_SEED. A seed determines the source, the tables, the queries and the history.
func TestRandomQueries(t *testing.T) {
	t.Parallel()
	sources := listInstalledSources(t, nil)
	firstSeed := readIntegerVariable(t, "QUERY_SEED", "0")
	for seed := firstSeed; seed < firstSeed+readIntegerVariable(t, "QUERY_SEEDS", "5"); seed++ {
		source := sources[seed%len(sources)]
		t.Run(fmt.Sprintf("seed %d on %s", seed, source.Name), func(t *testing.T) {
			scenario := queryScenario{fixture: newSharedFixture(t, source), randomSchema: newRandomSchema(rand.New(rand.NewPCG(uint64(seed), 0)))}
			scenario.createTables()
			scenario.startWithConfig(scenario.generateConfig(source))
			for range randomRoundCount {
				scenario.runRound()
			}
			scenario.runSubcommand(0, "verify")
			t.Logf("compared %d tuples", scenario.comparedTupleCount)
			assert.Positive(t, scenario.comparedTupleCount)
		})
	}
}

// queryScenario is the run of one seed.
type queryScenario struct {
	*fixture
	*randomSchema
	queries []randomSelect
	// history has the statements since the spaces were last compared.
	history            []string
	comparedTupleCount int
}

func (s *queryScenario) createTables() {
	definitions := s.generateDefinitions()
	s.t.Log(strings.Join(definitions, ";\n"))
	s.execSQL(definitions...)
	s.execSQL("BEGIN")
	for _, table := range s.tables {
		for range 40 {
			s.execWrite(s.generateInsert("INSERT", table))
		}
	}
	s.execSQL("COMMIT")
	s.history = nil
}

func (s *queryScenario) generateConfig(source testbed.Source) string {
	config := "spaces:\n"
	for i := range randomSpaceCount {
		generator := selectGenerator{randomSchema: s.randomSchema, source: source}
		query := generator.generateSelect()
		s.queries = append(s.queries, query)
		config += fmt.Sprintf("  q%d: {query: %q}\n", i, query.text)
	}
	s.t.Log(config)
	return config
}

func (s *queryScenario) execWrite(statement string) {
	err := s.conn.Exec(statement)
	serverError, isServerError := errors.AsType[*mysql.MyError](err)
	if !isServerError || !slices.Contains(constraintErrorCodes, serverError.Code) {
		s.requireNoError(err)
		s.history = append(s.history, statement)
	}
}

func (s *queryScenario) writeTransactions() {
	for range 1 + s.random.IntN(transactionsInEachRound) {
		for _, statement := range s.generateTransaction() {
			s.execWrite(statement)
		}
	}
}

// runRound writes, perhaps during a resync or while the daemon is down, and compares every space. The first round overlaps the initial snapshot.
func (s *queryScenario) runRound() {
	s.writeTransactions()
	// The daemon handles SIGTERM only once it has started, which a comparison proves.
	switch action := s.random.IntN(8); {
	case action == 0 && s.comparedTupleCount > 0:
		s.stopDaemon()
		s.history = append(s.history, "-- the daemon is stopped")
	case action == 1:
		s.daemon.Kill()
		s.history = append(s.history, "-- the daemon is killed")
	case action == 2 && s.comparedTupleCount > 0:
		s.runSubcommand(0, "resync", fmt.Sprintf("q%d", s.random.IntN(randomSpaceCount)))
		s.history = append(s.history, "-- a resync is requested")
	default:
		s.compareSpaces()
		return
	}
	s.writeTransactions()
	if !s.daemon.IsRunning() {
		s.startDaemon()
	}
	s.writeTransactions()
	s.compareSpaces()
}

func (s *queryScenario) compareSpaces() {
	s.waitForSync()
	for i, query := range s.queries {
		expected := s.selectExpectedRows(query)
		tuples := s.tarantool.MustSelectTuples(s.t, fmt.Sprintf("q%d", i))
		actual := formatRows(tuples, func(tuple []any, field int) any { return s.formatField(tuple[field], query.fieldKinds[field]) })
		s.comparedTupleCount += len(tuples)
		if !slices.Equal(expected, actual) {
			assert.Fail(s.t, "a space differs from its query", "q%d: %s\nmissing: %q\nunexpected: %q", i, query.text, subtractRows(expected, actual), subtractRows(actual, expected))
		}
	}
	if s.t.Failed() {
		s.t.Fatalf("the statements since the last comparison:\n%s", strings.Join(s.history, ";\n"))
	}
	s.history = nil
}

func (s *queryScenario) selectExpectedRows(query randomSelect) []string {
	rows, err := s.conn.Query(s.expandDatabase(query.text))
	s.requireNoError(err)
	return formatRows(rows, func(row testbed.Row, field int) any {
		switch {
		case !row[field].Valid:
			return nil
		case query.fieldKinds[field] == scalarField:
			return row[field].String
		}
		return s.formatField(json.RawMessage(row[field].String), query.fieldKinds[field])
	})
}

// formatField returns a document as JSON with sorted keys, one spelling for each number, and sorted elements if kind has no order.
func (s *queryScenario) formatField(value any, kind fieldKind) any {
	if value == nil || kind == scalarField {
		return value
	}
	var document any
	s.requireNoError(json.Unmarshal([]byte(s.encodeJSON(value)), &document))
	if elements, isArray := document.([]any); isArray && kind == unorderedArrayField {
		slices.SortFunc(elements, func(a, b any) int { return cmp.Compare(s.encodeJSON(a), s.encodeJSON(b)) })
	}
	return s.encodeJSON(document)
}

func (s *queryScenario) encodeJSON(value any) string {
	text, err := json.Marshal(value)
	s.requireNoError(err)
	return string(text)
}
