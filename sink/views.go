package sink

import (
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/mapping"
)

// PagePhase says what a pass over a derived space does with each key.
type PagePhase string

// The phases. The first two page through the space, and the last through its root input.
const (
	CountPhase  PagePhase = "count"
	DeletePhase PagePhase = "delete"
	CopyPhase   PagePhase = "copy"
)

// PageRequest asks for the next page of a pass.
type PageRequest struct {
	// Pass identifies the pass. Its first page starts after Cursor, and each other after the previous page.
	Pass   uint64    `msgpack:"pass"`
	Phase  PagePhase `msgpack:"phase"`
	Cursor string    `msgpack:"cursor"`
	// IsRepair reports each tuple that the page changes, as AddRepair does.
	IsRepair bool `msgpack:"is_repair"`
}

// PageResult is the outcome of one page. Cursor is empty after the last.
type PageResult struct {
	Pass        uint64 `msgpack:"pass"`
	Cursor      string `msgpack:"cursor"`
	KeyCount    uint64 `msgpack:"key_count"`
	OrphanCount uint64 `msgpack:"orphan_count"`
	// RootCount is the number of tuples in the root input.
	RootCount uint64 `msgpack:"root_count"`
}

// SetViewActive says whether the applier derives the tuples of space when its inputs change. It starts inactive.
func (b *Batch) SetViewActive(space *mapping.Space, isActive bool) {
	b.flushCoalescer()
	b.addOperation(opSetViewActive, space.Index, nil, msgp.AppendBool(nil, isActive), nil)
}

// DeriveKey derives one tuple again. With isFinal, a conflict in a unique index rejects it. Otherwise its key stays pending.
func (b *Batch) DeriveKey(space *mapping.Space, key []byte, isFinal bool) {
	b.addOperation(opDeriveKey, space.Index, key, msgp.AppendBool(nil, isFinal), nil)
}

// DerivePage runs one page of a pass over space, which a KindViewPage event reports. A batch may have one for each space.
func (b *Batch) DerivePage(space *mapping.Space, request PageRequest) {
	b.addOperation(opDerivePage, space.Index, nil, Encode(request), nil)
}

// ContinueFanOuts applies more of the pending fan-outs of space. A KindPendingFanOut event reports that some remain.
func (b *Batch) ContinueFanOuts(space *mapping.Space) {
	b.addOperation(opContinueFanOut, space.Index, nil, nil, nil)
}

// ViewComparison asks to compare one page of a derived space with what its inputs define.
type ViewComparison struct {
	SpaceID  uint32        `msgpack:"space_id"`
	View     *mapping.View `msgpack:"view"`
	InputIDs []uint32      `msgpack:"input_ids"`
	// FindsExtra pages through the space, for the tuples that have no root row, instead of through the root input.
	FindsExtra bool   `msgpack:"finds_extra"`
	Cursor     string `msgpack:"cursor"`
}

// ViewDifferences is the outcome of a ViewComparison. Cursor is empty after the last page.
type ViewDifferences struct {
	Cursor      string           `msgpack:"cursor"`
	KeyCount    uint64           `msgpack:"key_count"`
	Differences []ViewDifference `msgpack:"differences"`
	// IsBusy is set if the daemon has yet to derive some tuples of the space.
	IsBusy bool `msgpack:"is_busy"`
}

// ViewDifference is a key whose Stored and Expected tuples differ. Either is empty if there is none, and Cause says why
// the expected one cannot be stored.
type ViewDifference struct {
	Key      string `msgpack:"key"`
	Stored   string `msgpack:"stored"`
	Expected string `msgpack:"expected"`
	Cause    string `msgpack:"cause"`
}
