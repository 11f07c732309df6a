package change

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

func TestLegacyConfigTuple(t *testing.T) {
	var specs []mapping.Spec
	var tables []*schema.Table
	for _, last := range []string{"qty", "note"} {
		specs = append(specs, mapping.Spec{KeyFields: []int{2, 1}, Columns: []mapping.Column{{Name: "cart"}, {Name: "sku"}, {Name: last}}})
		tables = append(tables, &schema.Table{Columns: []value.Column{{Name: "cart"}, {Name: "sku"}, {Name: last}}})
	}
	options := mapping.SpaceOptions{ReplaceNull: map[int]mapping.Literal{0: {Value: int64(0)}, 4: {Value: ""}}}
	layout, err := mapping.NewTupleLayout(specs, tables, options, mapping.ExistingFormat{})
	require.NoError(t, err)
	space, err := mapping.NewSpace("600", layout, specs)
	require.NoError(t, err)

	entry := KeyChange{Space: space, Key: []byte{0x92, 8, 7}, Parts: []MappingChange{{Kind: Insert, Values: []byte{0, 9}}, {}}}
	require.Equal(t, `[0, 8, 7, 9, ""]`, value.FormatValue(entry.AppendTuple(nil)))
	entry.Parts[1] = MappingChange{Kind: Insert, Values: msgp.AppendString(nil, "hi")}
	require.Equal(t, `[0, 8, 7, 9, "hi"]`, value.FormatValue(entry.AppendTuple(nil)))
}
