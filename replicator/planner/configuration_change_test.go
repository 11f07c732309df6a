package planner

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
	"github.com/replicatord/replicatord/test/schematest"
)

// planFromSpec plans spec over a table (id, a, b), for a filled space with the records in stored.
func planFromSpec(t *testing.T, spec mapping.Spec, stored *state.Space) (*Space, error) {
	records := &state.Records{Spaces: map[uint32]*state.Space{spaceID: stored}}
	space := NewSpaces(&config.Config{Mappings: []mapping.Spec{spec}}, []sink.SpaceInfo{{ID: spaceID, IsManaged: true}}, records)[0]
	version := schematest.NewVersion(spec.Table, "id", "a", "b")
	layout, err := space.PlanLayout([]*schema.Table{&version.Table})
	require.NoError(t, err)
	require.NoError(t, space.SetLayout(layout))
	space.Tables = []*mapping.BoundTable{schematest.BindTable(t, space.Mappings[0], 1, version)}
	return space, space.ResolveFieldTypes("REBUILD")
}

func TestPlanFollowsTheConfiguration(t *testing.T) {
	original := schematest.NewSpec("t", "id", "a")
	original.InsertCall = "on_insert"
	for name, test := range map[string]struct {
		edit              func(*mapping.Spec)
		allowsTruncation  bool
		canResume         bool
		expected          resync.Resume
		expectedError     string
		expectsTruncation bool
	}{
		"nothing changes":   {edit: func(*mapping.Spec) {}, canResume: true},
		"a call is added":   {edit: func(s *mapping.Spec) { s.DeleteCall = "on_delete" }, canResume: true},
		"a call is removed": {edit: func(s *mapping.Spec) { s.InsertCall = "" }, canResume: true, expected: resync.Resume{HasCallBeenRemoved: true}},
		"a filter is added": {edit: func(s *mapping.Spec) { s.Where = "b > 0" }, expected: resync.Resume{HasFilterChanged: true}},
		"a column is appended": {
			edit:     func(s *mapping.Spec) { s.Columns = schematest.NewSpec("t", "id", "a", "b").Columns },
			expected: resync.Resume{HasMappingChanged: true},
		},
		"the table is replaced": {
			edit:     func(s *mapping.Spec) { s.Table = "u" },
			expected: resync.Resume{HasMappingChanged: true, HasRootTableChanged: true},
		},
		"a field moves": {
			edit:          func(s *mapping.Spec) { s.Columns = schematest.NewSpec("t", "id", "b", "a").Columns },
			expectedError: "run REBUILD",
		},
		"a field moves with truncation": {
			edit:             func(s *mapping.Spec) { s.Columns = schematest.NewSpec("t", "id", "b", "a").Columns },
			allowsTruncation: true, expectsTruncation: true, expected: resync.Resume{HasMappingChanged: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			first, err := planFromSpec(t, original, nil)
			require.NoError(t, err)
			require.False(t, first.CompareWithStored(&first.Info).HasState)
			table := change.TableState{TableRef: change.TableRef{ID: 1, Name: first.Tables[0].Version.Table.Name}}
			stored := &state.Space{Plan: &first.Plan, Resync: new(resync.State), Tables: []change.TableState{table}}
			if test.allowsTruncation {
				stored.TruncationRequests = map[string]string{"1": ""}
			}

			edited := original
			test.edit(&edited)
			second, err := planFromSpec(t, edited, stored)
			if test.expectedError != "" {
				require.ErrorContains(t, err, test.expectedError)
				return
			}
			require.NoError(t, err)
			require.Equal(t, test.canResume, second.CanResume())
			require.Equal(t, test.expectsTruncation, second.NeedsTruncation)
			test.expected.HasState = true
			require.Equal(t, test.expected, second.CompareWithStored(&second.Info))
		})
	}
}

func TestExistingFormatHasTheStrictestTypes(t *testing.T) {
	info := &sink.SpaceInfo{ID: spaceID, Indexes: []sink.IndexInfo{{Fields: []int{1}}}, Fields: []sink.FieldConstraint{
		{Number: 0, Type: "any"}, {Number: 1, Type: "integer"}, {Number: 2, Type: "string"}, {Number: 1, Type: "unsigned"}, {Number: 2, Type: "scalar"},
	}}
	require.Equal(t, mapping.ExistingFormat{Key: []int{1}, Types: map[int]string{1: "unsigned", 2: "string"}}, getExistingFormat(info))
}
