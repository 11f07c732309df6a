package planner

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/cascade"
	"github.com/replicatord/replicatord/sink"
)

// FormatAuxiliaryPrefix returns the start of the names of the auxiliary spaces that belong to cfg.
func FormatAuxiliaryPrefix(cfg *config.Config) string {
	return fmt.Sprintf("ReplicationAuxiliary_%d_", cfg.Tarantool.PositionKey)
}

// ListCascadeTables returns the tables of spaces as they are at the checkpoint, or else as they are now.
func ListCascadeTables(spaces []*Space) []cascade.Table {
	var tables []cascade.Table
	for _, s := range spaces {
		if s.View == nil && s.Stored.Plan != nil && s.hasSameMappings(s.Stored.Plan) && s.Stored.Tables != nil && !s.NeedsTruncation {
			for _, stored := range s.Stored.Tables {
				if stored.Version != nil && !stored.IsShadow {
					tables = append(tables, cascade.Table{Mapping: s.Mappings[stored.MappingIndex], Version: stored.Version})
				}
			}
			continue
		}
		for _, bound := range s.Tables {
			tables = append(tables, cascade.Table{Mapping: s.Mappings[bound.Mapping.Index], Version: &bound.Version})
		}
	}
	return tables
}

// AddAuxiliarySpaces returns spaces, followed by the auxiliary spaces of plan with what target holds for them.
func AddAuxiliarySpaces(spaces []*Space, plan *cascade.Plan, target *sink.Instance, records *state.Records) []*Space {
	spaces = slices.Clone(spaces)
	for _, auxiliary := range plan.Auxiliaries {
		spaces = append(spaces, attachHiddenSpace(&Space{Space: auxiliary}, len(spaces), target, records))
	}
	return spaces
}

// ComputeCascadeFingerprint returns a hash that is equal for plans with the same lookups. It is empty for a plan with none.
func ComputeCascadeFingerprint(plan *cascade.Plan) string {
	signature := plan.GetSignature()
	if signature == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(signature)))
}

// HasInterruptedCascade reports whether records has a cascade in progress that spaces cannot complete,
// because an auxiliary space was added or removed since, or fingerprint is not the stored one.
func HasInterruptedCascade(spaces []*Space, fingerprint string, records *state.Records) bool {
	hasPendingCascade := false
	hasOtherSpaces := slices.ContainsFunc(spaces, func(s *Space) bool { return s.Auxiliary != nil && s.Stored.Resync == nil })
	for _, stored := range records.Spaces {
		index := slices.IndexFunc(spaces, func(s *Space) bool { return s.Stored == stored })
		isConfigured := index >= 0 && spaces[index].Auxiliary == nil
		hasPendingCascade = hasPendingCascade || stored.HasPendingPrefixes || !isConfigured && len(stored.PendingKeys) > 0
		hasOtherSpaces = hasOtherSpaces || index < 0 && stored.Resync != nil
	}
	return hasPendingCascade && (hasOtherSpaces || fingerprint != records.CascadePlan.Fingerprint)
}
