package mapping

import (
	"bytes"

	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

// NewKeyMatcher returns a function that reports whether a key can belong to the table name,
// judging by the pseudo-columns of the key.
func (m *Mapping) NewKeyMatcher(name ddl.Name) func(key []byte) bool {
	constants := map[int][]byte{}
	for part, field := range m.Space.Key {
		if column := m.GetColumn(field); IsPseudoColumn(column.Name) {
			// A name that cannot be encoded is in no key.
			constants[part], _ = m.encodePseudoColumn(column, name, &m.Space.Fields[field])
		}
	}
	return func(key []byte) bool {
		for part, constant := range constants {
			if !bytes.Equal(m.Space.SplitKey(key)[part], constant) {
				return false
			}
		}
		return true
	}
}

func (m *Mapping) encodePseudoColumn(column *Column, name ddl.Name, field *Field) ([]byte, error) {
	switch column.Name {
	case SourceNameColumn:
		return m.encodeSourceName(field)
	case DatabaseNameColumn:
		return value.EncodeConstant(name.Database, field.DeclaredType)
	default:
		return value.EncodeConstant(name.Table, field.DeclaredType)
	}
}
