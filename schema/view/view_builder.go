package view

import (
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/mapping"
)

// The values of viewBuilder.partLinks besides the numbers of links.
const (
	rootLink     = 0
	constantPart = -1
)

// viewBuilder builds the program of one derived space, a field at a time.
type viewBuilder struct {
	plan  *Plan
	space *Space
	view  *mapping.View
	// inputs starts with the root's, so a link's number is the index of its input.
	inputs []*Space
	// keyFields and parentKeyFields are those of each link, from 0, by its number.
	keyFields, parentKeyFields [][]int
	// partLinks gives the link that fills each part.
	partLinks    []int
	operandCount int
}

func newViewBuilder(plan *Plan, space, root *Space) *viewBuilder {
	space.View = &mapping.View{Root: mapping.Step{Kind: mapping.FirstRowStep}}
	space.Origins = map[int]Origin{}
	b := &viewBuilder{plan: plan, space: space, view: space.View, inputs: []*Space{root}, keyFields: [][]int{nil}, parentKeyFields: [][]int{nil}}
	// finishProgram sets the array header.
	b.appendConstant("")
	return b
}

func (b *viewBuilder) getLink(number int) *mapping.Link { return &b.view.Links[number-1] }

// addLink joins input to the row of the link parent, and returns the new link's number. It has no step yet.
func (b *viewBuilder) addLink(input *Space, keyFields []int, parent int, parentKeyFields []int) int {
	link := mapping.Link{Parent: parent, KeyFields: convertToOneBased(keyFields), ParentKeyFields: convertToOneBased(parentKeyFields)}
	for _, field := range parentKeyFields {
		link.KeySlots = append(link.KeySlots, b.addOperand(parent, mapping.Output{Field: field + 1, Absent: packedNil}))
	}
	b.view.Links = append(b.view.Links, link)
	b.inputs = append(b.inputs, input)
	b.keyFields = append(b.keyFields, keyFields)
	b.parentKeyFields = append(b.parentKeyFields, parentKeyFields)
	return len(b.view.Links)
}

// addLookup is addLink for a link that reads one row.
func (b *viewBuilder) addLookup(input *Space, keyFields []int, parent int, parentKeyFields []int) int {
	number := b.addLink(input, keyFields, parent, parentKeyFields)
	b.getLink(number).Steps = []mapping.Step{{Kind: mapping.FirstRowStep}}
	return number
}

// addOutput adds output to the root's step, or to that of a lookup.
func (b *viewBuilder) addOutput(link int, output mapping.Output) {
	step := &b.view.Root
	if link != rootLink {
		step = &b.getLink(link).Steps[0]
	}
	step.Outputs = append(step.Outputs, output)
}

func (b *viewBuilder) allocateOperand() (slot int) {
	b.operandCount++
	return -b.operandCount
}

// addOperand is addOutput for a new operand, whose slot it returns.
func (b *viewBuilder) addOperand(link int, output mapping.Output) (slot int) {
	output.Slot = b.allocateOperand()
	b.addOutput(link, output)
	return output.Slot
}

// addCondition makes the tuple depend on condition, whose slot link fills.
func (b *viewBuilder) addCondition(link int, condition mapping.Condition) {
	conditions := &b.view.RootConditions
	if link != rootLink {
		conditions = &b.getLink(link).Conditions
	}
	*conditions = append(*conditions, condition)
}

// appendPart appends a part that link fills, and returns its slot.
func (b *viewBuilder) appendPart(link int) (slot int) {
	b.view.Parts = append(b.view.Parts, "")
	b.partLinks = append(b.partLinks, link)
	return len(b.view.Parts)
}

func (b *viewBuilder) appendConstant(packed string) {
	b.view.Parts[b.appendPart(constantPart)-1] = packed
}

// appendCopy appends a part that copies field of the row of link, or is absent if there is no row.
func (b *viewBuilder) appendCopy(link, field int, absent []byte) {
	b.addOutput(link, mapping.Output{Slot: b.appendPart(link), Field: field + 1, Absent: string(absent)})
}

// endField ends a field, which consists of the parts since the previous one.
func (b *viewBuilder) endField() {
	field := mapping.Assignment{Field: len(b.view.Fields) + 1, FirstPart: 2, LastPart: len(b.view.Parts)}
	if len(b.view.Fields) > 0 {
		field.FirstPart = b.view.Fields[len(b.view.Fields)-1].LastPart + 1
	}
	b.view.Fields = append(b.view.Fields, field)
}

// setOrigin records that the field in progress copies a field of the input of link.
func (b *viewBuilder) setOrigin(link, field int) {
	b.space.Origins[len(b.view.Fields)] = Origin{Space: b.inputs[link], Field: field}
}

// finishProgram completes the program after its last field.
func (b *viewBuilder) finishProgram() {
	b.view.Parts[0] = string(msgp.AppendArrayHeader(nil, uint32(len(b.view.Fields))))
	for _, input := range b.inputs {
		b.space.Inputs = append(b.space.Inputs, slices.Index(b.plan.Spaces, input))
	}
	// A guard makes one link depend on another that need not be its parent.
	hasGuard := slices.ContainsFunc(b.view.Links, func(link mapping.Link) bool { return len(link.Guards) > 0 })
	for number := 1; number <= len(b.view.Links); number++ {
		link := b.getLink(number)
		link.ParentIndexFields = b.inputs[link.Parent].requireUnorderedIndex(b.parentKeyFields[number])
		for i := range link.Steps {
			if step := &link.Steps[i]; step.IndexFields == nil {
				step.IndexFields = b.inputs[number].requireUnorderedIndex(b.keyFields[number])
			}
		}
		link.HasRootKey = link.Parent == rootLink && slices.Equal(b.parentKeyFields[number], b.inputs[rootLink].Layout.Key)
		if !hasGuard && link.Parent == rootLink {
			link.Assignments = b.listAssignments(func(other int) bool { return b.isDescendant(other, number) })
		}
	}
	b.view.RootAssignments = b.listAssignments(func(link int) bool { return link == rootLink })
}

// isDescendant reports whether link is ancestor or joins to it.
func (b *viewBuilder) isDescendant(link, ancestor int) bool {
	for link > ancestor {
		link = b.getLink(link).Parent
	}
	return link == ancestor
}

// listAssignments returns the fields outside the key that some links fill, or nil if they fill only part of one.
func (b *viewBuilder) listAssignments(isInside func(link int) bool) []mapping.Assignment {
	isOutside := func(number int) bool { return number != constantPart && !isInside(number) }
	var assignments []mapping.Assignment
	for _, field := range b.view.Fields {
		partLinks := b.partLinks[field.FirstPart-1 : field.LastPart]
		if !slices.ContainsFunc(partLinks, isInside) || slices.Contains(b.space.Layout.Key, field.Field-1) {
			continue
		}
		if slices.ContainsFunc(partLinks, isOutside) {
			return nil
		}
		assignments = append(assignments, field)
	}
	return assignments
}
