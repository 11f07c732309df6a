package sink

import (
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/mapping"
)

// ExpireTuples deletes one page of the tuples of space that are before bounds. A KindExpiry event follows for each bound.
func (b *Batch) ExpireTuples(space *mapping.Space, bounds mapping.WindowBounds) {
	b.flushCoalescer()
	for windowIndex, bound := range bounds {
		key := append(msgp.AppendArrayHeader(nil, 1), bound.Packed...)
		b.addOperation(opExpireTuples, space.Index, key, Encode([]int{windowIndex, bound.Field + 1}), nil)
	}
}

// ExpiryResult is the outcome of a page of expiry for one of Space.TimeWindows.
type ExpiryResult struct {
	WindowIndex int
	// HasMore is set if expired tuples remain.
	HasMore bool
	// OldestValue is the least value of the window's field that has not expired, or nil if there is none.
	OldestValue []byte
}

// DecodeExpiryResult decodes the Key of a KindExpiry event: the window's index, a boolean, and an array of at most one value.
func DecodeExpiryResult(key string) (result ExpiryResult) {
	rest := []byte(key)
	result.WindowIndex, rest, _ = msgp.ReadIntBytes(rest)
	result.HasMore, rest, _ = msgp.ReadBoolBytes(rest)
	valueCount, rest, _ := msgp.ReadArrayHeaderBytes(rest)
	if valueCount > 0 {
		result.OldestValue = rest
	}
	return result
}
