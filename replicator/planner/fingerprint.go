package planner

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/schema/mapping"
)

// computeFingerprint digests plain data. Stored plans hold fingerprints, so any change to an input
// or its JSON encoding rescans every space at the upgrade. Put a new input in a new field of state.Plan.
func computeFingerprint(parts ...any) string {
	text, _ := json.Marshal(parts) // Strings, numbers and collections of them always encode.
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:12])
}

// computeMappingFingerprint covers everything that determines the bytes of a space's tuples.
func computeMappingFingerprint(specs []mapping.Spec, options mapping.SpaceOptions, format mapping.ExistingFormat) string {
	var parts []any
	for _, spec := range specs {
		parts = append(parts, spec.Database, spec.Table, spec.KeyFields)
		if spec.SourceName != "" {
			parts = append(parts, spec.SourceName)
		}
		for _, c := range spec.Columns {
			parts = append(parts, strings.ToLower(c.Name), c.As, c.Path, c.Type, c.Field, c.Key, computeLiteralFingerprint(c.OnNull))
			if c.Expression != "" {
				parts = append(parts, c.Expression, c.Format)
			}
		}
	}
	defaults := map[int]string{}
	for field, literal := range options.ReplaceNull {
		defaults[field] = computeLiteralFingerprint(&literal)
	}
	if !format.IsManaged {
		parts = append(parts, format.Types)
	}
	if options.Sharding != nil {
		parts = append(parts, options.Sharding)
	}
	return computeFingerprint(parts, defaults)
}

// computeQueryFingerprint covers the settings that a query is compiled from.
func computeQueryFingerprint(options mapping.SpaceOptions, format mapping.ExistingFormat) string {
	return computeFingerprint(options.Query, options.Key, computeMappingFingerprint([]mapping.Spec{{Columns: options.Fields, SourceName: options.SourceName}}, options, format))
}

func computeLiteralFingerprint(literal *mapping.Literal) string {
	if literal == nil {
		return ""
	}
	_, isString := literal.Value.(string)
	return computeFingerprint(literal.Text, isString)
}

func computeFilterFingerprint(specs []mapping.Spec) string {
	var filters []string
	for _, spec := range specs {
		if spec.Where != "" {
			filters = append(filters, spec.String(), spec.Where)
		}
	}
	return computeFingerprint(filters)
}

// ComputeConfigFingerprint covers all that cfg says about its spaces. It shows whether a daemon runs that configuration.
func ComputeConfigFingerprint(cfg *config.Config) string {
	var parts []any
	for _, spec := range cfg.Mappings {
		options := cfg.Spaces[spec.Space]
		specs := []mapping.Spec{spec}
		parts = append(parts, spec.Space, computeMappingFingerprint(specs, options, mapping.ExistingFormat{}), computeFilterFingerprint(specs),
			spec.InsertCall, spec.UpdateCall, spec.DeleteCall)
		parts = appendIndexes(parts, options.Indexes)
	}
	for _, reference := range ListReferences(cfg) {
		if options := cfg.Spaces[reference]; options.Query != "" {
			parts = appendIndexes(append(parts, reference, computeQueryFingerprint(options, mapping.ExistingFormat{})), options.Indexes)
		}
	}
	return computeFingerprint(parts)
}

func appendIndexes(parts []any, indexes []mapping.Index) []any {
	for _, index := range indexes {
		parts = append(parts, index.Name, index.Parts, index.Unique, index.Type, index.Collation)
	}
	return parts
}

// ComputeDecoderFingerprint covers everything that could turn the same events into other changes.
func ComputeDecoderFingerprint(cfg *config.Config, cascadeSignature string, logsCascades bool) string {
	return computeFingerprint(ComputeConfigFingerprint(cfg), logsCascades, cascadeSignature)
}

// ComputeShardingFingerprint is equal for storages between which the tuples of spaces can move. It is not stored.
func ComputeShardingFingerprint(spaces []*Space) string {
	var parts []any
	for _, space := range spaces {
		if space.Sharding == nil {
			continue
		}
		parts = append(parts, space.Name, space.Key, space.Sharding, space.FieldIndexes)
		for _, field := range space.Fields {
			parts = append(parts, field.Type)
		}
	}
	return computeFingerprint(parts)
}
