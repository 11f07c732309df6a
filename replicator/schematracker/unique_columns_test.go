package schematracker

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/test/schematest"
)

func TestDDLThatRemovesTheUniqueKeyOfAJoinInvalidatesTheTable(t *testing.T) {
	for expectedScans, scripts := range map[string][][]string{
		"": {
			{"DROP INDEX other ON t"},
			{"ALTER TABLE t MODIFY b TINYINT NULL"},
			{"ALTER TABLE t RENAME INDEX joined TO renamed", "DROP INDEX joined ON t"},
		},
		"orphans:t copy:1 discover": {
			{"DROP INDEX joined ON t"},
			{"ALTER TABLE t DROP CONSTRAINT joined"},
			{"ALTER TABLE t MODIFY b TINYINT NULL", "DROP INDEX joined ON t"},
			{"ALTER TABLE t DROP PRIMARY KEY"},
			{"ALTER TABLE t RENAME INDEX joined TO renamed", "ALTER TABLE t DROP KEY renamed"},
		},
	} {
		for _, statements := range scripts {
			f := newTrackerFixture(t, plainSpecs)
			version := schematest.NewVersion("t", "id", "a", "b", "c")
			version.Table.UniqueKeys = append(version.Table.UniqueKeys, schema.UniqueKey{Name: "joined", Columns: []string{"b"}})
			version.Table.NullableUniqueKeys = []schema.UniqueKey{{Name: "other", Columns: []string{"c"}}}
			tableMapping := f.space.Mappings[0]
			tableMapping.UniqueColumns = []string{"a", "B"}
			require.NoError(t, f.spaces[0].setVersion(f.spaces[0].tables[0], tableMapping.ProjectColumns(version)))
			f.applySQL(statements...)
			assert.Equal(t, expectedScans, f.takeScans(), statements)
		}
	}
}

func TestJoinCanRelyOnANullableUniqueKey(t *testing.T) {
	spec := schematest.NewSpec("t", "id", "a")
	spec.UniqueColumns = []string{"a"}
	tableMapping := schematest.NewSpace(t, spec).Mappings[0]
	version := schematest.NewVersion("t", "id", "a")
	_, err := tableMapping.BindTable(0, version, schematest.Metadata)
	require.ErrorContains(t, err, "run ALTER TABLE `app`.`t` ADD UNIQUE (`a`)")
	version.Table.NullableUniqueKeys = []schema.UniqueKey{{Name: "a", Columns: []string{"a"}}}
	schematest.BindTable(t, tableMapping, 0, version)
}
