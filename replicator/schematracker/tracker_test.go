package schematracker

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/test/schematest"
)

var (
	plainSpecs    = []mapping.Spec{schematest.NewSpec("t", "id", "a")}
	joinedSpecs   = []mapping.Spec{schematest.NewSpec("t", "id", "a"), schematest.NewSpec("u", "id", "b")}
	wildcardSpecs = []mapping.Spec{schematest.NewSpec("t*", "id", "a")}
	namedSpecs    = []mapping.Spec{schematest.NewSpec("t*", "$table", "id", "a")}
)

type trackerFixture struct {
	*Tracker
	t       *testing.T
	space   *mapping.Space
	catalog *fakeCatalog
	// query is the context of each statement, and position where its transaction starts.
	query    binlog.Query
	position change.Position
}

// newTrackerFixture tracks one space, with a discovered table (id, a, b, c) for each of specs.
func newTrackerFixture(t *testing.T, specs []mapping.Spec) *trackerFixture {
	f := &trackerFixture{t: t, space: schematest.NewSpace(t, specs...), catalog: new(fakeCatalog), query: binlog.Query{Database: schematest.Database}}
	f.Tracker = New(Options{Config: new(config.Config), Names: source.Server{}, Metadata: schematest.Metadata, Catalog: f.catalog}, []*mapping.Space{f.space})
	f.ResetTables(f.space, StoredTables{}, nil, false)
	discovery := f.StartDiscovery(f.space, false)
	for index, spec := range specs {
		f.addResult(discovery, index, schematest.NewVersion(strings.TrimSuffix(spec.Table, "*"), "id", "a", "b", "c"))
	}
	f.ApplyDiscovery(discovery)
	require.Empty(t, f.ListUndiscoveredSpaces())
	f.TakeEffects()
	return f
}

func (f *trackerFixture) addResult(discovery *Discovery, mappingIndex int, version schema.TableVersion) {
	discovery.Result.Tables = append(discovery.Result.Tables, schematest.BindTable(f.t, f.space.Mappings[mappingIndex], 0, version))
}

func (f *trackerFixture) applySQL(texts ...string) {
	for _, text := range texts {
		var statements Statements
		require.NoError(f.t, f.AddStatement(&statements, text, &f.query, f.position))
		f.ApplyStatements(&statements)
	}
}

// takeScans summarizes the effects that cause reads of the source or deletions.
func (f *trackerFixture) takeScans() string {
	var words []string
	for _, effect := range f.TakeEffects() {
		switch effect := effect.(type) {
		case change.SpaceEmptied:
			words = append(words, "truncate")
		case change.TablesDiscovered:
			for _, id := range effect.TableIDs {
				words = append(words, fmt.Sprint("load:", id))
			}
		case change.RowsInvalidated:
			if effect.IsWholeSpace {
				words = append(words, "all")
			}
			if effect.MayLackRows {
				words = append(words, "loading")
			}
			for _, table := range effect.OrphanTables {
				words = append(words, "orphans:"+table.Name.Table)
			}
			for _, id := range effect.CopyTableIDs {
				words = append(words, fmt.Sprint("copy:", id))
			}
		}
	}
	if f.ListUndiscoveredSpaces() != nil {
		words = append(words, "discover")
	}
	return strings.Join(words, " ")
}

func TestDDLInvalidatesOnlyWhatItAffects(t *testing.T) {
	const rotation = "CREATE TABLE fresh LIKE t; RENAME TABLE t TO t_old, fresh TO t"
	for _, test := range []struct {
		specs         []mapping.Spec
		sql, expected string
	}{
		{plainSpecs, "CREATE DATABASE other; DROP DATABASE other; DROP TABLE u", ""},
		{plainSpecs, "ALTER TABLE t ADD d INT FIRST, DROP c", ""},
		{plainSpecs, "ALTER TABLE t DROP a, ADD a INT", "orphans:t copy:1 discover"},
		{plainSpecs, "TRUNCATE t", "truncate"},
		{plainSpecs, rotation, "truncate"},
		{plainSpecs, "DROP TABLE t", "orphans:t discover"},
		{plainSpecs, "UPDATE t SET a = 1", "all orphans:t copy:1"},
		{joinedSpecs, "TRUNCATE u", "orphans:u"},
		{wildcardSpecs, rotation, ""},
		{wildcardSpecs, "CREATE TABLE t2 LIKE t; DROP TABLE t2", "orphans:t2"},
		{wildcardSpecs, "CREATE TABLE t2 (id INT PRIMARY KEY)", "discover"},
		{wildcardSpecs, "RENAME TABLE outside TO t2", "loading discover"},
		{wildcardSpecs, "RENAME TABLE t TO _t_old, _t_new TO t", "orphans:t discover"},
		{namedSpecs, rotation, "loading orphans:t discover"},
	} {
		t.Run(test.specs[0].Table+": "+test.sql, func(t *testing.T) {
			f := newTrackerFixture(t, test.specs)
			f.applySQL(strings.Split(test.sql, "; ")...)
			require.Equal(t, test.expected, f.takeScans())
		})
	}
}

func TestDiscoveryIgnoresTablesAffectedByConcurrentDDL(t *testing.T) {
	for sql, expected := range map[string]string{
		"DROP DATABASE other":               "load:2 load:3",
		"ALTER TABLE t3 MODIFY a INT FIRST": "load:2 discover",
		"DROP TABLE t3":                     "load:2 discover",
	} {
		t.Run(sql, func(t *testing.T) {
			f := newTrackerFixture(t, wildcardSpecs)
			f.applySQL("CREATE TABLE t2 (id INT)", "CREATE TABLE t3 (id INT)")
			discovery := f.StartDiscovery(f.space, false)
			f.addResult(discovery, 0, schematest.NewVersion("t2", "id", "a"))
			f.addResult(discovery, 0, schematest.NewVersion("t3", "id", "a"))
			f.applySQL(sql)
			f.TakeEffects()
			f.ApplyDiscovery(discovery)
			require.Equal(t, expected, f.takeScans())
		})
	}
}

func TestRecheckInvalidatesOnlyATableThatDiffers(t *testing.T) {
	for columns, expected := range map[string]string{"id a b c": "", "id b a c": "orphans:t copy:1"} {
		f := newTrackerFixture(t, plainSpecs)
		f.AcceptRecheck(f.space, "a resync")
		discovery := f.StartDiscovery(f.space, false)
		f.addResult(discovery, 0, schematest.NewVersion("t", strings.Fields(columns)...))
		f.ApplyDiscovery(discovery)
		require.Equal(t, expected, f.takeScans(), columns)
	}
}

func TestDiscoveryCountsConsecutiveReadErrors(t *testing.T) {
	f := newTrackerFixture(t, plainSpecs)
	f.AcceptRecheck(f.space, "a resync")
	readError := errors.New("the read failed")
	var failureCounts []int
	for _, result := range []DiscoveryResult{{ReadError: readError}, {ReadError: readError, IsLockTimeout: true}, {ReadError: readError}, {}} {
		discovery := f.StartDiscovery(f.space, true)
		discovery.Result = result
		f.ApplyDiscovery(discovery)
		effects := f.TakeEffects()
		update, isUpdate := effects[len(effects)-1].(change.DiscoveryUpdated)
		require.True(t, isUpdate)
		failureCounts = append(failureCounts, update.FailureCount)
	}
	require.Equal(t, []int{1, 1, 2, 0}, failureCounts)
}

func TestFailedDiscoveryIsRepeatedAfterDDLOrAsARetry(t *testing.T) {
	f := newTrackerFixture(t, plainSpecs)
	failDiscovery := func(discovery *Discovery) {
		require.NotNil(t, discovery)
		discovery.Result.SchemaError = errors.New("no such table")
		f.ApplyDiscovery(discovery)
	}
	f.applySQL("DROP TABLE t")
	failDiscovery(f.StartDiscovery(f.space, false))
	require.Contains(t, f.TakeEffects(), change.DiscoveryUpdated{Space: f.space, IsPending: true, SchemaError: "no such table"})
	require.Nil(t, f.StartDiscovery(f.space, false))
	failDiscovery(f.StartDiscovery(f.space, true))
	f.applySQL("CREATE TABLE t (id INT)")
	require.NotNil(t, f.StartDiscovery(f.space, false))
}
