package mapping

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/value"
)

func TestCanExpireDirectly(t *testing.T) {
	const byDate, byNumber = "at > NOW()", "at > UNIX_TIMESTAMP()"
	newSpecs := func(condition string, columns ...Column) []Spec {
		return []Spec{{Where: condition, Columns: append([]Column{{Name: "id"}}, columns...)}}
	}
	plain := Column{Name: "AT"}
	zero := Literal{Value: int64(0)}
	for name, test := range map[string]struct {
		specs    []Spec
		options  SpaceOptions
		format   ExistingFormat
		expected bool
	}{
		"no window":           {specs: newSpecs("a > 1"), expected: true},
		"plain column":        {specs: newSpecs(byDate, plain), expected: true},
		"second copy":         {specs: newSpecs(byDate, Column{Name: "at", OnNull: &zero}, plain), expected: true},
		"date as text":        {specs: newSpecs(byDate, Column{Name: "at", Type: "string"}), expected: true},
		"unmapped column":     {specs: newSpecs(byDate)},
		"sort key":            {specs: newSpecs(byDate, Column{Name: "at", Comparison: value.Comparison{IsSortKey: true}})},
		"on_null":             {specs: newSpecs(byDate, Column{Name: "at", OnNull: &zero})},
		"replace_null":        {specs: newSpecs(byDate, plain), options: SpaceOptions{ReplaceNull: map[int]Literal{1: zero}}},
		"number as text":      {specs: newSpecs(byNumber, plain), format: ExistingFormat{Types: map[int]string{1: "string"}}},
		"DECIMAL as text":     {specs: newSpecs("seconds > UNIX_TIMESTAMP()", Column{Name: "seconds"})},
		"DECIMAL as decimal":  {specs: newSpecs("seconds > UNIX_TIMESTAMP()", Column{Name: "seconds", Type: "decimal"}), expected: true},
		"window on the join":  {specs: append(newSpecs("", plain), newSpecs(byDate, plain)...)},
		"window on root only": {specs: append(newSpecs(byDate, plain), newSpecs("", plain)...), expected: true},
	} {
		table := &schema.Table{Columns: []value.Column{{Name: "id"}, {Name: "at"}, {Name: "seconds", Type: "decimal"}}, UniqueKeys: []schema.UniqueKey{{Columns: []string{"id"}}}}
		layout, err := NewTupleLayout(test.specs, []*schema.Table{table, table}, test.options, test.format)
		require.NoError(t, err, name)
		assert.Equal(t, test.expected, layout.CanExpireDirectly(test.specs, table), name)
	}
}
