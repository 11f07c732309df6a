package timewindow

import (
	"cmp"
	"maps"
	"math/big"

	"github.com/replicatord/replicatord/schema/value"
)

// String returns the window's comparison, which is its key in Cutoffs. It is stored.
func (w Window) String() string {
	if w.IsInclusive {
		return w.Column + " >= " + w.Cutoff
	}
	return w.Column + " > " + w.Cutoff
}

// Cutoffs holds the value that the source returned for the Cutoff of each window. It is never modified in place.
type Cutoffs map[string]string

// Get returns the cutoff of window as value.ParseCutoff does, or nil if there is none.
func (c Cutoffs) Get(window Window) *big.Rat { return value.ParseCutoff(c[window.String()]) }

// SelectEarliest returns c, with each cutoff of other that is earlier.
func (c Cutoffs) SelectEarliest(other Cutoffs) Cutoffs {
	result := maps.Clone(c)
	for key, cell := range c {
		cutoff := value.ParseCutoff(cell)
		otherCutoff := value.ParseCutoff(other[key])
		if cutoff != nil && otherCutoff != nil && otherCutoff.Cmp(cutoff) < 0 {
			result[key] = other[key]
		}
	}
	return result
}

// IsBefore reports whether any cutoff in c is earlier than that of the same window in other.
func (c Cutoffs) IsBefore(other Cutoffs) bool { return !maps.Equal(other, other.SelectEarliest(c)) }

// Override returns c, with the cutoffs in other for the windows that both have.
func (c Cutoffs) Override(other Cutoffs) Cutoffs {
	result := maps.Clone(c)
	for key := range result {
		result[key] = cmp.Or(other[key], result[key])
	}
	return result
}
