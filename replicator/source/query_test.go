package source

import (
	"bytes"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"
)

func joinRow(cells [][]byte) (packet []byte) {
	for _, cell := range cells {
		if cell == nil {
			packet = append(packet, 0xfb)
		} else {
			packet = append(packet, mysql.PutLengthEncodedString(cell)...)
		}
	}
	return packet
}

func TestSplitRowDistinguishesNullFromEmptyAtEveryLength(t *testing.T) {
	for _, size := range []int{0, 250, 251, 1<<16 - 1, 1 << 16, 1 << 24} {
		expected := [][]byte{nil, {}, make([]byte, size), {0xfb}}
		packet := joinRow(expected)
		cells, err := splitRow(nil, packet)
		require.NoError(t, err)
		require.True(t, slices.EqualFunc(expected, cells, func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }), size)
		_, err = splitRow(nil, packet[:len(packet)-1])
		require.ErrorIs(t, err, mysql.ErrMalformPacket)
	}
}

func FuzzSplitRow(f *testing.F) {
	f.Add(joinRow([][]byte{nil, {}, []byte("text"), make([]byte, 300)}))
	f.Add([]byte("\xfe\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		cells, err := splitRow(nil, packet)
		if err != nil {
			return
		}
		shortestPacket := joinRow(cells)
		reparsedCells, err := splitRow(nil, shortestPacket)
		require.NoError(t, err)
		require.Equal(t, cells, reparsedCells)
	})
}

func TestLargePacketIsReadAcrossItsFragments(t *testing.T) {
	buildPacket := func(size int) []byte {
		return append([]byte{byte(size), byte(size >> 8), byte(size >> 16), 0}, make([]byte, size)...)
	}
	// A packet of exactly the largest fragment ends with an empty one.
	for _, last := range []int{0, 5} {
		input := slices.Concat(buildPacket(mysql.MaxPayloadLen), buildPacket(last), buildPacket(3))
		packets := newPackets(fakeSocket{bytes.NewReader(input)}, time.Second)
		packet, err := packets.ReadPacket()
		require.NoError(t, err)
		require.Nil(t, packet)
		size, err := io.Copy(io.Discard, packets)
		require.NoError(t, err)
		require.EqualValues(t, mysql.MaxPayloadLen+last, size)
		packet, err = packets.ReadPacket()
		require.NoError(t, err)
		require.Len(t, packet, 3)
	}
}

type fakeSocket struct{ io.Reader }

func (fakeSocket) SetReadDeadline(time.Time) error { return nil }
