package planner

import (
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// getExistingFormat returns what an existing space prescribes.
func getExistingFormat(info *sink.SpaceInfo) mapping.ExistingFormat {
	format := mapping.ExistingFormat{IsManaged: info.ID == 0 || info.IsManaged}
	if len(info.Indexes) > 0 {
		format.Key = info.Indexes[0].Fields
	}
	if format.IsManaged {
		return format
	}
	format.Types = map[int]string{}
	for _, field := range info.Fields {
		// An index's part comes after the format's field, and may be the stricter.
		known := format.Types[field.Number]
		if field.Type != "any" && (known == "" || !mapping.IsSupertype(field.Type, known)) {
			format.Types[field.Number] = field.Type
		}
	}
	return format
}

// getRequiredFormat returns what the existing space prescribes, or for the bucket what another storage does.
func (s *Space) getRequiredFormat() mapping.ExistingFormat {
	format := getExistingFormat(&s.Info)
	switch {
	case s.Options.Sharding == nil:
	case s.Info.BucketField != nil:
		format.BucketField = s.Info.BucketField
	case s.SiblingLayout != nil && s.SiblingLayout.Sharding != nil:
		format.BucketField = &s.SiblingLayout.Sharding.Field
	}
	return format
}

// inheritFieldTypes gives layout the types of the stored plan. A new storage takes those of the others, whose tuples it will receive.
func (s *Space) inheritFieldTypes(layout *mapping.TupleLayout) {
	switch {
	case s.Stored.Plan != nil:
		layout.InheritFieldTypes(&s.Stored.Plan.TupleLayout)
	case s.SiblingLayout != nil:
		layout.InheritFieldTypes(s.SiblingLayout)
	}
}
