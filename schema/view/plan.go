// Package view compiles a query, or mappings that need one, to spaces. If ordinary mappings can maintain
// the configured space, it is the only one. Otherwise they maintain hidden input spaces, from which
// the target derives its tuples.
package view

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/replicatord/replicatord/schema/mapping"
)

// Plan lists the spaces of one configured space. It is stored, for use while a table is missing.
type Plan struct {
	// Spaces starts with the configured space, and has each derived space before its inputs.
	Spaces []*Space `msgpack:"spaces"`
	// Joins describes each join and subquery, for `check`.
	Joins []string `msgpack:"-"`
}

// Space is a space that either Specs or View maintains.
type Space struct {
	// Name is empty for the configured space.
	Name         string              `msgpack:"name"`
	Layout       mapping.TupleLayout `msgpack:"layout"`
	Specs        []mapping.Spec      `msgpack:"specs"`
	LookupFields [][]int             `msgpack:"lookup_fields"`
	View         *mapping.View       `msgpack:"view"`
	// Inputs holds the indexes in Plan.Spaces of the inputs of View.
	Inputs []int `msgpack:"inputs"`
	// Origins gives, by field number, the input's field that a field of a derived space copies.
	Origins map[int]Origin `msgpack:"-"`
}

// Origin is a field of one of the plan's spaces.
type Origin struct {
	Space *Space
	Field int
}

// IsDerived reports whether the configured space has a view.
func (p *Plan) IsDerived() bool { return p.Spaces[0].View != nil }

func (p *Plan) addSpace(isManaged bool) *Space {
	space := &Space{Layout: mapping.TupleLayout{IsManaged: isManaged}}
	p.Spaces = append(p.Spaces, space)
	return space
}

// PropagateFieldTypes gives the fields of the derived spaces the types of their origins, which must have been inferred.
func (p *Plan) PropagateFieldTypes() {
	for _, space := range slices.Backward(p.Spaces) {
		if space.View == nil {
			continue
		}
		for number, origin := range space.Origins {
			field := &space.Layout.Fields[number]
			source := &origin.Space.Layout.Fields[origin.Field]
			field.Type = source.Type
			field.Collation = source.Collation
			field.SourceCollation = source.SourceCollation
		}
		space.Layout.Fields = space.Layout.InferFieldTypes(nil)
	}
}

// ListCopiedFields gives, by field number, the fields of the input inputName that the configured space copies,
// also through another derived space. It is empty for a plan that was decoded.
func (p *Plan) ListCopiedFields(inputName string) map[int]int {
	copied := map[int]int{}
	for number, origin := range p.Spaces[0].Origins {
		if inner, isCopy := origin.Space.Origins[origin.Field]; isCopy {
			origin = inner
		}
		if origin.Space.Name == inputName {
			copied[number] = origin.Field
		}
	}
	return copied
}

// AssignNames names each hidden space namePrefix and a hash of its definition, so a space with another
// definition is another space. It returns such a hash for the configured space, visibleName.
func (p *Plan) AssignNames(namePrefix, visibleName string) (fingerprint string) {
	occurrenceCounts := map[string]int{}
	for _, space := range slices.Backward(p.Spaces[1:]) {
		hash := p.hashDefinition(space, visibleName)
		occurrenceCounts[hash]++
		space.Name = fmt.Sprintf("%s%s%d", namePrefix, hash, occurrenceCounts[hash])
	}
	return p.hashDefinition(p.Spaces[0], visibleName)
}

// hashDefinition covers what determines the bytes of the tuples. Any change to its input or
// encoding reloads the space at the upgrade. Test: TestNamesAreStable.
func (p *Plan) hashDefinition(space *Space, visibleName string) string {
	var encoded bytes.Buffer
	encoder := msgpack.NewEncoder(&encoded)
	encoder.SetOmitEmpty(true)
	// Writing plain data to a buffer cannot fail.
	_ = encoder.EncodeMulti(visibleName, space.Specs, space.View, space.Layout.Key, space.Layout.IsManaged)
	for _, field := range space.Layout.Fields {
		_ = encoder.EncodeMulti(field.DeclaredType, field.Type, field.NullReplacement, field.AbsentValue)
	}
	if space.Layout.Sharding != nil {
		_ = encoder.Encode(space.Layout.Sharding)
	}
	for _, input := range space.Inputs {
		_ = encoder.EncodeString(p.Spaces[input].Name)
	}
	sum := sha256.Sum256(encoded.Bytes())
	return fmt.Sprintf("%x", sum[:8])
}

// NewSpaces returns a mapping.Space for each of Spaces, linked by their derivations.
func (p *Plan) NewSpaces(visibleName string) ([]*mapping.Space, error) {
	spaces := make([]*mapping.Space, len(p.Spaces))
	for i, planned := range p.Spaces {
		space, err := mapping.NewSpace(cmp.Or(planned.Name, visibleName), planned.Layout, planned.Specs)
		if err != nil {
			return nil, err
		}
		space.LookupFields = slices.Clone(planned.LookupFields)
		space.View = planned.View
		spaces[i] = space
	}

	for i, planned := range p.Spaces {
		for _, index := range planned.Inputs {
			input := spaces[index]
			input.Reader = spaces[i]
			input.Visible = spaces[0]
			spaces[i].Inputs = append(spaces[i].Inputs, input)
		}
	}
	return spaces, nil
}
