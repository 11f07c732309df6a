// Package charset converts between MySQL's character sets and UTF-8, as the source would.
package charset

import (
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

// Charset is one of the source's character sets. It is immutable.
type Charset interface {
	// GetMaxCharacterSize returns the maximum size of one character, in bytes.
	GetMaxCharacterSize() int
	// IsVerbatim reports whether src is its own UTF-8 form, and the only text with that form.
	IsVerbatim(src []byte) bool
	// Decode appends src as UTF-8, with ? for a code that has no character.
	// With requireReversible, ok is false unless Encode would give src back.
	Decode(dst, src []byte, requireReversible bool) (text []byte, ok bool)
	// Encode converts UTF-8; ok is false if the set lacks one of the characters.
	Encode(text []byte) (encoded []byte, ok bool)
}

// FindUnicode returns the character set of that name if it needs no table, else nil.
func FindUnicode(name string) Charset {
	switch name {
	case "utf8mb4":
		return utf8Set{maxLen: 4}
	case "utf8", "utf8mb3":
		return utf8Set{maxLen: 3}
	case "ucs2":
		return wideSet{unitSize: 2, order: binary.BigEndian}
	case "utf16":
		return wideSet{unitSize: 2, order: binary.BigEndian, hasSurrogatePairs: true}
	case "utf16le":
		return wideSet{unitSize: 2, order: binary.LittleEndian, hasSurrogatePairs: true}
	case "utf32":
		return wideSet{unitSize: 4, order: binary.BigEndian}
	}
	return nil
}

// HasSupplementaryCharacters reports whether the named set has characters that take four bytes in UTF-8.
func HasSupplementaryCharacters(name string) bool {
	set := FindUnicode(name)
	return name == "gb18030" || set != nil && set.GetMaxCharacterSize() == 4
}

type utf8Set struct{ maxLen int }

func (s utf8Set) GetMaxCharacterSize() int { return s.maxLen }
func (utf8Set) IsVerbatim([]byte) bool     { return true }

func (utf8Set) Decode(dst, src []byte, _ bool) ([]byte, bool) { return append(dst, src...), true }

func (s utf8Set) Encode(text []byte) ([]byte, bool) {
	return encodeRunes(text, func(dst []byte, r rune) ([]byte, bool) {
		return appendRune(dst, r), r <= maxBMP || s.maxLen == 4
	})
}

const maxBMP = 0xFFFF

// wideSet is UCS-2, UTF-16 or UTF-32.
type wideSet struct {
	unitSize          int
	hasSurrogatePairs bool
	order             interface {
		binary.ByteOrder
		binary.AppendByteOrder
	}
}

func (s wideSet) GetMaxCharacterSize() int {
	if s.hasSurrogatePairs {
		return 4
	}
	return s.unitSize
}

func (wideSet) IsVerbatim([]byte) bool { return false }

func (s wideSet) Decode(dst, src []byte, _ bool) ([]byte, bool) {
	for ; len(src) >= s.unitSize; src = src[s.unitSize:] {
		r := rune(s.order.Uint16(src))
		switch {
		case s.unitSize == 4:
			r = rune(s.order.Uint32(src))
		case s.hasSurrogatePairs && utf16.IsSurrogate(r) && len(src) >= 4:
			src = src[2:]
			r = utf16.DecodeRune(r, rune(s.order.Uint16(src)))
		}
		dst = appendRune(dst, r)
	}
	return dst, len(src) == 0
}

func (s wideSet) Encode(text []byte) ([]byte, bool) {
	return encodeRunes(text, func(dst []byte, r rune) ([]byte, bool) {
		switch {
		case s.unitSize == 4:
			return s.order.AppendUint32(dst, uint32(r)), true
		case r > maxBMP:
			high, low := utf16.EncodeRune(r)
			return s.order.AppendUint16(s.order.AppendUint16(dst, uint16(high)), uint16(low)), s.hasSurrogatePairs
		}
		return s.order.AppendUint16(dst, uint16(r)), !s.hasSurrogatePairs || !utf16.IsSurrogate(r)
	})
}

// appendRune writes a lone surrogate as three bytes, as the servers do.
func appendRune(dst []byte, r rune) []byte {
	if utf16.IsSurrogate(r) {
		return append(dst, 0xED, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F)
	}
	return utf8.AppendRune(dst, r)
}

// encodeRunes calls encode for each character of text, including surrogates as appendRune writes them.
func encodeRunes(text []byte, encode func(dst []byte, r rune) ([]byte, bool)) (encoded []byte, ok bool) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 {
			if len(text) < 3 || text[0] != 0xED || text[1]&0xE0 != 0xA0 || text[2]&0xC0 != 0x80 {
				return nil, false
			}
			r = 0xD000 | rune(text[1]&0x3F)<<6 | rune(text[2]&0x3F)
			size = 3
		}
		encoded, ok = encode(encoded, r)
		if !ok {
			return nil, false
		}
		text = text[size:]
	}
	return encoded, true
}
