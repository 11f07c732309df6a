package mapping

import "slices"

// View is the program with which a target derives the tuples of a space from those of its input spaces.
// It is stored, and the applier reads it by the same tags. Its numbers count from 1.
//
// A tuple is the concatenation of Parts, which are msgpack. Each step fills some slots: a positive
// slot is a part, and a negative one is an operand of a later link or of a condition.
type View struct {
	// Parts holds the constant parts, and "" for the others.
	Parts []string `msgpack:"parts,omitempty"`
	// Fields has the parts of each field. It is not stored.
	Fields []Assignment `msgpack:"-"`
	// Root reads the row of the first input, which has the same key as the tuple.
	Root           Step        `msgpack:"root,omitempty"`
	RootConditions []Condition `msgpack:"conditions,omitempty"`
	// RootAssignments is to the root's row what Assignments is to a link's, while its operands stay the same.
	RootAssignments []Assignment `msgpack:"root_assignments,omitempty"`
	// Links has each link after its parent. Link n reads input n+1.
	Links []Link `msgpack:"links,omitempty"`
}

// HasSummaries reports whether the view has a COUNT, SUM or AVG.
func (v *View) HasSummaries() bool {
	return slices.ContainsFunc(v.Links, func(link Link) bool {
		return slices.ContainsFunc(link.Steps, func(step Step) bool { return step.Kind == SummaryStep })
	})
}

// Link joins an input to the root row or to the row of another link.
type Link struct {
	// Parent is the number of that link, or 0.
	Parent int `msgpack:"parent,omitempty"`
	// KeyFields and ParentKeyFields hold the join's values, and KeySlots receive the parent's.
	KeyFields       []int `msgpack:"key_fields,omitempty"`
	ParentKeyFields []int `msgpack:"parent_key_fields,omitempty"`
	KeySlots        []int `msgpack:"key_slots,omitempty"`
	// ParentIndexFields are the parts of the parent's index that starts with ParentKeyFields.
	ParentIndexFields []int `msgpack:"parent_index_fields,omitempty"`
	// HasOneParent is set if a key can belong to only one row of the parent, and HasRootKey if it is the tuple's key.
	HasOneParent bool `msgpack:"has_one_parent,omitempty"`
	HasRootKey   bool `msgpack:"has_root_key,omitempty"`
	// Guards must all hold for any row to match, and Conditions for the tuple to exist.
	Guards     []Condition `msgpack:"guards,omitempty"`
	Conditions []Condition `msgpack:"conditions,omitempty"`
	Steps      []Step      `msgpack:"steps,omitempty"`
	// Assignments lists the fields that the link and its descendants fill. It is empty if a change to
	// the link's rows can affect anything else, so that the whole tuple must be derived.
	Assignments []Assignment `msgpack:"assignments,omitempty"`
}

// StepKind says how a step reads the rows that have a link's key.
type StepKind string

// The kinds of step.
const (
	// FirstRowStep fills its outputs from the first row.
	FirstRowStep StepKind = "first_row"
	// ArrayStep fills its output with an array of one field of each row.
	ArrayStep StepKind = "array"
	// SummaryStep fills a slot for each of its aggregates.
	SummaryStep StepKind = "summary"
)

// Step reads an input.
type Step struct {
	Kind StepKind `msgpack:"kind,omitempty"`
	// IndexFields are the parts of the index to read, which starts with the link's KeyFields.
	IndexFields []int `msgpack:"index_fields,omitempty"`
	// HasFlag is set if the next part is a flag, which selects the rows in which it is 1.
	HasFlag    bool        `msgpack:"has_flag,omitempty"`
	Outputs    []Output    `msgpack:"outputs,omitempty"`
	Aggregates []Aggregate `msgpack:"aggregates,omitempty"`
}

// Output fills a slot with Field or else with Constant, and with Absent if there is no row.
type Output struct {
	Slot     int    `msgpack:"slot,omitempty"`
	Field    int    `msgpack:"field,omitempty"`
	Constant string `msgpack:"constant,omitempty"`
	Absent   string `msgpack:"absent,omitempty"`
}

// Aggregate fills a slot with a COUNT, or with a SUM or AVG of OperandField.
type Aggregate struct {
	Slot int `msgpack:"slot,omitempty"`
	// FlagField, if set, selects the rows in which it is 1.
	FlagField    int  `msgpack:"flag_field,omitempty"`
	OperandField int  `msgpack:"operand_field,omitempty"`
	IsAverage    bool `msgpack:"is_average,omitempty"`
	// Scale is the number of fraction digits of the result.
	Scale    int            `msgpack:"scale,omitempty"`
	Encoding NumberEncoding `msgpack:"encoding,omitempty"`
	// Default is the decimal text that replaces a result of NULL. Without one, Absent does.
	Default string `msgpack:"default,omitempty"`
	Absent  string `msgpack:"absent,omitempty"`
}

// NumberEncoding is the msgpack type of an aggregate's result.
type NumberEncoding string

// The encodings.
const (
	IntegerEncoding NumberEncoding = "integer"
	DecimalEncoding NumberEncoding = "decimal"
	TextEncoding    NumberEncoding = "text"
)

// Condition holds unless its slot has the value Rejected.
type Condition struct {
	Slot     int    `msgpack:"slot,omitempty"`
	Rejected string `msgpack:"rejected,omitempty"`
}

// Assignment names the parts that make up one field.
type Assignment struct {
	Field     int `msgpack:"field,omitempty"`
	FirstPart int `msgpack:"first_part,omitempty"`
	LastPart  int `msgpack:"last_part,omitempty"`
}

// Derivation is a space's role in a view.
type Derivation struct {
	// View and Inputs are set for a space that is derived, which has no mappings.
	View   *View
	Inputs []*Space
	// Reader is the derived space that has this one among its inputs, and Visible the configured space
	// at the end of that chain. Both are nil for a configured space.
	Reader, Visible *Space
}

// IsHidden reports whether the space exists only for the daemon's own use.
func (s *Space) IsHidden() bool { return s.Auxiliary != nil || s.Visible != nil }

// GetVisibleName returns the name by which users know the space.
func (s *Space) GetVisibleName() string {
	if s.Visible != nil {
		return s.Visible.GetFinalName()
	}
	return s.GetFinalName()
}

// FormatName returns the name of the space for messages. A hidden input is named by its table.
func (s *Space) FormatName() string {
	if s.Visible != nil {
		return s.Visible.Name + ", input " + s.GetRootMapping().String()
	}
	return s.Name
}

// ListHiddenInputs returns the inputs of a derived space and theirs.
func (s *Space) ListHiddenInputs() []*Space {
	var inputs []*Space
	for _, input := range s.Inputs {
		inputs = append(append(inputs, input), input.ListHiddenInputs()...)
	}
	return inputs
}

// GetRootMapping returns the mapping whose rows decide which tuples can exist.
func (s *Space) GetRootMapping() *Mapping {
	if s.View != nil {
		return s.Inputs[0].GetRootMapping()
	}
	return s.Mappings[0]
}
