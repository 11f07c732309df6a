package schematracker

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/test/schematest"
)

const addForeignKey = "ALTER TABLE t ADD FOREIGN KEY (b) REFERENCES parent (id) ON DELETE CASCADE"

// runDiscovery completes the discovery that is due, with a table t that has columns.
func (f *trackerFixture) runDiscovery(columns ...string) {
	discovery := f.StartDiscovery(f.space, false)
	require.NotNil(f.t, discovery)
	f.addResult(discovery, 0, schematest.NewVersion("t", columns...))
	f.ApplyDiscovery(discovery)
}

func TestConfirmationKeepsTheSpaceReady(t *testing.T) {
	f := newTrackerFixture(t, plainSpecs)
	require.Nil(t, f.StartDiscovery(f.space, true))
	f.applySQL("ALTER TABLE t DROP c")
	f.runDiscovery("id", "a", "b")
	for _, effect := range f.TakeEffects() {
		require.IsType(t, change.TableUpdated{}, effect)
	}
	require.Nil(t, f.StartDiscovery(f.space, true))
}

func TestVersionThatTheCatalogContradictsCausesAResync(t *testing.T) {
	f := newTrackerFixture(t, plainSpecs)
	f.applySQL("ALTER TABLE t DROP c")
	f.runDiscovery("id", "b", "a")
	require.Equal(t, "discover", f.takeScans())
	f.runDiscovery("id", "b", "a")
	require.Equal(t, "orphans:t copy:1", f.takeScans())
}

func TestConfirmationIgnoresWhatLaterDDLExplains(t *testing.T) {
	for _, schemaError := range []error{nil, errors.New("the table is missing")} {
		f := newTrackerFixture(t, plainSpecs)
		f.applySQL("ALTER TABLE t DROP c")
		discovery := f.StartDiscovery(f.space, false)
		f.addResult(discovery, 0, schematest.NewVersion("t", "id", "a", "b"))
		discovery.Result.SchemaError = schemaError
		discovery.Result.FailedTable.Name = discovery.Result.Tables[0].Version.Table.Name
		f.applySQL("ALTER TABLE t DROP b")
		f.ApplyDiscovery(discovery)
		require.Empty(t, f.takeScans())
		f.runDiscovery("id", "a")
		require.Empty(t, f.takeScans())
	}
}

func TestVersionOfFormat1IsConfirmedWithNoScan(t *testing.T) {
	f := newTrackerFixture(t, plainSpecs)
	f.spaces[0].tables[0].Version.Table.IsFromCatalog = false
	f.spaces[0].emitUpdate(f.spaces[0].tables[0])
	f.runDiscovery("id", "a", "b", "c")
	require.Empty(t, f.takeScans())
	require.Nil(t, f.StartDiscovery(f.space, true))
}

func TestChangeOfANewAncestorCausesAResync(t *testing.T) {
	parent := schematest.NewVersion("parent", "id")
	parent.Ancestors = []schema.Table{schematest.NewVersion("grandparent", "id").Table}
	// An event that is one word is an update of that table.
	for event, isResyncExpected := range map[string]bool{
		"t": false, "unrelated": false, "parent": true, "grandparent": true,
		"ALTER TABLE parent ADD x INT":           false,
		"ALTER TABLE t DROP FOREIGN KEY f":       false,
		"INSERT INTO mysql.heartbeat VALUES (1)": false,
		"ALTER TABLE parent DROP FOREIGN KEY f":  true,
		"RENAME TABLE elsewhere TO grandparent":  true,
		"DROP DATABASE other":                    false,
		"DELETE FROM grandparent":                true,
	} {
		f := newTrackerFixture(t, plainSpecs)
		f.catalog.triggerFreeRange = new(TriggerFreeRange)
		f.applySQL(addForeignKey)
		require.Equal(t, "discover", f.takeScans())
		require.True(t, f.HasNewParents())
		if strings.Contains(event, " ") {
			f.applySQL(event)
		} else {
			f.RecordRowChange(ddl.Name{Database: schematest.Database, Table: event})
		}

		discovery := f.StartDiscovery(f.space, false)
		require.Equal(t, []ddl.Name{parent.Table.Name}, discovery.NewParents)
		f.addResult(discovery, 0, schematest.NewVersion("t", "id", "a", "b", "c"))
		discovery.Result.ParentVersions = map[ddl.Name]schema.TableVersion{parent.Table.Name: parent}
		f.ApplyDiscovery(discovery)
		assert.Equal(t, isResyncExpected, f.takeScans() != "", event)
		assert.False(t, f.HasNewParents())
	}
}

func TestRestoredVersionWithNewParentsIsResynced(t *testing.T) {
	f := newTrackerFixture(t, plainSpecs)
	f.applySQL(addForeignKey)
	table := f.spaces[0].tables[0]
	f.Tracker = New(*f.options, f.ListUndiscoveredSpaces())
	f.RestoreTables(f.space, StoredTables{Tables: []change.TableState{table.TableState}}, map[uint32]BindResult{table.ID: {Bound: table.Bound}}, "")
	require.Equal(t, "orphans:t copy:1 discover", f.takeScans())
}
