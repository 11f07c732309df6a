package sink

import (
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
)

// The kinds of the ApplierEvents that report a repair, whose Key is the tuple's.
const (
	KindMissingTuple Kind = "missing_tuple"
	KindExtraTuple   Kind = "extra_tuple"
	KindWrongTuple   Kind = "wrong_tuple"
)

// KindOrphanCheck is the ApplierEvent that answers CheckOrphans. Its Key is an OrphanCheckResult.
const KindOrphanCheck Kind = "orphan_check"

// OrphanCheckResult is the outcome of CheckOrphans.
type OrphanCheckResult string

// The results. Only OrphansAccepted has changed anything.
const (
	// OrphansAccepted says that the keys of the orphans are pending.
	OrphansAccepted OrphanCheckResult = "accepted"
	// OrphansOverLimit says that there are more orphans than the limit.
	OrphansOverLimit OrphanCheckResult = "over_limit"
	// OrphansInconclusive is OrphansOverLimit while a cascade that is in progress may explain them.
	OrphansInconclusive OrphanCheckResult = "inconclusive"
)

// AddRepair writes an entry that was read from the source, and that its tuple is expected to equal.
// If the write changes anything, the applier reports a repair. It skips a key that is pending or rejected.
func (b *Batch) AddRepair(entry *change.KeyChange) {
	b.flushCoalescer()
	b.addWrite(entry, flagFromScan|flagEvictOnConflict|flagRepair)
}

// Orphan is a key for which the source lacks the row of a required mapping.
type Orphan struct {
	Key []byte
	// PresenceField is Mapping.GetPresenceField of that mapping.
	PresenceField int
}

// CheckOrphans has the applier count the orphans whose rows are still stored. If there are at most limit,
// it makes their keys pending, and reports each as a repair.
func (b *Batch) CheckOrphans(space *mapping.Space, orphans []Orphan, limit uint64) {
	operand := msgp.AppendArrayHeader(nil, 2)
	operand = msgp.AppendUint64(operand, limit)
	operand = msgp.AppendArrayHeader(operand, uint32(len(orphans)))
	for _, orphan := range orphans {
		operand = msgp.AppendArrayHeader(operand, 2)
		operand = msgp.AppendStringFromBytes(operand, orphan.Key)
		operand = msgp.AppendInt(operand, orphan.PresenceField)
	}
	b.flushCoalescer()
	b.addOperation(opCheckOrphans, space.Index, nil, operand, nil)
}
