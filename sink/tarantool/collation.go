package tarantool

import (
	"maps"
	"slices"
	"strconv"

	"github.com/replicatord/replicatord/schema/collation"
)

// collationFolds is a source collation as lua/collated.lua takes it.
type collationFolds struct {
	Name string `msgpack:"name"`
	// Replacements lists decimal code points: a character, its replacement, and a semicolon, as in "223,83,83;".
	Replacements          string `msgpack:"replacements,omitempty"`
	AreSupplementaryEqual bool   `msgpack:"are_supplementary_equal"`
	IsPadded              bool   `msgpack:"is_padded"`
}

// encodeFolds returns only the name of a collation whose weights are not loaded.
func encodeFolds(collationName string) *collationFolds {
	sourceCollation := collation.Lookup(collationName)
	if sourceCollation == nil {
		return &collationFolds{Name: collationName}
	}
	folds := sourceCollation.GetFolds()
	var replacements []byte
	for _, from := range slices.Sorted(maps.Keys(folds.Replacements)) {
		replacements = strconv.AppendInt(replacements, int64(from), 10)
		for _, to := range folds.Replacements[from] {
			replacements = strconv.AppendInt(append(replacements, ','), int64(to), 10)
		}
		replacements = append(replacements, ';')
	}
	return &collationFolds{
		Name:                  collationName,
		Replacements:          string(replacements),
		AreSupplementaryEqual: folds.AreSupplementaryEqual,
		IsPadded:              folds.IsPadded,
	}
}
