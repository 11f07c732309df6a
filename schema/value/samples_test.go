package value_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

// sample is a column to create, the SQL of its values, and how the source shows what a field should hold.
type sample struct {
	definition string
	values     []string
	kind       kind
	oracle     string // SQL around %s, the column
	isKey      bool   // index it, and look its values up
	// acceptedTypes lists the declared types that must be accepted besides "" and any. The others must be rejected.
	acceptedTypes string
}

const (
	stringTypes  = "scalar string varbinary"
	integerTypes = "scalar unsigned integer number boolean decimal string"
	asUTF8       = "CONVERT(%s USING utf8mb4)"
)

type random struct{ *rand.Rand }

// addGenerated adds generated values to the chosen ones.
func (random) addGenerated(generate func() string, chosen ...string) []string {
	for range 8 {
		chosen = append(chosen, generate())
	}
	return chosen
}

func (r random) generateDigits(count int) (text string) {
	for range count {
		text += strconv.Itoa(r.IntN(10))
	}
	return text
}

func (r random) generateHex(maxBytes int) (text string) {
	for range r.IntN(maxBytes + 1) {
		text += fmt.Sprintf("%02x", r.IntN(256)*r.IntN(2))
	}
	return "x'" + text + "'"
}

func (r random) generateDouble() string {
	return strconv.FormatFloat((r.Float64()-0.5)*math.Pow10(r.IntN(44)-22), 'e', r.IntN(17), 64)
}

func (r random) generateNumbers() (samples []sample) {
	for i, name := range []string{"TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT"} {
		bits := []int{8, 16, 24, 32, 64}[i]
		acceptKind := integerTypes
		if bits < 64 {
			acceptKind += " double"
		}
		signed := r.addGenerated(func() string { return fmt.Sprint(int64(r.Uint64()) >> (64 - bits)) },
			"0", "1", "-2", fmt.Sprint(int64(math.MinInt64)>>(64-bits)), fmt.Sprint(int64(math.MaxInt64)>>(64-bits)))
		unsigned := r.addGenerated(func() string { return fmt.Sprint(r.Uint64() >> (64 - bits)) }, "0", "1", "200", "9000001", "18446744073709551615")
		samples = append(samples, sample{name, signed, integerKind, "%s", true, acceptKind},
			sample{name + " UNSIGNED", unsigned, integerKind, "%s", true, acceptKind},
			sample{name + " ZEROFILL", unsigned, integerKind, "%s+0", true, acceptKind},
			sample{fmt.Sprintf("BIT(%d)", bits-i%2*3), append(unsigned, "1099511627779"), integerKind, "%s+0", true, acceptKind})
	}
	samples = append(samples, sample{"YEAR", []string{"0", "1901", "2000", "2155"}, integerKind, "%s+0", true, integerTypes + " double"},
		sample{"BIT(1)", []string{"0", "1"}, integerKind, "%s+0", true, integerTypes + " double"})
	floats := r.addGenerated(r.generateDouble, "0", "-0e0", "-1e-50", "16777216", "1.1", "3.4028234e38", "1e-45", "5e-324", "1.7976931348623157e308")
	samples = append(samples, sample{"FLOAT(9,2)", []string{"1.1", "-0.001", "-1234567.89"}, floatKind, "%s*1e0", true, "scalar number double"})
	for _, name := range []string{"FLOAT", "FLOAT ZEROFILL", "DOUBLE", "DOUBLE(12,3)"} {
		samples = append(samples, sample{name, floats, floatKind, "%s*1e0", true, "scalar number double"})
	}
	for _, size := range [][2]int{{24, 3}, {65, 30}, {65, 0}, {1, 0}, {9, 9}, {18, 9}, {20, 0}, {30, 30}, {8 + r.IntN(40), 1 + r.IntN(8)}} {
		values := r.addGenerated(func() string {
			return "-0"[r.IntN(2):] + r.generateDigits(r.IntN(size[0]-size[1]+1)) + "." + r.generateDigits(r.IntN(size[1]+1)) + "0"
		}, "0", "-0.0000000001", "1", "98765432109876543210.5", "-1e70", "18446744073709551615")
		acceptKind := stringTypes + " decimal number"
		if size[1] == 0 {
			acceptKind += " integer unsigned"
		}
		samples = append(samples, sample{fmt.Sprintf("DECIMAL(%d,%d)", size[0], size[1]), values, decimalKind, "%s", true, acceptKind})
	}
	return append(samples, sample{"DECIMAL(6,2) ZEROFILL", []string{"0", "1.5"}, decimalKind, "%s", true, stringTypes + " decimal number"})
}

func (r random) generateTimes() []sample {
	clock := func(hours int) string {
		return fmt.Sprintf("%02d:%02d:%02d.%s'", r.IntN(hours), r.IntN(60), r.IntN(60), r.generateDigits(6))
	}
	day := func(first, years int) string {
		return fmt.Sprintf("'%04d-%02d-%02d ", first+r.IntN(years), 1+r.IntN(12), 1+r.IntN(28)) + clock(24)
	}
	dates := r.addGenerated(func() string { return day(1, 9999) }, "0", "'2031-00-00 04:05:06'", "'2031-02-31'", "'9999-12-31 23:59:59'", "'1969-12-31 23:59:59.5'")
	times := r.addGenerated(func() string { return "'-"[:1+r.IntN(2)] + clock(838) }, "0", "'-00:00:00.07'", "'-101:02:03.000400'", "'838:59:59'", "'-838:59:59'")
	stamps := r.addGenerated(func() string { return day(1971, 66) }, "0", "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07'",
		"'2031-03-30 00:59:59'", "'2031-03-30 01:00:00'", "'2031-10-26 00:59:59'", "'2031-10-26 01:00:00'")
	samples := []sample{{"DATE", dates, dateKind, "%s", true, stringTypes + " datetime"}}
	for fraction := range 7 {
		epoch := ""
		if fraction == 0 {
			epoch = " unsigned integer number"
		}
		samples = append(samples, sample{fmt.Sprintf("TIME(%d)", fraction), times, textKind, "%s", true, stringTypes},
			sample{fmt.Sprintf("DATETIME(%d)", fraction), dates, dateKind, "%s", true, stringTypes + " datetime"},
			sample{fmt.Sprintf("TIMESTAMP(%d)", fraction), stamps, timestampKind, "%s", true, stringTypes + " datetime" + epoch})
	}
	return samples
}

var uuids = []string{
	"'123e4567-e89b-12d3-a456-426614174000'", "'00000000-0000-0000-0000-000000000000'", "'FEDCBA98-7654-4210-8EDC-BA9876543200'",
	"'018f4567-e89b-72d3-a456-426614170000'", "'00000000-0001-1000-8000-000000000001'", "'ffffffff-ffff-ffff-ffff-ffffffffffff'",
}

func (r random) generateStrings() []sample {
	data := r.addGenerated(func() string { return r.generateHex(16) }, "''", "x'00'", "'a '", "x'ff00'", "x'000102030405060708090a0b0c0d0e00'")
	texts := []string{"''", "'a'", "'B  '", "'é😀'", `'o''k\\'`, `'a\0'`, `'a\t'`, "REPEAT('я', 300)"}
	many := make([]string, 300)
	for i := range many {
		many[i] = fmt.Sprintf("'s%d'", len(many)-i)
	}
	masks := r.addGenerated(func() string { return fmt.Sprint(r.Uint64()) }, "0", "1", "9223372036854775809", "9223372036854775808", "18446744073709551615")
	samples := []sample{
		{"BINARY(16)", data, binaryKind, "%s", true, stringTypes + " uuid"},
		{"BINARY(255)", data, binaryKind, "%s", true, stringTypes},
		{"VARBINARY(300)", data, binaryKind, "%s", true, stringTypes + " uuid"},
		{"CHAR(0)", texts[:1], textKind, asUTF8, false, stringTypes},
		{"CHAR(255)", texts, textKind, asUTF8, true, stringTypes + " uuid"},
		{"CHAR(36) CHARACTER SET ascii", append(uuids, "'no'"), textKind, asUTF8, true, stringTypes + " uuid"},
		{"CHAR(36) COLLATE utf16_bin", uuids, textKind, asUTF8, true, stringTypes + " uuid"},
		{`ENUM('x,y','o''k','p\\q','','a\nb)','unsigned compressed')`, strings.Fields("1 2 3 4 5 6 'bad'"), textKind, asUTF8, true, stringTypes},
		{"ENUM('é','?','€') CHARACTER SET latin1", strings.Fields("1 2 3 0"), textKind, asUTF8, true, stringTypes},
		{"ENUM('😀','what?','a') CHARACTER SET utf16", strings.Fields("1 2 3"), textKind, asUTF8, true, stringTypes},
		{"SET('😀','what?','a')", strings.Fields("0 7 2 5"), textKind, asUTF8, true, stringTypes},
		{"SET('','a','b')", strings.Fields("0 1 2 3 7"), textKind, asUTF8, true, stringTypes},
		{"ENUM(" + strings.Join(many, ",") + ")", strings.Fields("1 255 256 300"), textKind, asUTF8, true, stringTypes},
		{"SET(" + strings.Join(many[:64], ",") + ")", masks, textKind, asUTF8, false, stringTypes},
		{"SET(" + strings.Join(many[:53], ",") + ")", masks, textKind, asUTF8, true, stringTypes},
		{"POINT", []string{"ST_GeomFromText('POINT(1 2)', 4326)"}, binaryKind, "%s", false, stringTypes},
		{"GEOMETRYCOLLECTION", []string{"ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 2))')"}, binaryKind, "%s", false, stringTypes},
	}
	for _, size := range []string{"TINY", "", "MEDIUM", "LONG"} {
		samples = append(samples, sample{size + "BLOB", append(data, "REPEAT('x', 70000)"), binaryKind, "%s", false, stringTypes},
			sample{size + "TEXT", texts, textKind, asUTF8, false, stringTypes + " uuid"})
	}
	return samples
}

func (r random) generateMariaDBTypes() []sample {
	addresses := r.addGenerated(func() string {
		groups := make([]string, 8)
		for i := range groups {
			groups[i] = fmt.Sprintf("%x", r.IntN(65536)*r.IntN(2))
		}
		return "'" + strings.Join(groups, ":") + "'"
	}, "'::'", "'::1'", "'::1:0'", "'::1.2.3.4'", "'::ffff:1.2.3.0'", "'1:0:2:3:4:5:6:7'", "'1::'", "'1:0:0:2:0:0:3:0'", "'1:2:3:4:5:6:7:0'")
	return []sample{
		{"UUID", uuids, textKind, asUTF8, true, stringTypes + " uuid"},
		{"INET4", []string{"'0.0.0.0'", "'10.0.0.0'", "'9.8.7.32'", "'255.255.255.255'"}, textKind, asUTF8, true, stringTypes},
		{"INET6", addresses, textKind, asUTF8, true, stringTypes},
	}
}

// generateCharsets returns text in each of the source's character sets. What a set lacks becomes ? on the way in.
func (r random) generateCharsets(t *testing.T, s *source) (samples []sample) {
	values := []string{"''", "'a  '", "' B'", `'[\\]~'`, "'é€ÿ '", "'Яяαש†'", "'中文ｱ한 '", "'😀a'", "'†Ġ'"}
	for _, row := range s.mustQuery(t, "SELECT CHARACTER_SET_NAME FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME <> 'binary'") {
		for _, name := range []string{"CHAR(9)", "VARCHAR(30)"} {
			samples = append(samples, sample{name + " CHARACTER SET " + string(row[0]), values, textKind, asUTF8, true, stringTypes})
		}
	}
	r.Shuffle(len(samples), func(i, j int) { samples[i], samples[j] = samples[j], samples[i] })
	return samples
}
