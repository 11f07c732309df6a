package expr

import (
	"bytes"
	"cmp"

	"github.com/tinylib/msgp/msgp"
)

// order is the set of possible results of a comparison.
type order uint8

const (
	less order = 1 << iota
	equal
	greater

	unequal  = less | greater
	anyOrder = less | equal | greater
)

// getOrder takes -1, 0 or 1.
func getOrder(sign int) order { return less << (sign + 1) }

// comparer takes two msgpack values, neither of them NULL.
type comparer func(a, b []byte) order

// newTextComparer makes a comparer for msgpack strings.
func newTextComparer(compare func(a, b []byte) order) comparer {
	return func(packedA, packedB []byte) order {
		a, _, errA := msgp.ReadStringZC(packedA)
		b, _, errB := msgp.ReadStringZC(packedB)
		if errA != nil || errB != nil {
			return anyOrder
		}
		return compare(a, b)
	}
}

func compareDoubles(packedA, packedB []byte) order {
	a, _, errA := msgp.ReadFloat64Bytes(packedA)
	b, _, errB := msgp.ReadFloat64Bytes(packedB)
	if errA != nil || errB != nil {
		return anyOrder
	}
	return getOrder(cmp.Compare(a, b))
}

func compareBytes(a, b []byte) order { return getOrder(bytes.Compare(a, b)) }

// compareDigits orders decimal numbers of any size. It orders TIME values too,
// whose colons are at fixed distances from the point.
func compareDigits(a, b []byte) order {
	signA, wholeA, fractionA := splitDigits(a)
	signB, wholeB, fractionB := splitDigits(b)
	if signA != signB {
		return getOrder(cmp.Compare(signA, signB))
	}
	return getOrder(signA * cmp.Or(cmp.Compare(len(wholeA), len(wholeB)), bytes.Compare(wholeA, wholeB), bytes.Compare(fractionA, fractionB)))
}

// splitDigits strips insignificant zeros.
func splitDigits(text []byte) (sign int, whole, fraction []byte) {
	sign = 1
	whole = text
	for len(whole) > 0 && (whole[0] == '-' || whole[0] == '0' || whole[0] == ':') {
		if whole[0] == '-' {
			sign = -1
		}
		whole = whole[1:]
	}
	if point := bytes.IndexByte(whole, '.'); point >= 0 {
		fraction = bytes.TrimRight(whole[point+1:], "0")
		whole = whole[:point]
	}
	if len(whole)+len(fraction) == 0 {
		sign = 0
	}
	return sign, whole, fraction
}

// compareDateTimes orders dates and datetimes. Components that the shorter text omits are zero.
func compareDateTimes(a, b []byte) order {
	shared := min(len(a), len(b))
	switch {
	case !bytes.Equal(a[:shared], b[:shared]):
		return compareBytes(a, b)
	case !hasOnlyZeros(a[shared:]):
		return greater
	case !hasOnlyZeros(b[shared:]):
		return less
	}
	return equal
}

func hasOnlyZeros(dateTime []byte) bool { return len(bytes.TrimLeft(dateTime, "0-:. ")) == 0 }
