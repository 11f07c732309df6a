package planner

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/sink"
)

const spaceID = 600

// planInput describes the table app.t and its mapping. It has one word for each column, such as
// age:decimal(4,1), or age:int:string with a configured type.
type planInput struct {
	columns, where            string
	allowsTruncation, isEmpty bool
}

// planSpace runs the planner as the preflight does. storedPlan is nil for a new space.
func planSpace(t *testing.T, input planInput, storedPlan *state.Plan) (*Space, error) {
	spec := mapping.Spec{Pattern: schema.Pattern{Database: "app", Table: "t"}, Space: "s", Where: input.where}
	table := schema.Table{Name: ddl.Name(spec.Pattern), UniqueKeys: []schema.UniqueKey{{Name: schema.PrimaryKey, Columns: []string{"id"}}}}
	for word := range strings.FieldsSeq(input.columns) {
		name, types, _ := strings.Cut(word, ":")
		definition, configuredType, _ := strings.Cut(types, ":")
		baseType, _, _ := strings.Cut(definition, "(")
		spec.Columns = append(spec.Columns, mapping.Column{Name: name, Type: configuredType})
		table.Columns = append(table.Columns, value.Column{Name: name, Type: baseType, Definition: definition})
	}
	stored := &state.Space{Plan: storedPlan, Resync: new(resync.State)}
	if input.allowsTruncation {
		stored.TruncationRequests = map[string]string{"request": ""}
	}
	info := sink.SpaceInfo{ID: spaceID, IsManaged: true, IsEmpty: input.isEmpty}
	records := &state.Records{Spaces: map[uint32]*state.Space{spaceID: stored}}
	space := NewSpaces(&config.Config{Mappings: []mapping.Spec{spec}}, []sink.SpaceInfo{info}, records)[0]
	layout, err := space.PlanLayout([]*schema.Table{&table})
	require.NoError(t, err)
	require.NoError(t, space.SetLayout(layout))
	for {
		bound, err := space.Mappings[0].BindTable(1, schema.TableVersion{Table: table}, value.NewServerMetadata(false, "+00:00"))
		if err == nil {
			space.Tables = append(space.Tables, bound)
			return space, space.ResolveFieldTypes("rebuild")
		}
		if !space.ReleaseFieldType(err) {
			return space, err
		}
	}
}

func formatFieldTypes(fields []mapping.Field) string {
	var types []string
	for _, field := range fields {
		types = append(types, field.Type)
	}
	return strings.Join(types, " ")
}

func TestPlanFollowsStoredPlan(t *testing.T) {
	const storedColumns = "id:int age:int day:date"
	const storedTypes = "integer integer string"
	for name, testCase := range map[string]struct {
		input                        planInput
		expectedTypes, expectedError string
		expectsTruncation            bool
		expectsMappingChange         bool
		expectsFilterChange          bool
	}{
		"unchanged":                       {input: planInput{columns: storedColumns}},
		"unchanged, truncation allowed":   {input: planInput{columns: storedColumns, allowsTruncation: true}},
		"new filter":                      {input: planInput{columns: storedColumns, where: "age > 0"}, expectsFilterChange: true},
		"convertible columns":             {input: planInput{columns: "id:int age:decimal(4,0) day:int"}},
		"convertible, truncation allowed": {input: planInput{columns: "id:int age:decimal(4,0) day:int", allowsTruncation: true}},
		"convertible, and a new column": {
			input:         planInput{columns: "id:int age:decimal(4,0) day:int ratio:double"},
			expectedTypes: storedTypes + " double", expectsMappingChange: true,
		},
		"inconvertible column":            {input: planInput{columns: "id:int age:decimal(4,1) day:date"}, expectedError: "has the type integer"},
		"inconvertible, and a new column": {input: planInput{columns: "id:int age:double day:date n:int"}, expectedError: "has the type integer"},
		"inconvertible, truncation allowed": {
			input:         planInput{columns: "id:int age:double day:int", allowsTruncation: true},
			expectedTypes: "integer double string", expectsTruncation: true,
		},
		"the same type is configured": {input: planInput{columns: "id:int age:int:integer day:date"}, expectsMappingChange: true},
		"another type is configured":  {input: planInput{columns: "id:int age:int:string day:date"}, expectedError: "would change from integer to string"},
		"moved fields":                {input: planInput{columns: "id:int day:date age:int"}, expectedError: "would move"},
		"moved fields, empty space": {
			input:         planInput{columns: "id:int day:date age:int", isEmpty: true},
			expectedTypes: "integer string integer", expectsTruncation: true, expectsMappingChange: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			first, err := planSpace(t, planInput{columns: storedColumns}, nil)
			require.NoError(t, err)
			require.Equal(t, storedTypes, formatFieldTypes(first.Fields))

			space, err := planSpace(t, testCase.input, &first.Plan)
			assert.Equal(t, storedTypes, formatFieldTypes(first.Plan.Fields), "the stored plan")
			if testCase.expectedError != "" {
				assert.ErrorContains(t, err, testCase.expectedError)
				assert.ErrorContains(t, err, "rebuild")
				return
			}
			require.NoError(t, err)
			assert.Equal(t, cmp.Or(testCase.expectedTypes, storedTypes), formatFieldTypes(space.Plan.Fields))
			assert.Equal(t, space.Plan.Fields, space.Fields, "the fields to which later table versions are bound")
			assert.Equal(t, testCase.expectsTruncation, space.NeedsTruncation)
			resume := space.CompareWithStored(&space.Info)
			assert.Equal(t, testCase.expectsMappingChange, resume.HasMappingChanged)
			assert.Equal(t, testCase.expectsFilterChange, resume.HasFilterChanged)
		})
	}
}
