package charset

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"strconv"
	"unicode/utf8"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
	"github.com/replicatord/replicatord/schema/value/internal/sqltext"
)

// table is a character set whose every code the source has converted.
// A code is a character's bytes read as one big-endian number.
type table struct {
	maxLen            int
	isASCIICompatible bool            // codes below 128 are ASCII, in both directions
	width             [256]uint8      // of a character, by its first byte; see gb18030 for the exception
	shortCodeRunes    []rune          // by code, for those of one and two bytes
	longCodeRunes     map[uint32]rune // by code, for the others
	codes             map[rune]uint32 // where several codes mean one character, the one that the source writes
}

// Load builds the table of a character set that FindUnicode does not return. name must be a plain identifier.
func Load(q sqltext.Querier, name string) (Charset, error) {
	t, err := loadTable(q, name)
	if err != nil {
		return nil, fmt.Errorf("load character set %s: %w", name, err)
	}
	return t, nil
}

func loadTable(q sqltext.Querier, name string) (*table, error) {
	row, err := q.QueryRow("SELECT MAXLEN FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME = '"+name+"'", 1)
	if err != nil {
		return nil, err
	}
	t := &table{shortCodeRunes: make([]rune, 1<<8), longCodeRunes: map[uint32]rune{}, codes: map[rune]uint32{}}
	t.maxLen, err = strconv.Atoi(string(row[0]))
	if err != nil {
		return nil, err
	}
	candidates := []string{sqltext.BuildSumTable(sqltext.NewSeries(0, 16, 16), sqltext.NewSeries(0, 1, 16))}
	if t.maxLen > 1 {
		t.shortCodeRunes = make([]rune, 1<<16)
		candidates = append(candidates, sqltext.BuildSumTable(sqltext.NewSeries(0x8100, 1<<8, 126), sqltext.NewSeries(0x40, 1, 191)))
	}
	switch t.maxLen {
	case 3: // the EUC-JP family
		candidates = append(candidates, sqltext.BuildSumTable(sqltext.NewSeries(0x8FA100, 1<<8, 94), sqltext.NewSeries(0xA1, 1, 94)))
	case gb18030:
		candidates = append(candidates, sqltext.BuildSumTable(sqltext.NewSeries(0x81000000, 1<<24, 4),
			sqltext.NewSeries(0x300000, 1<<16, 10), sqltext.NewSeries(0x8100, 1<<8, 126), sqltext.NewSeries(0x30, 1, 10)))
	}
	for code := range t.shortCodeRunes {
		t.shortCodeRunes[code] = '?'
	}
	for _, codes := range candidates {
		if err := t.loadCodes(q, name, codes); err != nil {
			return nil, err
		}
	}
	t.isASCIICompatible = true
	for r := range rune(utf8.RuneSelf) {
		t.isASCIICompatible = t.isASCIICompatible && t.shortCodeRunes[r] == r && t.codes[r] == uint32(r)
	}
	return t, nil
}

// loadCodes adds those of the candidates that the source reads as exactly one character.
func (t *table) loadCodes(q sqltext.Querier, name, candidates string) error {
	rows, err := q.QueryRows(fmt.Sprintf(
		"SELECT CHAR(n), CONVERT(%[1]s USING utf8mb4), HEX(CONVERT(CONVERT(%[1]s USING utf8mb4) USING %[2]s)) = HEX(CHAR(n)) "+
			"FROM %[3]s WHERE CHAR_LENGTH(%[1]s) = 1 AND HEX(%[1]s) = HEX(CHAR(n)) ORDER BY n LIMIT 65536",
		"CONVERT(CHAR(n) USING "+name+")", name, candidates), 3)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if len(row[0]) == 0 || len(row[0]) > t.maxLen {
			return fmt.Errorf("the source sent a code of %d bytes", len(row[0]))
		}
		code := uint32(binaryformat.ReadBigEndian(row[0]))
		r, size := utf8.DecodeRune(row[1])
		if size == 0 {
			r = '?'
		}
		if len(row[0]) < gb18030 {
			t.width[row[0][0]] = uint8(len(row[0]))
		}
		if int(code) < len(t.shortCodeRunes) {
			t.shortCodeRunes[code] = r
		} else {
			t.longCodeRunes[code] = r
		}
		if _, exists := t.codes[r]; !exists || string(row[2]) == "1" {
			t.codes[r] = code
		}
	}
	return nil
}

func (t *table) GetMaxCharacterSize() int { return t.maxLen }

func (t *table) IsVerbatim(src []byte) bool {
	var seen uint64
	for ; len(src) >= 8; src = src[8:] {
		seen |= binary.LittleEndian.Uint64(src)
	}
	for _, c := range src {
		seen |= uint64(c)
	}
	return t.isASCIICompatible && seen&0x8080808080808080 == 0
}

func (t *table) Decode(dst, src []byte, requireReversible bool) ([]byte, bool) {
	for len(src) > 0 {
		if src[0] < utf8.RuneSelf && t.isASCIICompatible {
			dst = append(dst, src[0])
			src = src[1:]
			continue
		}
		width := int(t.width[src[0]])
		if t.maxLen == gb18030 && width == 2 && len(src) > 1 && src[1] <= '9' {
			width = 4
		}
		if width == 0 || width > len(src) {
			width = 1
		}
		code := uint32(binaryformat.ReadBigEndian(src[:width]))
		r := t.decodeCode(code)
		if requireReversible {
			if reencoded, _ := t.encodeRune(r); reencoded != code {
				return dst, false
			}
		}
		dst = utf8.AppendRune(dst, r)
		src = src[width:]
	}
	return dst, true
}

func (t *table) Encode(text []byte) ([]byte, bool) {
	return encodeRunes(text, func(dst []byte, r rune) ([]byte, bool) {
		code, ok := t.encodeRune(r)
		unused := bits.LeadingZeros32(code|1) / 8
		return append(dst, binary.BigEndian.AppendUint32(nil, code)[unused:]...), ok
	})
}

// gb18030 is the maximum character size of that set, the only table with characters of four bytes. A digit in
// the second byte marks them. From firstSupplementaryCode on they count through the rest of Unicode.
const (
	gb18030                = 4
	firstSupplementaryCode = 0x90308130
	lastSupplementaryCode  = 0xE3329A35
)

func (t *table) decodeCode(code uint32) rune {
	if int(code) < len(t.shortCodeRunes) {
		return t.shortCodeRunes[code]
	}
	if code >= firstSupplementaryCode && code <= lastSupplementaryCode {
		n := code - firstSupplementaryCode
		return maxBMP + 1 + rune(n>>24*12600+n>>16&0xFF*1260+n>>8&0xFF*10+n&0xFF)
	}
	if r, ok := t.longCodeRunes[code]; ok {
		return r
	}
	return '?'
}

func (t *table) encodeRune(r rune) (code uint32, ok bool) {
	if r > maxBMP && t.maxLen == gb18030 {
		n := uint32(r - maxBMP - 1)
		return firstSupplementaryCode + (n/12600)<<24 + (n/1260%10)<<16 + (n/10%126)<<8 + n%10, true
	}
	code, ok = t.codes[r]
	return code, ok
}
