package change

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPositionOrder(t *testing.T) {
	ordered := []Position{{}}
	for _, number := range []int{1, 9, 10, 999998, 999999, 1000000, 1000001, 9999999, 10000000} {
		for _, offset := range []uint64{4, 999, 1 << 32, 1 << 63} {
			ordered = append(ordered, Position{File: fmt.Sprintf("bin.%06d", number), Offset: offset})
		}
	}
	for i, a := range ordered {
		for j, b := range ordered {
			require.Equal(t, i >= j, a.IsAtOrAfter(b), "%s, %s", a, b)
		}
	}
}
