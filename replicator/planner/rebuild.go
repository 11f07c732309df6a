package planner

import (
	"maps"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/sink"
)

// GetDefinition returns what cfg says about the space reference.
func GetDefinition(cfg *config.Config, reference string) state.Definition {
	specs := slices.DeleteFunc(slices.Clone(cfg.Mappings), func(spec mapping.Spec) bool { return spec.Space != reference })
	return state.Definition{Specs: specs, Options: cfg.Spaces[reference]}
}

// replaceDefinition returns a copy of cfg in which definition, which may be empty, defines the space reference.
func replaceDefinition(cfg *config.Config, reference string, definition state.Definition) *config.Config {
	replaced := *cfg
	replaced.Mappings = slices.DeleteFunc(slices.Clone(cfg.Mappings), func(spec mapping.Spec) bool { return spec.Space == reference })
	replaced.Mappings = append(replaced.Mappings, definition.CopySpecs(reference)...)
	replaced.Spaces = map[string]mapping.SpaceOptions{}
	maps.Copy(replaced.Spaces, cfg.Spaces)
	replaced.Spaces[reference] = definition.Options
	return &replaced
}

// isolateDefinition returns a configuration that has only definition, for the space reference.
func isolateDefinition(reference string, definition state.Definition) *config.Config {
	return replaceDefinition(new(config.Config), reference, definition)
}

// FormatStagingName returns the name of the staging space that loads the space name as cfg defines it.
func FormatStagingName(cfg *config.Config, name string, attempt int) string {
	digest := computeFingerprint(ComputeConfigFingerprint(isolateDefinition(name, GetDefinition(cfg, name))), attempt)
	return mapping.FormatStagingPrefix(FormatAuxiliaryPrefix(cfg), digest[:12]) + name
}

// IsRebuildCurrent reports whether rebuild, that of the space spaceID, was requested with the settings of cfg.
func IsRebuildCurrent(cfg *config.Config, target *sink.Instance, spaceID uint32, rebuild *sink.Rebuild) bool {
	index := slices.Index(ListReferences(cfg), rebuild.Name)
	return index >= 0 && index < len(target.Spaces) && target.Spaces[index].ID == spaceID &&
		rebuild.StagingName == FormatStagingName(cfg, rebuild.Name, rebuild.Attempt)
}

// FindOldDefinition returns the settings that the stored plan of the space name, which info describes, was made from.
func FindOldDefinition(cfg *config.Config, name string, info sink.SpaceInfo, records *state.Records) (definition state.Definition, isFound bool) {
	stored := records.Spaces[info.ID]
	if stored == nil || stored.Resync == nil {
		return definition, false
	}
	candidates := []state.Definition{GetDefinition(cfg, name)}
	if decoded, err := state.DecodeDefinition(stored.Definition); err == nil {
		candidates = slices.Insert(candidates, 0, decoded)
	}
	for _, candidate := range candidates {
		spaces := NewSpaces(isolateDefinition(name, candidate), []sink.SpaceInfo{info}, records)
		if len(spaces) == 1 && spaces[0].IsPlanCurrent(stored.Plan) {
			return candidate, true
		}
	}
	return definition, false
}

// Expansion is a configuration with its rebuilds applied: a staging space has the configured settings of each space
// that is being rebuilt, and that space has its old ones. If those are unknown, it is not replicated.
type Expansion struct {
	Config *config.Config
	// Infos follows ListReferences of Config.
	Infos []sink.SpaceInfo
	// OldNames lists the spaces that have their old settings.
	OldNames []string
}

// ExpandRebuilds applies the rebuilds in records that are current for cfg. With omitsStaging, it only restores the old settings.
func ExpandRebuilds(cfg *config.Config, target *sink.Instance, records *state.Records, omitsStaging bool) Expansion {
	expansion := Expansion{Config: cfg, Infos: target.Spaces}
	infoByReference := map[string]sink.SpaceInfo{}
	for i, reference := range ListReferences(cfg)[:len(target.Spaces)] {
		infoByReference[reference] = target.Spaces[i]
	}
	rebuilds := maps.Clone(records.Rebuilds)
	maps.DeleteFunc(rebuilds, func(id uint32, rebuild sink.Rebuild) bool { return !IsRebuildCurrent(cfg, target, id, &rebuild) })
	// Targets share a feed only if they list their spaces in the same order.
	for _, rebuild := range slices.SortedFunc(maps.Values(rebuilds), func(a, b sink.Rebuild) int { return strings.Compare(a.Name, b.Name) }) {
		oldDefinition, isFound := FindOldDefinition(cfg, rebuild.Name, infoByReference[rebuild.Name], records)
		if isFound {
			expansion.OldNames = append(expansion.OldNames, rebuild.Name)
		}
		if isFound || !omitsStaging {
			expansion.Config = replaceDefinition(expansion.Config, rebuild.Name, oldDefinition)
		}
		if !omitsStaging {
			expansion.Config = replaceDefinition(expansion.Config, rebuild.StagingName, GetDefinition(cfg, rebuild.Name))
			infoByReference[rebuild.StagingName] = target.FindHiddenSpace(rebuild.StagingName)
		}
		expansion.Infos = nil
		for _, reference := range ListReferences(expansion.Config) {
			expansion.Infos = append(expansion.Infos, infoByReference[reference])
		}
	}
	return expansion
}

// ListRebuildFields pairs each field of layout with the field of old that has the same column, or else the same name.
func ListRebuildFields(layout, old *mapping.TupleLayout) []sink.RebuildField {
	fields := make([]sink.RebuildField, len(layout.Fields))
	for i, field := range layout.Fields {
		fields[i] = sink.RebuildField{Name: field.Name, Type: field.Type, HasConfiguredType: field.ConfiguredType != ""}
	}
	hasSameColumn := func(a, b mapping.Field) bool { return strings.EqualFold(a.SourceColumn, b.SourceColumn) }
	hasSameName := func(a, b mapping.Field) bool { return a.Name == b.Name }
	hasBoth := func(a, b mapping.Field) bool { return hasSameColumn(a, b) && hasSameName(a, b) }
	isPaired := map[int]bool{}
	for _, isMatch := range []func(a, b mapping.Field) bool{hasBoth, hasSameColumn, hasSameName} {
		for i, field := range layout.Fields {
			for j, oldField := range old.Fields {
				if fields[i].OldNumber == 0 && !isPaired[j] && field.SourceColumn != "" && isMatch(field, oldField) {
					fields[i].OldNumber = j + 1
					isPaired[j] = true
				}
			}
		}
	}
	return fields
}
