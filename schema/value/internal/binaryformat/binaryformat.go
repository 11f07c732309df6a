// Package binaryformat reads the binary formats in which MySQL stores numbers, dates and
// times, and prints them as the server does. Row images and binary JSON share them.
package binaryformat

import "math"

var pow10 = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

// ReadBigEndian reads an unsigned number of up to eight bytes.
func ReadBigEndian(b []byte) (n uint64) {
	for _, c := range b {
		n = n<<8 | uint64(c)
	}
	return n
}

// ReadLittleEndian reads an unsigned number of up to eight bytes.
func ReadLittleEndian(b []byte) (n uint64) {
	for i := len(b) - 1; i >= 0; i-- {
		n = n<<8 | uint64(b[i])
	}
	return n
}

// ReadSignedLittleEndian reads a two's complement number of one to eight bytes.
func ReadSignedLittleEndian(b []byte) int64 {
	unused := (64 - 8*uint(len(b))) & 63
	return int64(ReadLittleEndian(b)<<unused) >> unused
}

// appendDigits appends the last width digits of n, with leading zeros.
func appendDigits(dst []byte, n uint64, width int) []byte {
	start := len(dst)
	dst = append(dst, "000000000"[:width]...)
	for i := len(dst) - 1; i >= start; i-- {
		dst[i] = '0' + byte(n%10)
		n /= 10
	}
	return dst
}

// ParseInteger reads digits, perhaps with a minus sign and leading zeros, from -2^63 to 2^64-1.
// Zero is never negative. Unlike strconv it allocates nothing when it fails.
func ParseInteger(text []byte) (abs uint64, isNegative, ok bool) {
	isNegative = len(text) > 0 && text[0] == '-'
	if isNegative {
		text = text[1:]
	}
	for _, c := range text {
		digit := uint64(c - '0')
		if digit > 9 || abs > math.MaxUint64/10 || abs*10+digit < digit {
			return 0, false, false
		}
		abs = abs*10 + digit
	}
	return abs, isNegative && abs > 0, len(text) > 0 && (!isNegative || abs <= 1<<63)
}
