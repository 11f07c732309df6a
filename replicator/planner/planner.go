// Package planner decides each space's plan, from the configuration, the source's tables, the
// target's space and the stored plan. It does no I/O.
//
// A space keeps its stored plan while the configuration is unchanged, whatever happens to its
// tables. Otherwise it gets a new one: PlanLayout, then the caller binds the tables, then ResolveFieldTypes.
// A query or a view is compiled again for each session, and keeps its stored plan only if that fails.
package planner

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// Space is one space of the configuration.
type Space struct {
	// Space is nil until the space has a plan.
	*mapping.Space
	// Reference is the space's name or decimal id, as the configuration has it.
	Reference string
	// Line is where the configuration file defines the space. Specs is empty if a query does.
	Line    int
	Specs   []mapping.Spec
	Options mapping.SpaceOptions
	Info    sink.SpaceInfo
	// Stored is what the target holds. It is never nil.
	Stored *state.Space

	// SiblingLayout is the space's layout on another storage of the cluster, if one has it.
	SiblingLayout *mapping.TupleLayout

	// Plan is the plan to store.
	Plan state.Plan
	// Tables are the source's tables as they are now, if they were read.
	Tables []*mapping.BoundTable
	// NeedsTruncation says that the space must be emptied, because its fields move or change their types.
	NeedsTruncation bool
	// Hidden lists the spaces from which the space is derived, at any depth.
	Hidden []*Space

	index int
}

// ListReferences returns the spaces of cfg, in the order of their first mappings, and then those of queries by name.
func ListReferences(cfg *config.Config) []string {
	var references []string
	for _, spec := range cfg.Mappings {
		if !slices.Contains(references, spec.Space) {
			references = append(references, spec.Space)
		}
	}
	for _, reference := range slices.Sorted(maps.Keys(cfg.Spaces)) {
		if cfg.Spaces[reference].Query != "" {
			references = append(references, reference)
		}
	}
	return references
}

// NewSpaces returns the spaces of cfg, with their fingerprints and no layout.
// infos follows ListReferences, and is empty if the target is unreachable.
func NewSpaces(cfg *config.Config, infos []sink.SpaceInfo, records *state.Records) []*Space {
	specs := map[string][]mapping.Spec{}
	for _, spec := range cfg.Mappings {
		specs[spec.Space] = append(specs[spec.Space], spec)
	}
	var spaces []*Space
	for index, reference := range ListReferences(cfg) {
		s := &Space{Reference: reference, Specs: specs[reference], Options: cfg.Spaces[reference], Stored: new(state.Space), index: index}
		if index < len(infos) {
			s.Info = infos[index]
		}
		if s.Info.ID != 0 {
			s.Stored = cmp.Or(records.Spaces[s.Info.ID], s.Stored)
		}
		s.Plan = state.Plan{
			MappingFingerprint: computeMappingFingerprint(s.Specs, s.Options, getExistingFormat(&s.Info)),
			FilterFingerprint:  computeFilterFingerprint(s.Specs),
			Calls:              listCalls(s.Specs),
			SpaceName:          mapping.RemoveStagingPrefixes(reference),
		}
		if s.IsQuery() {
			s.Line = s.Options.QueryLine
			s.Plan.QueryFingerprint = computeQueryFingerprint(s.Options, getExistingFormat(&s.Info))
		} else {
			s.Line = s.Specs[0].Line
		}
		spaces = append(spaces, s)
	}
	return spaces
}

func listCalls(specs []mapping.Spec) []string {
	var calls []string
	for index, spec := range specs {
		for write, function := range map[string]string{"insert": spec.InsertCall, "update": spec.UpdateCall, "delete": spec.DeleteCall} {
			if function != "" {
				calls = append(calls, fmt.Sprintf("%d.%s", index, write))
			}
		}
	}
	slices.Sort(calls)
	return calls
}

// IsPlanCurrent reports whether plan, which may be nil, was made from the space's present settings.
func (s *Space) IsPlanCurrent(plan *state.Plan) bool {
	return plan != nil && plan.QueryFingerprint == s.Plan.QueryFingerprint && (s.IsQuery() || s.hasSameMappings(plan))
}

// hasSameMappings reports whether plan has the mappings that the space has. A query must have been compiled.
func (s *Space) hasSameMappings(plan *state.Plan) bool {
	return plan.MappingFingerprint == s.Plan.MappingFingerprint && plan.FilterFingerprint == s.Plan.FilterFingerprint
}

// CanResume reports whether the space is being replicated under its stored plan, so that its tables need not be read.
func (s *Space) CanResume() bool {
	return s.IsPlanCurrent(s.Stored.Plan) && s.Stored.Resync != nil && !s.Stored.AllowsTruncation()
}

// SetLayout gives the space layout.
func (s *Space) SetLayout(layout mapping.TupleLayout) (err error) {
	s.Plan.TupleLayout = layout
	s.Space, err = mapping.NewSpace(s.Reference, layout, s.Specs)
	if err == nil {
		s.Index = s.index
	}
	return err
}

// PlanLayout assigns the fields of the mappings. tables has one table for each.
func (s *Space) PlanLayout(tables []*schema.Table) (mapping.TupleLayout, error) {
	if s.IsPlanCurrent(s.Stored.Plan) && !s.Stored.AllowsTruncation() {
		return s.Stored.Plan.TupleLayout, nil
	}
	format := s.getRequiredFormat()
	if s.Stored.Plan != nil && !s.Stored.AllowsTruncation() && !s.Info.IsEmpty {
		format.MinFieldCount = len(s.Stored.Plan.Fields)
	}
	layout, err := mapping.NewTupleLayout(s.Specs, tables, s.Options, format)
	if err == nil {
		s.inheritFieldTypes(&layout)
	}
	return layout, err
}

// ReleaseFieldType clears the type of the field that bindError names, if it is a FieldTypeError and
// `resync --allow-truncate` accepts a new type. It reports whether it did; the tables must then be bound again.
func (s *Space) ReleaseFieldType(bindError error) bool {
	typeError, isTypeError := errors.AsType[*mapping.FieldTypeError](bindError)
	if !isTypeError || !s.Stored.AllowsTruncation() {
		return false
	}
	s.Fields[typeError.Field].Type = ""
	return true
}

// ResolveFieldTypes types the fields for Tables, and checks that the stored fields keep their numbers and types.
// rebuildCommand is the command that accepts a change of them.
func (s *Space) ResolveFieldTypes(rebuildCommand string) error {
	s.Fields = s.InferFieldTypes(s.Tables)
	s.Plan.TupleLayout = s.TupleLayout
	if s.Stored.Plan == nil {
		return nil
	}
	err := errors.Join(s.CheckCompatibility(&s.Stored.Plan.TupleLayout), s.trackRemovedFields())
	s.NeedsTruncation = err != nil && (s.Stored.AllowsTruncation() || s.Info.IsEmpty)
	if err == nil || s.NeedsTruncation {
		return nil
	}
	var problems []error
	for _, problem := range errorclass.Split(err) {
		problems = append(problems, fmt.Errorf("space %s: %w%s. Applications read fields by number; to change the layout anyway, run %s",
			s.Reference, problem, s.formatRenameHint(problem), rebuildCommand))
	}
	return errors.Join(problems...)
}

// formatRenameHint returns the setting that keeps a field for a column that was renamed, if problem may have that cause.
func (s *Space) formatRenameHint(problem error) string {
	replaced, isReplaced := errors.AsType[*mapping.ReplacedColumnError](problem)
	if !isReplaced {
		return ""
	}
	field := &s.Fields[replaced.Field]
	fieldName := s.Stored.Plan.Fields[replaced.Field].Name
	if s.IsQuery() {
		return fmt.Sprintf(", or if the column was renamed, write `%s AS %s`", field.Name, fieldName)
	}
	if s.View != nil {
		return fmt.Sprintf(", or if the column was renamed, give it `as: %s`", fieldName)
	}
	return fmt.Sprintf(", or if the column was renamed, write `{name: %s, as: %s}`", s.Mappings[field.MappingIndex].GetColumn(replaced.Field).Name, fieldName)
}

// listUnclearedFields returns the stored plan's RemovedFields, unless a scan has cleared them.
func (s *Space) listUnclearedFields() []int {
	if s.Stored.Plan == nil || s.Stored.Resync != nil && !s.Stored.Resync.IsBusy() {
		return nil
	}
	return s.Stored.Plan.RemovedFields
}

// trackRemovedFields sets Plan.RemovedFields, and reports each of them that another column would take.
func (s *Space) trackRemovedFields() error {
	var problems []error
	s.Plan.RemovedFields = nil
	for number, old := range s.Stored.Plan.Fields {
		isUncleared := slices.Contains(s.listUnclearedFields(), number)
		isMapped := number < len(s.Fields) && !s.Fields[number].IsGap()
		switch {
		case isUncleared && isMapped:
			problems = append(problems, fmt.Errorf("%s would take field %d, which may still hold the values of a removed column; wait until the space is ready",
				s.Fields[number].SourceColumn, number))
		case isUncleared || !isMapped && !old.IsGap():
			s.Plan.RemovedFields = append(s.Plan.RemovedFields, number)
		}
	}
	return errors.Join(problems...)
}

// CompareWithStored says how the plan differs from the stored one. info describes the space after it was created or emptied.
func (s *Space) CompareWithStored(info *sink.SpaceInfo) resync.Resume {
	stored := s.Stored.Plan
	if stored == nil || s.Stored.Resync == nil || info.IsNew {
		return resync.Resume{IsEmpty: info.IsEmpty}
	}
	return resync.Resume{
		HasState:            true,
		IsEmpty:             info.IsEmpty,
		HasViewChanged:      stored.ViewFingerprint != s.Plan.ViewFingerprint,
		HasFilterChanged:    stored.FilterFingerprint != s.Plan.FilterFingerprint,
		HasMappingChanged:   stored.MappingFingerprint != s.Plan.MappingFingerprint || !slices.EqualFunc(stored.FieldIndexes, s.Plan.FieldIndexes, slices.Equal),
		HasRootTableChanged: slices.ContainsFunc(s.Stored.Tables, s.isFormerRootTable),
		HasCallBeenRemoved:  slices.ContainsFunc(stored.Calls, func(call string) bool { return !slices.Contains(s.Plan.Calls, call) }),
	}
}

// isFormerRootTable reports whether stored decided which tuples exist, and no longer does.
func (s *Space) isFormerRootTable(stored change.TableState) bool {
	return s.View == nil && stored.MappingIndex == 0 && !stored.IsShadow && !slices.ContainsFunc(s.Tables, func(table *mapping.BoundTable) bool {
		return table.Mapping.Index == 0 && table.Version.Table.Name == stored.Name
	})
}
