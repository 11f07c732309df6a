package view

import (
	"slices"

	"github.com/replicatord/replicatord/schema/mapping"
)

// appendReservedField appends the part of a field that no table fills: the bucket, which the root's input has too, or a gap.
func (b *viewBuilder) appendReservedField(number int) {
	layout := &b.space.Layout
	if !layout.IsBucketField(number) {
		b.appendConstant(string(layout.Fields[number].NullReplacement))
		return
	}
	root := b.inputs[rootLink]
	root.addBucketField(*layout.Sharding)
	b.appendCopy(rootLink, root.Layout.Sharding.Field, layout.Fields[number].NullReplacement)
}

// addBucketField makes the space sharded as sharding says, in a new field.
func (s *Space) addBucketField(sharding mapping.Sharding) {
	field := mapping.NewBucketField()
	for s.Layout.FindField(field.Name) >= 0 {
		field.Name += "_"
	}
	sharding.Field = len(s.Layout.Fields)
	s.Layout.Fields = append(s.Layout.Fields, field)
	s.Layout.Sharding = &sharding
}

// shardInputs shards each input whose key determines the bucket of the tuples that read it. The others are
// whole on each storage, because a change to one of their rows may not say which bucket it leaves.
func (b *viewBuilder) shardInputs() {
	if b.space.Layout.Sharding == nil {
		return
	}
	for number := 1; number <= len(b.view.Links); number++ {
		keyParts := b.findShardingParts(number)
		if keyParts != nil {
			sharding := *b.space.Layout.Sharding
			sharding.KeyParts = keyParts
			b.inputs[number].addBucketField(sharding)
		}
	}
}

// findShardingParts returns the parts of the key of a link's input that equal the root's sharding key, or nil.
func (b *viewBuilder) findShardingParts(number int) []int {
	link := b.getLink(number)
	input := b.inputs[number]
	// Stored totals do not move with a bucket.
	hasTotals := slices.ContainsFunc(link.Steps, func(step mapping.Step) bool { return step.Kind == mapping.SummaryStep })
	if link.Parent != rootLink || input.View != nil || hasTotals || slices.ContainsFunc(input.Specs, mapping.Spec.HasWildcard) {
		return nil
	}
	var parts []int
	for _, rootField := range b.inputs[rootLink].Layout.ListShardingFields() {
		equality := slices.Index(b.parentKeyFields[number], rootField)
		if equality < 0 {
			return nil
		}
		part := slices.Index(input.Layout.Key, b.keyFields[number][equality])
		if part < 0 {
			return nil
		}
		parts = append(parts, part)
	}
	return parts
}
