package binaryformat

// MaxPrecision is the most digits that a DECIMAL inside JSON can have. A column has up to 65.
const MaxPrecision = 81

// A DECIMAL is stored in groups of nine digits, with a shorter group at each end.
const groupDigits = 9

var groupBytes = [groupDigits + 1]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}

// GetDecimalSize returns the size in bytes of a DECIMAL(precision, scale), or 0 if there is no such type.
func GetDecimalSize(precision, scale int) int {
	if scale < 0 || scale > precision || precision > MaxPrecision {
		return 0
	}
	whole := precision - scale
	return (whole/groupDigits+scale/groupDigits)*4 + groupBytes[whole%groupDigits] + groupBytes[scale%groupDigits]
}

// AppendDecimal appends the text of a stored DECIMAL(precision, scale).
func AppendDecimal(dst, src []byte, precision, scale int) (text []byte, ok bool) {
	if len(src) == 0 || len(src) != GetDecimalSize(precision, scale) {
		return dst, false
	}
	isNegative := src[0]&0x80 == 0
	whole := precision - scale
	var buffer [MaxPrecision]byte
	digits := buffer[:0]
	for len(digits) < precision {
		width := min(groupDigits, precision-len(digits))
		if len(digits) == 0 && whole%groupDigits != 0 {
			width = whole % groupDigits
		}
		size := groupBytes[width]
		group := ReadBigEndian(src[:size])
		if len(digits) == 0 {
			group ^= 1 << (8*size - 1)
		}
		if isNegative {
			group ^= 1<<(8*size) - 1
		}
		if group >= pow10[width] {
			return dst, false
		}
		digits = appendDigits(digits, group, width)
		src = src[size:]
	}
	return Decimal{isNegative, TrimZeros(digits[:whole]), digits[whole:]}.Append(dst, 1, scale), true
}

// Decimal is an exact number as ASCII digits. Whole has no leading zeros.
type Decimal struct {
	IsNegative      bool
	Whole, Fraction []byte
}

// ParseDecimal splits text such as -0012.50. The result points into text.
func ParseDecimal(text []byte) (d Decimal, ok bool) {
	d.IsNegative = len(text) > 0 && text[0] == '-'
	if d.IsNegative {
		text = text[1:]
	}
	point := len(text)
	for i, c := range text {
		if c == '.' && point == len(text) {
			point = i
			d.Fraction = text[i+1:]
		} else if c < '0' || c > '9' {
			return d, false
		}
	}
	d.Whole = TrimZeros(text[:point])
	return d, point > 0
}

// IsZero reports whether every digit is 0.
func (d Decimal) IsZero() bool {
	return len(d.Whole) == 0 && len(TrimZeros(d.Fraction)) == 0
}

// Append prints d with at least the given digits on each side of the point. Zero has no sign.
func (d Decimal) Append(dst []byte, whole, scale int) []byte {
	if d.IsNegative && !d.IsZero() {
		dst = append(dst, '-')
	}
	for range whole - len(d.Whole) {
		dst = append(dst, '0')
	}
	dst = append(dst, d.Whole...)
	if scale > 0 {
		dst = append(append(dst, '.'), d.Fraction...)
	}
	for range scale - len(d.Fraction) {
		dst = append(dst, '0')
	}
	return dst
}

// TrimZeros drops leading '0' digits.
func TrimZeros(digits []byte) []byte {
	for len(digits) > 0 && digits[0] == '0' {
		digits = digits[1:]
	}
	return digits
}
