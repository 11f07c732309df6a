package state

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

func TestDefinitionSurvivesItsStoredForm(t *testing.T) {
	definition := Definition{
		Specs: []mapping.Spec{{Line: 3, Pattern: schema.Pattern{Database: "db", Table: "t*"}, Space: "s", Where: "a > 1", KeyFields: []int{0}, Columns: []mapping.Column{
			{Name: "id", Field: new(0)},
			{Name: "a", As: "é", Type: "integer", OnNull: &mapping.Literal{Value: int64(0), Text: "0"}},
		}}},
		Options: mapping.SpaceOptions{
			Indexes: []mapping.Index{{Name: "a", Parts: []string{"é"}, Collation: new("")}},
			ReplaceNull: map[int]mapping.Literal{
				1: {Value: uint64(math.MaxUint64)}, 2: {Value: 1.0}, 3: {Value: ""}, 4: {Value: false}, 5: {Value: int64(-1)},
			},
		},
	}
	decoded, err := DecodeDefinition(definition.Encode())
	require.NoError(t, err)
	require.Equal(t, definition, decoded)
}
