package change

import (
	"slices"

	"github.com/replicatord/replicatord/schema/mapping"
)

// Translator maps the spaces and tables of a feed to those of a pipeline that was built with another feed.
type Translator interface {
	TranslateSpace(space *mapping.Space) *mapping.Space
	TranslateTableID(space *mapping.Space, id uint32) uint32
	TranslateTable(table *mapping.BoundTable) *mapping.BoundTable
	// GetRecheckCount returns the number of rechecks of space that were accepted from the pipeline.
	GetRecheckCount(space *mapping.Space) uint64
}

func translateTableIDs(t Translator, space *mapping.Space, ids []uint32) []uint32 {
	ids = slices.Clone(ids)
	for i, id := range ids {
		ids[i] = t.TranslateTableID(space, id)
	}
	return ids
}

// Translate implements Effect.
func (e TableUpdated) Translate(t Translator) Effect {
	e.State.ID = t.TranslateTableID(e.Space, e.State.ID)
	e.Space = t.TranslateSpace(e.Space)
	if e.Bound != nil {
		e.Bound = t.TranslateTable(e.Bound)
	}
	return e
}

// Translate implements Effect.
func (e IdentityUpdated) Translate(t Translator) Effect {
	e.ID = t.TranslateTableID(e.Space, e.ID)
	e.Space = t.TranslateSpace(e.Space)
	return e
}

// Translate implements Effect.
func (e TableRemoved) Translate(t Translator) Effect {
	return TableRemoved{Space: t.TranslateSpace(e.Space), ID: t.TranslateTableID(e.Space, e.ID)}
}

// Translate implements Effect.
func (e DiscoveryUpdated) Translate(t Translator) Effect {
	e.RecheckCount = t.GetRecheckCount(e.Space)
	e.Space = t.TranslateSpace(e.Space)
	return e
}

// Translate implements Effect.
func (e TablesDiscovered) Translate(t Translator) Effect {
	return TablesDiscovered{Space: t.TranslateSpace(e.Space), TableIDs: translateTableIDs(t, e.Space, e.TableIDs)}
}

// Translate implements Effect.
func (e RowsInvalidated) Translate(t Translator) Effect {
	e.CopyTableIDs = translateTableIDs(t, e.Space, e.CopyTableIDs)
	e.OrphanTables = slices.Clone(e.OrphanTables)
	for i, table := range e.OrphanTables {
		e.OrphanTables[i].ID = t.TranslateTableID(e.Space, table.ID)
	}
	e.Space = t.TranslateSpace(e.Space)
	return e
}

// Translate implements Effect.
func (e SpaceEmptied) Translate(t Translator) Effect {
	e.Space = t.TranslateSpace(e.Space)
	return e
}

// Translate implements Effect.
func (e XAPrepared) Translate(t Translator) Effect {
	translated := XAPrepared{XID: e.XID, AffectsAllSpaces: e.AffectsAllSpaces, Keys: map[*mapping.Space][]string{}}
	for _, space := range e.Spaces {
		translated.Spaces = append(translated.Spaces, t.TranslateSpace(space))
	}
	for space, keys := range e.Keys {
		translated.Keys[t.TranslateSpace(space)] = keys
	}
	return translated
}

// Translate implements Effect.
func (e FragmentsInvalidated) Translate(Translator) Effect { return e }

// Translate implements Effect.
func (e XAFinished) Translate(Translator) Effect { return e }

// Translate implements Effect.
func (e XACleared) Translate(Translator) Effect { return e }

// AppendTranslated appends the steps of source, with their own copies of the changes, in the terms of t.
// A nil t leaves them as they are.
func (s *Set) AppendTranslated(source *Set, t Translator) {
	firstChange, firstStep := len(s.Changes), len(s.Steps)
	s.Arena = GrowArena(s.Arena, source.GetByteCount())
	s.AppendCopies(source.Changes)
	s.Steps = append(s.Steps, source.Steps...)
	if t == nil {
		return
	}
	var original, translated *mapping.BoundTable
	for i := firstChange; i < len(s.Changes); i++ {
		if s.Changes[i].Table != original {
			original = s.Changes[i].Table
			translated = t.TranslateTable(original)
		}
		s.Changes[i].Table = translated
	}
	for i := firstStep; i < len(s.Steps); i++ {
		effects := slices.Clone(s.Steps[i].Effects)
		for j, effect := range effects {
			effects[j] = effect.Translate(t)
		}
		s.Steps[i].Effects = effects
	}
}
