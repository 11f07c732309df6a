package feed

import (
	"slices"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

const (
	// maxXABufferBytes bounds the changes that are buffered for all prepared transactions.
	maxXABufferBytes = 16 << 20
	// A prepared transaction within these sizes is recorded by its keys, and a larger one by its spaces.
	maxPreparedKeys  = 1000
	maxPreparedBytes = 256 << 10
)

// xaBuffer holds the changes of XA transactions whose rows are logged and whose outcome is not.
type xaBuffer struct {
	transactions map[string]*change.Buffer
	byteCount    int
}

// add buffers changes under xid, unless they exceed the limit.
func (x *xaBuffer) add(xid string, changes []change.Change) {
	buffer := new(change.Buffer)
	buffer.AppendCopies(changes)
	if size := buffer.GetMemorySize(); x.byteCount+size <= maxXABufferBytes {
		x.transactions[xid] = buffer
		x.byteCount += size
	}
}

// take removes the changes of xid, and returns them or nil.
func (x *xaBuffer) take(xid string) *change.Buffer {
	buffer := x.transactions[xid]
	if buffer != nil {
		delete(x.transactions, xid)
		x.byteCount -= buffer.GetMemorySize()
	}
	return buffer
}

func (x *xaBuffer) clear() {
	clear(x.transactions)
	x.byteCount = 0
}

// prepareXA moves the open changes to the buffer, and returns the record of what they affect.
func (f *Feed) prepareXA(xid string) change.XAPrepared {
	builder := &f.builder
	statements, changes := &builder.transaction.statements, builder.getOpenChanges()
	prepared := change.XAPrepared{
		XID:              xid,
		AffectsAllSpaces: statements.GapReason != "",
		Spaces:           f.tracker.ListUndiscoveredSpaces(),
		Keys:             map[*mapping.Space][]string{},
	}
	for _, space := range f.tracker.TakeWrites(statements) {
		if !slices.Contains(prepared.Spaces, space) {
			prepared.Spaces = append(prepared.Spaces, space)
		}
	}
	isComplete := !prepared.AffectsAllSpaces && prepared.Spaces == nil && !builder.transaction.needsResync
	isSmall := len(changes) <= maxPreparedKeys && builder.set.GetByteCount()-builder.firstByte <= maxPreparedBytes
	for _, rowChange := range changes {
		space := rowChange.Table.Mapping.Space
		hasKey := rowChange.Kind.IsSingleRow() && len(rowChange.Key) > 0
		if isSmall && hasKey && !builder.transaction.needsResync {
			prepared.Keys[space] = append(prepared.Keys[space], string(rowChange.Key))
		} else if !slices.Contains(prepared.Spaces, space) {
			prepared.Spaces = append(prepared.Spaces, space)
		}
	}
	f.prepared.take(xid)
	if isComplete {
		f.prepared.add(xid, changes)
	}
	// Nothing takes effect before the XA COMMIT.
	builder.truncateOpenChanges(0)
	return prepared
}

// finishXA makes the buffered changes of a committed transaction the open ones.
func (f *Feed) finishXA(xid string, isCommitted bool) change.XAFinished {
	finished := change.XAFinished{XID: xid}
	buffer := f.prepared.take(xid)
	switch {
	case !isCommitted:
	case buffer != nil && !slices.ContainsFunc(buffer.Changes, f.isOutdated):
		f.builder.set.AppendCopies(buffer.Changes)
	default:
		finished.NeedsResync = true
		f.tracker.RemoveShadowTables()
	}
	return finished
}
