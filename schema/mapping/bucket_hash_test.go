package mapping

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

// The expected buckets are those of vshard 0.1.42 with 3,000 buckets. The encoder gives each 64-bit integer
// nine bytes, so the test also shows that the hash does not depend on the encoding.
func TestBucketsMatchTheRouter(t *testing.T) {
	for _, test := range []struct {
		key                       []any
		textBucket, msgpackBucket uint32
	}{
		{[]any{0}, 560, 2255},
		{[]any{int64(1)}, 477, 1614},
		{[]any{uint64(123)}, 702, 1097},
		{[]any{"123"}, 702, 702},
		{[]any{int64(-1)}, 2959, 1216},
		{[]any{int64(1 << 32)}, 2024, 1980},
		{[]any{int64(1e14)}, 1521, 2883},
		{[]any{int64(-1e14)}, 1747, 2416},
		{[]any{uint64(math.MaxUint64)}, 301, 283},
		{[]any{""}, 2296, 2296},
		{[]any{"привет"}, 246, 246},
		{[]any{42, "abc"}, 2349, 2074},
		{[]any{42, nil}, 0, 0},
		{[]any{1.5}, 0, 0},
	} {
		key, err := msgpack.Marshal(test.key)
		require.NoError(t, err)
		for function, expected := range map[string]uint32{TextHash: test.textBucket, MsgpackHash: test.msgpackBucket} {
			sharding := &Sharding{BucketCount: 3000, Function: function, KeyParts: []int{0, 1}[:len(test.key)]}
			space := Space{TupleLayout: TupleLayout{Sharding: sharding}, KeyHeaderSize: 1}
			assert.Equal(t, expected, space.ComputeBucket(key), "%s of %v", function, test.key)
		}
	}
}
