package binaryformat

// The readers in this file assume that src has the size of its type, and that fraction is 0 to 6.

// GetFractionSize returns the size in bytes of fractional seconds with fraction digits.
func GetFractionSize(fraction int) int { return (fraction + 1) / 2 }

// microsPerUnit is indexed by FractionSize.
var microsPerUnit = [...]uint64{0, 1e4, 1e2, 1}

// ReadDate reads a DATE.
func ReadDate(src []byte, _ int) DateTime {
	n := ReadLittleEndian(src)
	return DateTime{Year: uint16(n >> 9), Month: uint8(n >> 5 & 15), Day: uint8(n & 31)}
}

// ReadTime reads a TIME: one big-endian number, offset so that it sorts.
func ReadTime(src []byte, fraction int) DateTime {
	isNegative, n := SplitSign(int64(ReadBigEndian(src)) - 1<<(8*len(src)-1))
	size := GetFractionSize(fraction)
	m := unpackTime(n>>(8*size), n&(1<<(8*size)-1)*microsPerUnit[size])
	m.IsNegative = isNegative
	return m
}

// ReadDateTime reads a DATETIME.
func ReadDateTime(src []byte, fraction int) DateTime {
	return unpackDateTime(ReadBigEndian(src[:5])&^(1<<39), ReadBigEndian(src[5:])*microsPerUnit[GetFractionSize(fraction)])
}

// ReadTimestamp reads a TIMESTAMP.
func ReadTimestamp(src []byte, fraction int) (seconds int64, micro uint32) {
	return int64(ReadBigEndian(src[:4])), uint32(ReadBigEndian(src[4:]) * microsPerUnit[GetFractionSize(fraction)])
}

// ReadPackedTime reads the eight-byte form of a TIME inside JSON.
func ReadPackedTime(src []byte) DateTime {
	isNegative, n := SplitSign(ReadSignedLittleEndian(src))
	m := unpackTime(n>>24, n&(1<<24-1))
	m.IsNegative = isNegative
	return m
}

// ReadPackedDateTime reads the eight-byte form of a DATE or DATETIME inside JSON.
func ReadPackedDateTime(src []byte) DateTime {
	n := ReadLittleEndian(src)
	return unpackDateTime(n>>24, n&(1<<24-1))
}

// ReadOldTime reads a TIME from before MySQL 5.6. Only MariaDB gave those a fraction.
func ReadOldTime(src []byte, fraction int) DateTime {
	if fraction == 0 {
		isNegative, n := SplitSign(ReadSignedLittleEndian(src))
		return DateTime{IsNegative: isNegative, Hour: uint16(n / 1e4), Minute: uint8(n / 100 % 100), Second: uint8(n % 100)}
	}
	const zero = 839 * 3600
	isNegative, n := SplitSign(int64(ReadBigEndian(src)) - int64(zero*pow10[fraction]))
	seconds, micro := splitFraction(n, fraction)
	return DateTime{IsNegative: isNegative, Hour: uint16(seconds / 3600), Minute: uint8(seconds / 60 % 60), Second: uint8(seconds % 60), Micro: micro}
}

// ReadOldDateTime reads a DATETIME from before MySQL 5.6.
func ReadOldDateTime(src []byte, fraction int) DateTime {
	if fraction == 0 {
		n := ReadLittleEndian(src)
		return DateTime{
			Year: uint16(n / 1e10), Month: uint8(n / 1e8 % 100), Day: uint8(n / 1e6 % 100),
			Hour: uint16(n / 1e4 % 100), Minute: uint8(n / 100 % 100), Second: uint8(n % 100),
		}
	}
	seconds, micro := splitFraction(ReadBigEndian(src), fraction)
	days := seconds / 86400
	return DateTime{
		Year: uint16(days / 32 / 13), Month: uint8(days / 32 % 13), Day: uint8(days % 32),
		Hour: uint16(seconds / 3600 % 24), Minute: uint8(seconds / 60 % 60), Second: uint8(seconds % 60), Micro: micro,
	}
}

// ReadOldTimestamp reads a TIMESTAMP from before MySQL 5.6.
func ReadOldTimestamp(src []byte, fraction int) (seconds int64, micro uint32) {
	if fraction == 0 {
		return int64(ReadLittleEndian(src)), 0
	}
	_, micro = splitFraction(ReadBigEndian(src[4:]), fraction)
	return int64(ReadBigEndian(src[:4])), micro
}

func splitFraction(n uint64, fraction int) (seconds uint64, micro uint32) {
	return n / pow10[fraction], uint32(n % pow10[fraction] * pow10[MaxFraction-fraction])
}

// SplitSign splits n into its sign and its absolute value.
func SplitSign(n int64) (isNegative bool, abs uint64) {
	if n < 0 {
		return true, uint64(-n)
	}
	return false, uint64(n)
}

func unpackTime(bits, micro uint64) DateTime {
	return DateTime{Hour: uint16(bits >> 12 & 1023), Minute: uint8(bits >> 6 & 63), Second: uint8(bits & 63), Micro: uint32(micro)}
}

func unpackDateTime(bits, micro uint64) DateTime {
	m := unpackTime(bits&(1<<17-1), micro)
	months := bits >> 22
	m.Year = uint16(months / 13)
	m.Month = uint8(months % 13)
	m.Day = uint8(bits >> 17 & 31)
	return m
}
