package testbed

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tarantool/go-tarantool/v3"
)

const createSpace = "box.schema.space.create('s', {id = 600}):create_index('pk')"

func TestTuplesKeepTheirTypes(t *testing.T) {
	target := NewTarantool(t, TarantoolOptions{Init: createSpace})
	conn, err := target.Connect(User, Password)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	tuple := []any{
		uint8(1), int16(-2), uint64(math.MaxUint64), "text", []byte("bytes"), float32(1), 1.0, nil, map[int]bool{7: true},
	}
	_, err = conn.Do(tarantool.NewInsertRequest(600).Tuple(tuple)).GetResponse()
	require.NoError(t, err)

	tuple[0] = int64(1)
	tuple[1] = int64(-2)
	tuple[8] = map[string]any{"7": true}
	require.Equal(t, [][]any{tuple}, target.MustSelectTuples(t, "s"))
	require.Equal(t, []any{nil, int64(5), Ext{Type: 1, Data: []byte{0, 0x1c}}},
		target.MustEval(t, "return nil, ..., require('decimal').new(1)", 5))
	require.Empty(t, target.MustEval(t, "return"))
}

func TestTarantoolWithoutWALRestartsFromSnapshotOrEmpty(t *testing.T) {
	target := NewTarantool(t, TarantoolOptions{NoWAL: true})
	target.MustEval(t, createSpace+" box.space.s:insert{1}")
	require.NoError(t, target.WriteSnapshot())
	target.MustEval(t, "box.space.s:insert{2}")
	usage, err := target.MeasureUsage()
	require.NoError(t, err)
	require.Greater(t, usage.PeakRSS, int64(1<<20))

	target.Suspend()
	require.NoError(t, target.Restart())
	require.Equal(t, [][]any{{int64(1)}}, target.MustSelectTuples(t, "600"))

	require.NoError(t, target.DeleteData())
	require.NoError(t, target.Start())
	_, err = target.SelectTuples("s")
	require.ErrorContains(t, err, "there is no space s")
}

func TestTarantoolLeaderCanChange(t *testing.T) {
	first := NewTarantool(t, TarantoolOptions{Init: createSpace})
	second := NewTarantool(t, TarantoolOptions{Leader: first})
	require.NoError(t, second.Restart())
	require.Equal(t, []any{true}, second.MustEval(t, "return box.info.ro"))

	require.NoError(t, second.PromoteToLeader())
	require.NoError(t, first.StartReplicationFrom(second))
	second.MustEval(t, "box.space.s:insert{1}")
	require.Eventually(t, func() bool { return len(first.MustSelectTuples(t, "s")) == 1 }, defaultTimeout, 10*time.Millisecond)
}
