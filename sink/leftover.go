package sink

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize/english"
)

// Leftover is what a target still holds for a space that the configuration no longer maps.
type Leftover struct {
	ID uint32 `msgpack:"id"`
	// Name is empty if the space itself no longer exists.
	Name string `msgpack:"name"`
	// IsReplicated is set until a daemon has started with a configuration that lacks the space.
	IsReplicated bool `msgpack:"is_replicated"`
	// Spaces lists the space itself and its auxiliary spaces.
	Spaces      []LeftoverSpace `msgpack:"spaces"`
	RecordCount int             `msgpack:"record_count"`
}

// LeftoverSpace is one of the spaces of a Leftover.
type LeftoverSpace struct {
	Name       string `msgpack:"name"`
	TupleCount uint64 `msgpack:"tuple_count"`
}

// GetReference returns the name of the space, or else the id that it had.
func (l *Leftover) GetReference() string { return cmp.Or(l.Name, fmt.Sprint(l.ID)) }

// FormatContents lists the spaces and counts the records.
func (l *Leftover) FormatContents() string {
	var items []string
	for _, space := range l.Spaces {
		items = append(items, fmt.Sprintf("%s (%s)", space.Name, english.Plural(int(space.TupleCount), "tuple", "")))
	}
	items = append(items, english.Plural(l.RecordCount, "record", "")+" in ReplicationState")
	return english.WordSeries(items, "and")
}
