package mapping

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/value"
)

// SourceNameColumn is the pseudo-column that holds mysql.name.
const SourceNameColumn = "$source"

// ErrNoSourceName reports a use of SourceNameColumn in a configuration that has no mysql.name.
var ErrNoSourceName = errors.New("$source is the value of mysql.name, which is not set; set it, as in mysql: {name: shard1}")

// HasSourceColumn reports whether the mapping stores SourceNameColumn.
func (s *Spec) HasSourceColumn() bool {
	return slices.ContainsFunc(s.Columns, func(column Column) bool { return column.Name == SourceNameColumn })
}

func (s *Spec) encodeSourceName(field *Field) ([]byte, error) {
	var constant any = s.SourceName
	number, err := strconv.ParseUint(s.SourceName, 10, 64)
	if err == nil && (IsIntegerType(field.DeclaredType) || field.DeclaredType == "number") {
		constant = number
	}
	packed, err := value.EncodeConstant(constant, field.DeclaredType)
	if err != nil {
		return nil, fmt.Errorf("mysql.name, the value of $source: %w", err)
	}
	return packed, nil
}

// IsShareable reports whether the daemons of other sources may write the space too, because
// its key starts with SourceNameColumn. A hidden space belongs to one daemon.
func (s *Space) IsShareable() bool { return !s.IsHidden() && s.hasSourcePrefix() }

func (s *Space) hasSourcePrefix() bool {
	if s.View != nil {
		return s.Inputs[0].hasSourcePrefix()
	}
	return !slices.ContainsFunc(s.Mappings, func(tableMapping *Mapping) bool {
		return tableMapping.GetColumn(s.Key[0]).Name != SourceNameColumn
	})
}

// EncodeSourceValue returns the first part of the keys that belong to this daemon's source, or nil unless the space
// is shareable. BindTable has reported a name that the field cannot hold.
func (s *Space) EncodeSourceValue() []byte {
	if !s.IsShareable() {
		return nil
	}
	packed, err := s.GetRootMapping().encodeSourceName(&s.Fields[s.Key[0]])
	if err != nil {
		return msgp.AppendNil(nil)
	}
	return packed
}
