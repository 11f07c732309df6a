package mapping

// GetPresenceField returns the field, from 1, that is nil in a tuple for which the mapping has no row. It returns 0
// unless this is a joined mapping of an input, without whose row the derived space has no tuple, as for an inner join.
func (m *Mapping) GetPresenceField() int {
	reader := m.Space.Reader
	if m.Index == 0 || reader == nil || reader.Inputs[0] != m.Space {
		return 0
	}
	for _, condition := range reader.View.RootConditions {
		for _, output := range reader.View.Root.Outputs {
			isPresence := output.Slot == condition.Slot && output.Field > 0 && condition.Rejected == string([]byte{packedNil})
			if isPresence && m.Space.Fields[output.Field-1].MappingIndex == m.Index {
				return output.Field
			}
		}
	}
	return 0
}

// IsRequired reports whether the loss of the mapping's row deletes a tuple that readers see.
func (m *Mapping) IsRequired() bool { return m.Index == 0 || m.GetPresenceField() > 0 }
