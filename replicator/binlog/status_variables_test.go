package binlog

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/sqltoken"
)

// statusPrefix has flags, a strict sql_mode, the catalog, a time zone and an invoker.
const statusPrefix = "\x00\x00\x00\x00\x00" + "\x01\x00\x00\x20\x00\x00\x00\x00\x00" + "\x06\x03std" + "\x05\x03UTC" + "\x0b\x01u\x02ho"

// buildCharsetVariable uses the collation id for the client and the connection.
func buildCharsetVariable(id byte) string { return string([]byte{charsetCode, id, 0, id, 0, 45, 0}) }

func newTestCatalog(loadErr error) charsetCatalog {
	return charsetCatalog{
		collations: map[uint16]string{10: "swe7_swedish_ci", 13: "sjis_japanese_ci", 45: "utf8mb4_general_ci", 255: "utf8mb4_0900_ai_ci", 2304: "utf8mb4_uca1400_ai_ci"},
		charsets:   map[string]*sqltoken.Charset{},
		loadCharset: func(name string) (*sqltoken.Charset, error) {
			return sqltoken.NewCharset(name, func(string) rune { return '表' }), loadErr
		},
	}
}

func newQueryEventWithStatus(status, text string) testEvent {
	header := append(make([]byte, 8), 2, 0, 0, byte(len(status)), 0)
	return testEvent{replication.QUERY_EVENT, slices.Concat(header, []byte(status+"db\x00"+text))}
}

// readStatement returns the first event that the reader reports for a query event.
func readStatement(t *testing.T, loadErr error, status, text string) (Event, error) {
	var events []Event
	r := newReaderFixture(t, func(event Event) { events = append(events, event) })
	r.charsets = newTestCatalog(loadErr)
	err := r.sendEvent(newQueryEventWithStatus(status, text), len(text) > maxEventBytes)
	r.stop()
	return append(events, Event{})[0], err
}

func TestAccessedDatabases(t *testing.T) {
	for variable, expected := range map[string][]string{
		"\x0c\x02app\x00percona\x00": {"app", "percona"},
		"\x0c\x02app\x00\x00":        nil, // a foreign key references a table
		"\x0c\xfe":                   nil, // over 16 databases
		"\x0c\x02app\x00":            nil,
		"\x63\x00\x0c\x01app\x00":    nil, // after an unknown variable
		"":                           nil,
	} {
		assert.Equal(t, expected, parseStatusVariables([]byte(statusPrefix+variable)).listDatabases(), "%q", variable)
	}
}

func TestModeOfAStatement(t *testing.T) {
	for variable, expected := range map[string]string{
		"\x0c\xfe\x12\xff\x00":     "utf8mb4_0900_ai_ci",
		"\x83\x01\x2d\x00\x00\x09": "utf8mb4_uca1400_ai_ci",
	} {
		event, err := readStatement(t, nil, statusPrefix+buildCharsetVariable(45)+variable, "DROP TABLE é")
		require.NoError(t, err)
		assert.Equal(t, ddl.Mode{
			IsStrict: true, UsesTimeZone: true, ClientCharset: "utf8mb4", ConnectionCharset: "utf8mb4", DefaultCollations: map[string]string{"utf8mb4": expected},
		}, event.Query.Mode)
	}
}

func TestCharsetIsLoadedOnlyForNonASCIIText(t *testing.T) {
	loadErr := errors.New("too many connections")
	_, err := readStatement(t, loadErr, buildCharsetVariable(13), "DROP TABLE t")
	require.NoError(t, err)

	_, err = readStatement(t, loadErr, buildCharsetVariable(13), "DROP TABLE \x95\x5c")
	require.ErrorIs(t, err, loadErr)
	require.NotErrorIs(t, err, errCorrupt)

	event, err := readStatement(t, nil, buildCharsetVariable(13), "DROP TABLE \x95\x5c")
	require.NoError(t, err)
	require.Equal(t, "表", ddl.Parse(event.Text, "db", event.Query.Mode)[0].Table.Table)
}

func TestUndecodableStatementIsAGap(t *testing.T) {
	for _, testCase := range []struct {
		collationID byte
		text        string
		expected    Kind
	}{{99, "DROP TABLE t", Statement}, {99, "DROP TABLE \xe9", Gap}, {10, "DROP TABLE t", Statement}, {10, "DROP TABLE `}`", Gap}} {
		event, err := readStatement(t, nil, buildCharsetVariable(testCase.collationID), testCase.text)
		require.NoError(t, err)
		assert.Equal(t, testCase.expected, event.Kind, "%+v", testCase)
	}
}

func TestOversizedStatementIsTruncated(t *testing.T) {
	event, err := readStatement(t, nil, "\x0c\x01app\x00", "INSERT INTO t VALUES "+strings.Repeat("(1),", maxEventBytes))
	require.NoError(t, err)
	assert.True(t, event.Query.IsTruncated)
	assert.Less(t, len(event.Text), maxEventBytes)
	assert.Equal(t, []string{"app"}, event.Query.AccessedDatabases)
}

func FuzzStatusVariables(f *testing.F) {
	f.Add([]byte(statusPrefix+buildCharsetVariable(13)+"\x0c\x01app\x00\x82\x04\x00\x00\x00\x00\x00\x00\x00\x00\x83\x01\x2d\x00\x00\x09"), "\x95\x5c")
	f.Fuzz(func(t *testing.T, status []byte, text string) {
		variables := parseStatusVariables(status)
		databases := variables.listDatabases()
		require.NotContains(t, databases, "")
		require.LessOrEqual(t, len(databases), maxListedDatabases)
		catalog := newTestCatalog(nil)
		_, _, err := catalog.buildMode(variables, text)
		require.NoError(t, err)
	})
}
