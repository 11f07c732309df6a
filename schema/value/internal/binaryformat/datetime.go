package binaryformat

import "time"

// MaxFraction is the most digits that a second's fraction has.
const MaxFraction = 6

// DateTime is a DATE, TIME or DATETIME. Unlike time.Time it can hold zero dates,
// the 31st of February and a negative time of 838 hours.
type DateTime struct {
	Micro                      uint32
	Year, Hour                 uint16
	Month, Day, Minute, Second uint8
	IsNegative                 bool
}

// ConvertFromUnix returns the UTC date and time of an epoch.
func ConvertFromUnix(seconds int64, micro uint32) DateTime {
	t := time.Unix(seconds, 0).UTC()
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	return DateTime{
		Year: uint16(year), Month: uint8(month), Day: uint8(day),
		Hour: uint16(hour), Minute: uint8(minute), Second: uint8(second), Micro: micro,
	}
}

// ConvertToUnix returns the epoch of m read as UTC; ok is false if the calendar has no such day.
func (m DateTime) ConvertToUnix() (seconds int64, ok bool) {
	t := time.Date(int(m.Year), time.Month(m.Month), int(m.Day), int(m.Hour), int(m.Minute), int(m.Second), 0, time.UTC)
	return t.Unix(), m.Month >= 1 && m.Month <= 12 && t.Day() == int(m.Day)
}

// AppendDate appends 2031-04-05.
func (m DateTime) AppendDate(dst []byte) []byte {
	return append(appendDigits(dst, uint64(m.Year), 4),
		'-', '0'+m.Month/10, '0'+m.Month%10, '-', '0'+m.Day/10, '0'+m.Day%10)
}

// AppendTime appends -101:02:03.04, with the given digits of fraction.
func (m DateTime) AppendTime(dst []byte, fraction int) []byte {
	if m.IsNegative {
		dst = append(dst, '-')
	}
	if m.Hour >= 100 {
		dst = append(dst, '0'+byte(m.Hour/100))
	}
	hour := byte(m.Hour % 100)
	dst = append(dst, '0'+hour/10, '0'+hour%10,
		':', '0'+m.Minute/10, '0'+m.Minute%10, ':', '0'+m.Second/10, '0'+m.Second%10)
	if fraction == 0 {
		return dst
	}
	dst = appendDigits(append(dst, '.'), uint64(m.Micro), MaxFraction)
	return dst[:len(dst)-MaxFraction+fraction]
}

// AppendDateTime appends the date, a space and the time.
func (m DateTime) AppendDateTime(dst []byte, fraction int) []byte {
	return m.AppendTime(append(m.AppendDate(dst), ' '), fraction)
}

// ParseDateTime reads a date, with or without a time of day.
func ParseDateTime(text []byte) (m DateTime, ok bool) {
	const dateLength = len("2031-04-05")
	if len(text) < dateLength || text[4] != '-' || text[7] != '-' {
		return m, false
	}
	if len(text) > dateLength {
		m, ok = ParseTime(text[dateLength+1:])
		if !ok || text[dateLength] != ' ' || m.IsNegative || m.Hour > 23 {
			return m, false
		}
	}
	year := parseDigits(text[:4])
	month := parseDigits(text[5:7])
	day := parseDigits(text[8:10])
	m.Year = uint16(year)
	m.Month = uint8(month)
	m.Day = uint8(day)
	return m, year <= 9999 && month <= 12 && day <= 31
}

// ParseTime reads what AppendTime writes.
func ParseTime(text []byte) (m DateTime, ok bool) {
	m.IsNegative = len(text) > 0 && text[0] == '-'
	if m.IsNegative {
		text = text[1:]
	}
	colon := 2
	if len(text) > colon && text[colon] != ':' {
		colon++
	}
	if len(text) < colon+6 || text[colon] != ':' || text[colon+3] != ':' {
		return m, false
	}
	hour := parseDigits(text[:colon])
	minute := parseDigits(text[colon+1 : colon+3])
	second := parseDigits(text[colon+4 : colon+6])
	var micro uint64
	if rest := text[colon+6:]; len(rest) > 0 {
		if rest[0] != '.' || len(rest) > 1+MaxFraction {
			return m, false
		}
		micro = parseDigits(rest[1:]) * pow10[1+MaxFraction-len(rest)]
	}
	m.Hour = uint16(hour)
	m.Minute = uint8(minute)
	m.Second = uint8(second)
	m.Micro = uint32(micro)
	return m, hour <= 838 && minute <= 59 && second <= 59 && micro < 1e6
}

// parseDigits returns 1e9, which fails every range check, if text is not a number.
func parseDigits(text []byte) (n uint64) {
	for _, c := range text {
		if c < '0' || c > '9' {
			return 1e9
		}
		n = n*10 + uint64(c-'0')
	}
	return n
}
