package sizing

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/mapping"
)

const (
	packedNil  = "\xc0"
	packedTrue = "\x01"
)

// derivation is the run of a view for one root row. It follows lua/view_reader.lua as far as sizes
// depend on it: any row is the first, and a SUM or an AVG has a typical size.
type derivation struct {
	valueBySlot map[int][]byte
	weight      float64
}

// arrayCache holds the array of each group of tuples, by the group's first tuple and length.
type arrayCache map[arrayCacheKey][]byte

type arrayCacheKey struct {
	first      *tuple
	tupleCount int
}

// deriveTuples returns the tuples of a derived space for roots, which are tuples of its first input.
func (e *Estimator) deriveTuples(space *mapping.Space, roots []tuple) (tuples []tuple) {
	view := space.View
	var derivations []derivation
	for _, root := range roots {
		d := derivation{valueBySlot: map[int][]byte{}, weight: root.weight}
		d.fillOutputs(view.Root.Outputs, []tuple{root})
		if d.meetsConditions(view.RootConditions) {
			derivations = append(derivations, d)
		}
	}
	// Links that join on the same fields must agree on which rows have children, so a key keeps its representative.
	representativesByFields := map[string][]map[string]string{}
	for i := range view.Links {
		link := &view.Links[i]
		parentFields := fmt.Sprint(link.Parent, link.ParentKeyFields)
		keys := make([]string, len(derivations))
		for k, d := range derivations {
			keys[k] = d.buildKey(link)
			for _, representativeByKey := range representativesByFields[parentFields] {
				keys[k] = cmp.Or(representativeByKey[keys[k]], keys[k])
			}
		}
		j := e.newLinkJoin(space, i+1)
		matches := e.matchKeys(keys, j)
		representativesByFields[parentFields] = append(representativesByFields[parentFields], j.representativeByKey)
		for _, step := range link.Steps {
			arrays := arrayCache{}
			for k, d := range derivations {
				d.fillStep(link, step, matches[k], arrays)
			}
		}
		derivations = slices.DeleteFunc(derivations, func(d derivation) bool { return !d.meetsConditions(link.Conditions) })
	}
	for _, d := range derivations {
		tuples = append(tuples, d.buildTuple(view))
	}
	return tuples
}

// newLinkJoin returns the join of the link of space that has linkNumber, from 1.
func (e *Estimator) newLinkJoin(space *mapping.Space, linkNumber int) *join {
	link := &space.View.Links[linkNumber-1]
	input := space.Inputs[linkNumber]
	j := &join{rootMapping: input.GetRootMapping(), sample: e.sampleSpace(input)}
	j.buildTuples = func(rows []tuple) []tuple { return e.buildTuples(input, rows) }
	for _, field := range link.KeyFields {
		j.fields = append(j.fields, field-1)
		j.rootFields = append(j.rootFields, findRootField(input, field-1))
	}
	j.keyCount = j.sample.sourceRowCount
	if link.HasOneParent {
		j.keyCount = e.sampleSpace(space.Inputs[link.Parent]).sourceRowCount
	}
	return j
}

// findRootField returns the field of the root mapping's space that field of space copies, or -1.
func findRootField(space *mapping.Space, field int) int {
	if space.View == nil || field < 0 {
		return field
	}
	for _, output := range space.View.Root.Outputs {
		if output.Slot == space.View.Fields[field].FirstPart {
			return findRootField(space.Inputs[0], output.Field-1)
		}
	}
	return -1
}

func (d derivation) meetsConditions(conditions []mapping.Condition) bool {
	return !slices.ContainsFunc(conditions, func(c mapping.Condition) bool { return string(d.valueBySlot[c.Slot]) == c.Rejected })
}

// buildKey returns the values that link joins on, or "" if no row can match.
func (d derivation) buildKey(link *mapping.Link) (key string) {
	for _, slot := range link.KeySlots {
		if string(d.valueBySlot[slot]) == packedNil || !d.meetsConditions(link.Guards) {
			return ""
		}
		key += string(d.valueBySlot[slot])
	}
	return key
}

func (d derivation) fillStep(link *mapping.Link, step mapping.Step, matches []tuple, arrays arrayCache) {
	selected := matches
	if step.HasFlag {
		flagField := step.IndexFields[len(link.KeyFields)] - 1
		selected = slices.DeleteFunc(slices.Clone(matches), func(t tuple) bool { return string(t.fields[flagField]) != packedTrue })
	}
	d.fillOutputs(step.Outputs, selected)
	if step.Kind == mapping.ArrayStep && len(selected) > 0 {
		cacheKey := arrayCacheKey{first: &matches[0], tupleCount: len(matches)}
		if arrays[cacheKey] == nil {
			arrays[cacheKey] = buildArray(selected, step.Outputs[0].Field-1)
		}
		d.valueBySlot[step.Outputs[0].Slot] = arrays[cacheKey]
	}
	for _, aggregate := range step.Aggregates {
		d.valueBySlot[aggregate.Slot] = msgp.AppendInt(nil, len(selected))
		if aggregate.OperandField > 0 && len(selected) > 0 {
			d.valueBySlot[aggregate.Slot] = msgp.AppendFloat32(nil, 0)
		}
	}
}

func buildArray(tuples []tuple, field int) []byte {
	array := msgp.AppendArrayHeader(nil, uint32(len(tuples)))
	for _, t := range tuples {
		array = append(array, t.fields[field]...)
	}
	return array
}

// fillOutputs fills outputs from the first of tuples.
func (d derivation) fillOutputs(outputs []mapping.Output, tuples []tuple) {
	for _, output := range outputs {
		switch {
		case len(tuples) == 0:
			d.valueBySlot[output.Slot] = []byte(output.Absent)
		case output.Field == 0:
			d.valueBySlot[output.Slot] = []byte(output.Constant)
		default:
			d.valueBySlot[output.Slot] = tuples[0].fields[output.Field-1]
		}
	}
}

func (d derivation) buildTuple(view *mapping.View) tuple {
	t := tuple{weight: d.weight}
	for _, field := range view.Fields {
		var parts [][]byte
		for slot := field.FirstPart; slot <= field.LastPart; slot++ {
			part, isFilled := d.valueBySlot[slot]
			if !isFilled {
				part = []byte(view.Parts[slot-1])
			}
			parts = append(parts, part)
		}
		if len(parts) == 1 {
			// Tuples may share a long value.
			t.fields = append(t.fields, parts[0])
		} else {
			t.fields = append(t.fields, bytes.Join(parts, nil))
		}
	}
	return t
}
