package feed

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/replicatord/replicatord/replicator/schematracker"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

const (
	// A transaction is atomic to readers up to these sizes. A larger one is applied in fragments.
	maxAtomicChanges = 100_000
	maxAtomicBytes   = 8 << 20
	// The fragments after the first have these sizes.
	fragmentChanges = 4096
	fragmentBytes   = 256 << 10
	// maxSavepoints bounds the savepoints that are remembered. A rollback to another one costs a resync.
	maxSavepoints = 50_000
)

// setBuilder fills change sets. The changes after the set's last step belong to the open transaction.
type setBuilder struct {
	queue Consumer
	set   *change.Set
	// firstChange and firstByte are where the open transaction starts in set.
	firstChange, firstByte int
	transaction            transaction
}

// transaction is the state of the open transaction, apart from its changes.
type transaction struct {
	isOpen     bool
	statements schematracker.Statements
	// savepoints gives the number of changes before each savepoint.
	savepoints           map[string]int
	hasNonASCIISavepoint bool
	// sentChangeCount counts the changes in fragments, including the skipChangeCount that an earlier session applied.
	sentChangeCount, skipChangeCount int
	// needsResync is set when the changes no longer add up to what the transaction did.
	needsResync bool
}

func (t *transaction) hasFragments() bool { return t.sentChangeCount > 0 || t.skipChangeCount > 0 }

// getOpenChanges returns the changes of the open transaction that are in no step yet.
func (b *setBuilder) getOpenChanges() []change.Change { return b.set.Changes[b.firstChange:] }

func (b *setBuilder) truncateOpenChanges(count int) {
	b.set.Changes = b.set.Changes[:b.firstChange+count]
}

func (b *setBuilder) deleteChanges(shouldDelete func(change.Change) bool) {
	b.truncateOpenChanges(len(slices.DeleteFunc(b.getOpenChanges(), shouldDelete)))
}

func (b *setBuilder) setSavepoint(name string) {
	t := &b.transaction
	if t.savepoints == nil || len(t.savepoints) >= maxSavepoints {
		t.savepoints = map[string]int{}
	}
	t.savepoints[name] = t.sentChangeCount + len(b.getOpenChanges())
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		t.hasNonASCIISavepoint = true
	}
}

func (b *setBuilder) rollBackTo(name string) {
	t := &b.transaction
	changeCount, isKnown := t.savepoints[name]
	keptCount := changeCount - t.sentChangeCount
	// The source may treat names that differ in accents as equal, and an earlier session may have applied more.
	if !isKnown || t.hasNonASCIISavepoint || t.skipChangeCount > 0 || keptCount < 0 || keptCount > len(b.getOpenChanges()) {
		t.needsResync = true
		return
	}
	b.undoChanges(keptCount)
}

// undoChanges drops the open changes after the first keptCount. Whether a rollback reaches a table
// that is not InnoDB depends on its engine, so those rows are invalidated instead.
func (b *setBuilder) undoChanges(keptCount int) {
	undone := b.getOpenChanges()[keptCount:]
	b.truncateOpenChanges(keptCount)
	for _, rowChange := range undone {
		if rowChange.Table.Version.Table.IsTransactional() {
			continue
		}
		if rowChange.Kind.IsWrite() {
			rowChange.Kind = change.InvalidateKey
		}
		b.set.Changes = append(b.set.Changes, rowChange)
	}
}

// listChangedSpaces returns the spaces of the open changes.
func (b *setBuilder) listChangedSpaces() []*mapping.Space {
	var spaces []*mapping.Space
	for _, rowChange := range b.getOpenChanges() {
		if space := rowChange.Table.Mapping.Space; !slices.Contains(spaces, space) {
			spaces = append(spaces, space)
		}
	}
	return spaces
}

// buildResyncEffects invalidates every space that the transaction has changed.
func (b *setBuilder) buildResyncEffects() []change.Effect {
	const cause = "a rollback undid rows that cannot be identified"
	effects := []change.Effect{change.FragmentsInvalidated{Cause: cause}}
	for _, space := range b.listChangedSpaces() {
		effects = append(effects, change.RowsInvalidated{Space: space, Cause: cause, IsWholeSpace: true, IsRecurring: true})
	}
	return effects
}

func (b *setBuilder) isFragmentDue() bool {
	changeCount, byteCount := len(b.getOpenChanges()), b.set.GetByteCount()-b.firstByte
	if b.transaction.hasFragments() {
		return changeCount >= fragmentChanges || byteCount >= fragmentBytes
	}
	return changeCount > maxAtomicChanges || byteCount > maxAtomicBytes
}

// addFragment makes a step of the open changes, without those that an earlier session applied.
func (b *setBuilder) addFragment(effects []change.Effect) {
	t, changes := &b.transaction, b.getOpenChanges()
	skippedCount := min(max(t.skipChangeCount-t.sentChangeCount, 0), len(changes))
	t.sentChangeCount += len(changes)
	b.truncateOpenChanges(len(slices.Delete(changes, 0, skippedCount)))
	invalidateReplacedRows(b.getOpenChanges())
	b.addStep(change.Fragment, effects)
}

// finishFragments adds the last fragment of a transaction that has ended.
func (b *setBuilder) finishFragments(isCommitted bool) {
	t := &b.transaction
	if isCommitted {
		b.addFragment(nil)
	}
	if !isCommitted || t.sentChangeCount < t.skipChangeCount {
		t.needsResync = true
	}
}

// addTransaction makes a step of the open changes, and starts the next transaction.
func (b *setBuilder) addTransaction(effects []change.Effect, end *change.Boundary) {
	invalidateReplacedRows(b.getOpenChanges())
	b.addStep(change.Transaction, effects).End = *end
	b.transaction = transaction{}
}

// invalidateReplacedRows turns each Delete in changes into an invalidation, if a later change invalidates its key.
//
// Invariant: a row that exists before and after a transaction stays in the space while it is re-read.
// Counter-example: REPLACE logs a deletion and an insertion. If the inserted values must be read
// from the source, a refreshing space lacks the row until then.
// Test: TestReplacedRowStaysWhileItIsReread.
func invalidateReplacedRows(changes []change.Change) {
	type rowID struct {
		tableMapping *mapping.Mapping
		key          string
	}
	if !slices.ContainsFunc(changes, func(rowChange change.Change) bool { return rowChange.Kind == change.InvalidateKey }) {
		return
	}
	isInvalidated := map[rowID]bool{}
	for i := range slices.Backward(changes) {
		rowChange := &changes[i]
		tableMapping := rowChange.Table.Mapping
		switch {
		// A *_call must see the deletion.
		case rowChange.Kind == change.InvalidateKey && !tableMapping.HasCalls():
			isInvalidated[rowID{tableMapping, string(rowChange.Key)}] = true
		case rowChange.Kind == change.Delete && isInvalidated[rowID{tableMapping, string(rowChange.Key)}]:
			rowChange.Kind = change.InvalidateKey
		}
	}
}

func (b *setBuilder) addStep(kind change.StepKind, effects []change.Effect) *change.Step {
	set := b.set
	set.Steps = append(set.Steps, change.Step{Kind: kind, ChangeCount: len(b.getOpenChanges()), Effects: effects})
	b.firstChange = len(set.Changes)
	b.firstByte = set.GetByteCount()
	return &set.Steps[len(set.Steps)-1]
}

// publish queues the steps so far, and moves the open changes to a new set.
func (b *setBuilder) publish(ctx context.Context) error {
	if len(b.set.Steps) == 0 {
		return nil
	}
	finished, next := b.set, b.queue.NewSet()
	next.AppendCopies(b.getOpenChanges())
	b.truncateOpenChanges(0)
	b.set = next
	b.firstChange = 0
	b.firstByte = 0
	return b.queue.Push(ctx, finished)
}
