package value

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/replicatord/replicatord/schema/value/internal/charset"
	"github.com/replicatord/replicatord/schema/value/internal/sqltext"
)

// textColumn is a CHAR, VARCHAR or TEXT. Its cells and its images are both in its own character set.
type textColumn struct {
	column   Column
	charset  charset.Charset
	isKey    bool
	isPadded bool // a CHAR, whose trailing spaces are no part of the value
	write    Encoder
}

func newTextConversion(column Column, options Options, serverMetadata *ServerMetadata) (conversion, error) {
	write := newStringWriter(options.Type)
	length, _ := column.ParseSize()
	switch {
	case options.Type == typeUUID && (strings.HasSuffix(column.Type, "text") || length >= uuidTextLength):
		write = writeUUIDText
		if options.IsKey && !ignoresHexCase(column.Collation) {
			write = writeLowerCaseUUID
		}
	case options.Type == typeMap || options.Type == typeArray:
		return conversion{}, errors.New("text is not a map or an array; if it holds JSON, add path: $")
	case write == nil:
		return conversion{}, newLossyTypeError(options.Type, typeString, typeVarbinary)
	}
	return newTextConversionTo(write, column, options.IsKey, serverMetadata)
}

// newTextConversionTo passes the column's text to write, in UTF-8.
func newTextConversionTo(write Encoder, column Column, isKey bool, serverMetadata *ServerMetadata) (conversion, error) {
	set, err := serverMetadata.getCharset(column.Charset)
	if err != nil {
		return conversion{}, err
	}
	metadata, err := newStringMetadata(column, set.GetMaxCharacterSize(), serverMetadata.isMariaDB)
	c := &textColumn{column: column, charset: set, isKey: isKey, isPadded: column.getStorageType() == "char", write: write}
	return conversion{
		fieldType:     typeString,
		fromText:      c.encode,
		fromImage:     requireMetadata(metadata, c.encode),
		formatLiteral: c.formatLiteral,
		convertToCell: set.Encode,
	}, err
}

var errAmbiguousText = errors.New("the key holds a code that has no character of its own in Unicode, " +
	"so that two keys could become one; fix the value, or convert the column to utf8mb4")

func (c *textColumn) encode(dst, src []byte) ([]byte, error) {
	if c.charset.IsVerbatim(src) {
		return c.write(dst, c.trimPadding(src))
	}
	withText, ok := c.charset.Decode(dst, src, c.isKey)
	switch {
	case !ok && c.isKey:
		return dst, errAmbiguousText
	case !ok:
		return dst, errMalformed
	}
	end := len(dst) + len(c.trimPadding(withText[len(dst):]))
	return rewriteTail(withText[:end], len(dst), c.write)
}

func (c *textColumn) trimPadding(text []byte) []byte {
	if c.isPadded {
		return bytes.TrimRight(text, " ")
	}
	return text
}

func (c *textColumn) formatLiteral(cell []byte) (string, bool) {
	text, ok := c.charset.Decode(nil, cell, false)
	if _, wellFormed := c.charset.Encode(text); !ok || !wellFormed {
		return "", false
	}
	if !utf8.Valid(text) { // a lone surrogate, which not every server accepts after an introducer
		return convertLiteral(sqltext.QuoteBinary(cell), c.column), true
	}
	return sqltext.QuoteText(c.column.Charset, cell), true
}

// convertLiteral gives a string literal the column's character set and collation.
func convertLiteral(literal string, column Column) string {
	return "CONVERT(" + literal + " USING " + column.Charset + ") COLLATE " + column.Collation
}

// In Danish and Norwegian "aa" is one letter and "aA" is two.
var doubleAContractionPattern = regexp.MustCompile(`_(danish|da|nb|nn)_`)

// ignoresHexCase reports whether a UUID in lower case equals the same UUID in any case.
func ignoresHexCase(collation string) bool {
	return strings.HasSuffix(collation, "_ci") && !doubleAContractionPattern.MatchString(collation)
}

var errUpperCaseUUID = errors.New("a UUID in a key must be in lower case, since the column's collation is case-sensitive; " +
	"fix the value, or declare the field as string")

func writeLowerCaseUUID(dst, text []byte) ([]byte, error) {
	if bytes.ContainsAny(text, "ABCDEF") {
		return dst, errUpperCaseUUID
	}
	return writeUUIDText(dst, text)
}
