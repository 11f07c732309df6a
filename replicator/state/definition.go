package state

import (
	"encoding/json/v2"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/replicatord/replicatord/schema/mapping"
)

// Definition is what the configuration says about one space. A rebuild replicates the old space under
// the stored one, and only if that has the fingerprints of the stored plan.
type Definition struct {
	Specs   []mapping.Spec       `json:"specs"`
	Options mapping.SpaceOptions `json:"options"`
}

// storedLiteral keeps the Go type of a literal's value, which JSON loses.
type storedLiteral struct {
	PackedValue []byte `json:"value"`
	Text        string `json:"text"`
}

func marshalLiteral(literal mapping.Literal) ([]byte, error) {
	packed, err := msgpack.Marshal(literal.Value)
	if err != nil {
		return nil, err
	}
	return json.Marshal(storedLiteral{PackedValue: packed, Text: literal.Text})
}

func unmarshalLiteral(encoded []byte, literal *mapping.Literal) error {
	var stored storedLiteral
	if err := json.Unmarshal(encoded, &stored); err != nil {
		return err
	}
	literal.Text = stored.Text
	return msgpack.Unmarshal(stored.PackedValue, &literal.Value)
}

// Encode returns the value of a KindDefinition record. It is JSON, because the msgpack tags of a mapping omit its settings.
func (d *Definition) Encode() []byte {
	// Settings that cannot be encoded count as not stored.
	encoded, _ := json.Marshal(d, json.OmitZeroStructFields(true), json.WithMarshalers(json.MarshalFunc(marshalLiteral)))
	return encoded
}

// DecodeDefinition is the inverse of Encode.
func DecodeDefinition(encoded []byte) (Definition, error) {
	var definition Definition
	err := json.Unmarshal(encoded, &definition, json.WithUnmarshalers(json.UnmarshalFunc(unmarshalLiteral)))
	return definition, err
}

// CopySpecs returns the mappings of the definition, for the space spaceName.
func (d *Definition) CopySpecs(spaceName string) []mapping.Spec {
	specs := slices.Clone(d.Specs)
	for i := range specs {
		specs[i].Space = spaceName
	}
	return specs
}
