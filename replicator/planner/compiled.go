package planner

import (
	"cmp"
	"slices"

	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/query"
	"github.com/replicatord/replicatord/schema/view"
	"github.com/replicatord/replicatord/sink"
)

// IsQuery reports whether a query defines the space.
func (s *Space) IsQuery() bool { return s.Options.Query != "" }

// NewQueryLayout returns the fields of q, with the types that they have in the stored plan, and their settings.
func (s *Space) NewQueryLayout(q *query.Query) (mapping.TupleLayout, []mapping.Column, error) {
	if q.FindSourceField() >= 0 && s.Options.SourceName == "" {
		return mapping.TupleLayout{}, nil, mapping.ErrNoSourceName
	}
	format := s.getRequiredFormat()
	if s.Options.Sharding != nil {
		format.BucketField = new(format.GetBucketField(len(q.Fields)))
		q.ReserveField(*format.BucketField)
	}
	columns, sources, err := view.ListColumns(q, s.Options)
	if err != nil {
		return mapping.TupleLayout{}, nil, err
	}
	root := view.NewSpec(q.Tables[0])
	root.Line = s.Line
	root.Space = s.Reference
	layout, err := mapping.NewQueryLayout(root, columns, sources, q.Key, s.Options, format)
	s.inheritFieldTypes(&layout)
	return layout, columns, err
}

// SetCompiled gives the space the first of the spaces of compiled, and makes the others its Hidden spaces.
func (s *Space) SetCompiled(compiled *view.Plan) error {
	for _, planned := range compiled.Spaces {
		for i := range planned.Specs {
			planned.Specs[i].Line = cmp.Or(planned.Specs[i].Line, s.Line)
			if planned.Specs[i].HasSourceColumn() {
				planned.Specs[i].SourceName = cmp.Or(planned.Specs[i].SourceName, s.Options.SourceName)
			}
		}
	}
	spaces, err := compiled.NewSpaces(s.Reference)
	if err != nil {
		return err
	}
	s.Space = spaces[0]
	s.Index = s.index
	s.Tables = nil
	s.Plan.Compiled = compiled
	s.Plan.TupleLayout = s.TupleLayout
	s.Hidden = nil
	for i, hidden := range spaces[1:] {
		hidden.Name = s.formatHiddenName(compiled.Spaces[i+1].Name)
		s.Hidden = append(s.Hidden, &Space{Space: hidden, Line: s.Line, Specs: compiled.Spaces[i+1].Specs, Stored: new(state.Space)})
	}
	return nil
}

// ResolveCompiledTypes types the fields of the space and its hidden spaces, whose Tables are bound. It then
// names the hidden spaces with namePrefix.
func (s *Space) ResolveCompiledTypes(namePrefix string) {
	compiled := s.Plan.Compiled
	spaces := append([]*Space{s}, s.Hidden...)
	for i, space := range spaces {
		if space.View == nil {
			compiled.Spaces[i].Layout.Fields = space.InferFieldTypes(space.Tables)
		}
	}
	compiled.PropagateFieldTypes()
	fingerprint := compiled.AssignNames(namePrefix, s.GetFinalName())
	for i, space := range spaces {
		space.TupleLayout = compiled.Spaces[i].Layout
		space.Name = s.formatHiddenName(compiled.Spaces[i].Name)
	}
	switch {
	case compiled.IsDerived():
		s.Plan.ViewFingerprint = fingerprint
	case s.IsQuery():
		specs := compiled.Spaces[0].Specs
		s.Plan.MappingFingerprint = computeMappingFingerprint(specs, s.Options, getExistingFormat(&s.Info))
		s.Plan.FilterFingerprint = computeFilterFingerprint(specs)
	}
}

// formatHiddenName returns the name of the space that has plannedName in the compiled plan, which holds final names.
func (s *Space) formatHiddenName(plannedName string) string {
	if plannedName == "" {
		return s.Reference
	}
	return mapping.GetStagingPrefix(s.Reference) + plannedName
}

// UsePlan gives the space a plan that was made earlier from the same settings.
func (s *Space) UsePlan(plan *state.Plan) error {
	s.Tables = nil
	s.Hidden = nil
	s.Plan.Compiled = nil
	s.Plan.MappingFingerprint = plan.MappingFingerprint
	s.Plan.FilterFingerprint = plan.FilterFingerprint
	s.Plan.ViewFingerprint = plan.ViewFingerprint
	s.Plan.RemovedFields = s.listUnclearedFields()
	if plan.Compiled == nil {
		return s.SetLayout(plan.TupleLayout)
	}
	return s.SetCompiled(plan.Compiled)
}

// AddHiddenSpaces returns spaces, followed by their hidden spaces with what target holds for them.
func AddHiddenSpaces(spaces []*Space, target *sink.Instance, records *state.Records) []*Space {
	all := slices.Clone(spaces)
	for _, space := range spaces {
		for _, hidden := range space.Hidden {
			all = append(all, attachHiddenSpace(hidden, len(all), target, records))
		}
	}
	return all
}

// attachHiddenSpace gives s its index and its stored state. Its name identifies its definition, so its plan needs no fingerprints.
func attachHiddenSpace(s *Space, index int, target *sink.Instance, records *state.Records) *Space {
	s.Index = index
	s.Reference = s.Name
	s.Plan = state.Plan{TupleLayout: s.TupleLayout}
	s.Info = target.FindHiddenSpace(s.Name)
	s.Stored = new(state.Space)
	if s.Info.ID != 0 {
		s.Stored = cmp.Or(records.Spaces[s.Info.ID], s.Stored)
	}
	return s
}

// DescribeJoins returns a line for each join and subquery of the space.
func (s *Space) DescribeJoins() []string {
	if s.Plan.Compiled != nil {
		return s.Plan.Compiled.Joins
	}
	return s.Space.DescribeJoins()
}
