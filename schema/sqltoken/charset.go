package sqltoken

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Charset is a client character set other than UTF-8. A nil *Charset is UTF-8.
//
// Invariant: text is split into tokens in its own character set, and only the tokens are converted.
// Counter-example: in sjis, 0x95 0x5C is one character, 0x95 before a quote is a byte of a binary
// literal, and 0x81 0x5F converts to a backslash. Each moves the end of a string if the text is
// read byte by byte, or is converted first.
// Test: TestTokensInClientCharsets.
type Charset struct {
	multibyteForms []multibyteForm
	decode         func(character string) rune
}

// multibyteForm has one element for each byte of a character: the inclusive ranges of the byte's
// values, as pairs of bytes.
type multibyteForm []string

var (
	shiftJISForms = []multibyteForm{{"\x81\x9f\xe0\xfc", "\x40\x7e\x80\xfc"}}
	eucJPForms    = []multibyteForm{{"\xa1\xfe", "\xa1\xfe"}, {"\x8e\x8e", "\xa1\xdf"}, {"\x8f\x8f", "\xa1\xfe", "\xa1\xfe"}}
	gbkForm       = multibyteForm{"\x81\xfe", "\x40\x7e\x80\xfe"}
)

// multibyteFormsByCharset has the byte sequences that the server's lexer reads as one character.
var multibyteFormsByCharset = map[string][]multibyteForm{
	"sjis":    shiftJISForms,
	"cp932":   shiftJISForms,
	"ujis":    eucJPForms,
	"eucjpms": eucJPForms,
	"gbk":     {gbkForm},
	"gb18030": {gbkForm, {"\x81\xfe", "09", "\x81\xfe", "09"}},
	"gb2312":  {{"\xa1\xf7", "\xa1\xfe"}},
	"big5":    {{"\xa1\xf9", "\x40\x7e\xa1\xfe"}},
	"euckr":   {{"\x81\xfe", "AZaz\x81\xfe"}},
}

// NewCharset returns the server's character set of that name. decode converts one non-ASCII
// character, or one byte that starts no character.
func NewCharset(name string, decode func(character string) rune) *Charset {
	return &Charset{multibyteForms: multibyteFormsByCharset[name], decode: decode}
}

// getCharacterLength returns the byte length of the first character of text. In UTF-8 it returns 1,
// because no byte of a multibyte character is ASCII there.
func (c *Charset) getCharacterLength(text string) int {
	if c == nil || text[0] < utf8.RuneSelf {
		return 1
	}
	for _, form := range c.multibyteForms {
		if form.matchesPrefix(text) {
			return len(form)
		}
	}
	return 1
}

func (f multibyteForm) matchesPrefix(text string) bool {
	if len(text) < len(f) {
		return false
	}
	for i, ranges := range f {
		if !isInRanges(text[i], ranges) {
			return false
		}
	}
	return true
}

func isInRanges(value byte, ranges string) bool {
	for i := 0; i < len(ranges); i += 2 {
		if ranges[i] <= value && value <= ranges[i+1] {
			return true
		}
	}
	return false
}

// startsWithSpace reports whether the first character of text separates tokens. The no-break space
// of a single-byte character set does.
func (c *Charset) startsWithSpace(text string) bool {
	if text[0] < utf8.RuneSelf {
		return text[0] <= ' '
	}
	return c != nil && c.multibyteForms == nil && unicode.IsSpace(c.decode(text[:1]))
}

// ConvertToUTF8 returns text, which is in the character set c, as UTF-8.
func (c *Charset) ConvertToUTF8(text string) string {
	if c == nil || IsASCII(text) {
		return text
	}
	var converted strings.Builder
	for text != "" {
		length := c.getCharacterLength(text)
		if text[0] < utf8.RuneSelf {
			converted.WriteByte(text[0])
		} else {
			converted.WriteRune(c.decode(text[:length]))
		}
		text = text[length:]
	}
	return converted.String()
}

// IsASCII reports whether every byte of text is below 0x80.
func IsASCII(text string) bool {
	return countLeading(text, func(c byte) bool { return c < utf8.RuneSelf }) == len(text)
}
