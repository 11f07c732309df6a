package mapping

import (
	"slices"

	"github.com/replicatord/replicatord/schema/ddl"
)

// Auxiliary describes a space that the daemon replicates for its own use. It takes the same path
// as a configured space, but the status does not list it, and it is dropped once no plan has it.
type Auxiliary struct {
	// Owner is the configured space that has the same keys, or nil. A row that is re-read for the
	// auxiliary space is then re-read for Owner.
	Owner *Space
	// Dependents find the child rows of a row that a cascade has deleted.
	Dependents []Dependent
}

// Dependent leads from a parent's tuple to its child rows.
type Dependent struct {
	// ParentFields are the fields of the parent's tuple that form the prefix.
	ParentFields []int
	Children     FieldSet
}

// FieldSet names the fields by which a target looks up tuples. The target chooses the index.
type FieldSet struct {
	Space  *Space
	Fields []int
}

// Lookup finds the child rows of one foreign key.
type Lookup struct {
	FieldSet
	// Child is the table that has ForeignKey. It is zero for the mapping's own tables.
	Child      ddl.Name
	ForeignKey ddl.ForeignKey
	// ParentColumns has the referenced column for each of Fields.
	ParentColumns []string
	// IsPropagated is set if the parent table's auxiliary space lists the lookup among its Dependents.
	IsPropagated bool
}

// IsDirect reports whether the lookup finds rows of the mapping's own tables.
func (l *Lookup) IsDirect() bool { return l.Child == ddl.Name{} }

// ListInputs returns the other spaces, all auxiliary, that the lookups of s read.
func (s *Space) ListInputs() []*Space {
	var inputs []*Space
	for _, tableMapping := range s.Mappings {
		for _, lookup := range tableMapping.Lookups {
			if lookup.Space != s && !slices.Contains(inputs, lookup.Space) {
				inputs = append(inputs, lookup.Space)
			}
		}
	}
	return inputs
}
