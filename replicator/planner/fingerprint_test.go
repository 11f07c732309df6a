package planner

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
)

// The expected values are those that format 1 stored. A different value rescans every space at the upgrade.
func TestFingerprintsKeepTheirReleasedValues(t *testing.T) {
	mappings := []mapping.Spec{
		{
			Pattern: schema.Pattern{Database: "app", Table: "users*"}, Space: "users", KeyFields: []int{1},
			Where: "age < 18 AND name <> 'Ёж & \"co\"\u2028'", InsertCall: "on_insert", UpdateCall: "on_update", DeleteCall: "on_delete",
			Columns: []mapping.Column{
				{Name: "ID"},
				{Name: "$table", As: "shard", Key: true},
				{Name: "doc", As: "город", Path: "$.city", Type: "string", Field: new(7), OnNull: &mapping.Literal{Value: "", Text: ""}},
			},
		},
		{
			Pattern: schema.Pattern{Database: "app", Table: "presence"}, Space: "users",
			Columns: []mapping.Column{{Name: "user_id"}, {Name: "seen", OnNull: &mapping.Literal{Value: int64(0), Text: "0"}}},
		},
	}
	options := mapping.SpaceOptions{
		ReplaceNull: map[int]mapping.Literal{10: {Value: int64(-1), Text: "-1"}, 2: {Value: "x", Text: "x"}},
		Indexes:     []mapping.Index{{Name: "city", Parts: []string{"город"}, Unique: true, Type: "tree", Collation: new("binary")}},
	}
	existing := mapping.ExistingFormat{Types: map[int]string{10: "integer", 1: "unsigned"}}

	assert.Equal(t, "4be406ef2b85062af501e338", computeMappingFingerprint(mappings, options, mapping.ExistingFormat{IsManaged: true}))
	assert.Equal(t, "bddbb61272df93ab9b1f8bee", computeMappingFingerprint(mappings, options, existing))
	assert.Equal(t, "7efe4de10ab4502a72b95b26", computeMappingFingerprint(mappings[1:], mapping.SpaceOptions{}, mapping.ExistingFormat{Types: map[int]string{}}))
	assert.Equal(t, "2bfefa9698affb6e08a25b43", computeFilterFingerprint(mappings))
	assert.Equal(t, "1d8fc6ceb1f94c6326d6d548", computeFilterFingerprint(mappings[1:]))
	assert.Equal(t, "82bd392890b19df3d110848d", ComputeConfigFingerprint(&config.Config{Mappings: mappings, Spaces: map[string]mapping.SpaceOptions{"users": options}}))
}
