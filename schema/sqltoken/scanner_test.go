package sqltoken_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

var kindPrefixes = map[sqltoken.Kind]string{sqltoken.Name: "name:", sqltoken.String: "string:", sqltoken.Number: "number:"}

func formatTokens(text string, options sqltoken.Options) string {
	var tokens []string
	s := sqltoken.NewScanner(text, options)
	for ; s.Kind != sqltoken.End; s.ReadToken() {
		tokens = append(tokens, kindPrefixes[s.Kind]+s.Text)
	}
	if s.Err != nil {
		tokens = append(tokens, s.Err.Error())
	}
	return strings.Join(tokens, "|")
}

var tokenCases = []struct {
	text, expected string
	options        sqltoken.Options
}{
	{text: "a<=>b<>c>=-1||$é_2", expected: "a|<=>|b|<>|c|>=|-|number:1||||$é_2"},
	{text: "1 1.5 .5 2. 1e3 1E-3 1st 0x1F 1e", expected: "number:1|number:1.5|number:.5|number:2.|number:1e3|number:1E-3|1st|0x1F|1e"},
	{text: "db.1e3 `db`.2024 db.5x", expected: "db|.|1e3|name:db|.|2024|db|.|5x"},
	{text: "`a``b\\` \"c\"\"d\" 'e''f'", expected: "name:a`b\\|string:c\"d|string:e'f"},
	{text: `'\'\\\n\0\q\%'`, expected: "string:'\\\n\x00q\\%"},
	{text: `'a\' b`, expected: `string:a\|b`, options: sqltoken.Options{NoBackslashEscapes: true}},
	{text: `"a\" b`, expected: `name:a\|b`, options: sqltoken.Options{ANSIQuotes: true}},
	{text: "a -- x\r\nb # 'y\nc /* ` */ d--1 /*+ hint */ --", expected: "a|b|c|d|-|-|number:1"},
	{text: "/*!50100 a /* x */ b*/ /*!c */ /*!100301 d*/ /*! 12 '*/' */", expected: "a|b|c|d|number:12|string:*/"},
	{text: "a /*M!100301 b */", expected: "a"},
	{text: "a /*M!100301 b */", expected: "a|b", options: sqltoken.Options{MariaDBComments: true}},
	{text: `a 'b\'`, expected: "a|a quote is never closed"},
	{text: "a `b", expected: "a|a quote is never closed"},
	{text: "a /*/", expected: "a|a comment is never closed"},
	{text: "/*! a", expected: "a|a comment is never closed"},
}

func TestTokens(t *testing.T) {
	for _, testCase := range tokenCases {
		assert.Equal(t, testCase.expected, formatTokens(testCase.text, testCase.options), testCase.text)
	}
}

var encodings = map[string]encoding.Encoding{
	"sjis": japanese.ShiftJIS, "cp932": japanese.ShiftJIS, "ujis": japanese.EUCJP, "euckr": korean.EUCKR,
	"gbk": simplifiedchinese.GBK, "gb18030": simplifiedchinese.GB18030, "big5": traditionalchinese.Big5,
	"latin1": charmap.Windows1252, "koi8r": charmap.KOI8R,
}

func newCharset(name string) *sqltoken.Charset {
	if encodings[name] == nil {
		return nil
	}
	return sqltoken.NewCharset(name, func(character string) rune {
		if name == "sjis" && character == "\x81\x5f" {
			return '\\' // as in the servers' conversion table
		}
		decoded, _ := encodings[name].NewDecoder().String(character)
		result, _ := utf8.DecodeRuneInString(decoded)
		return result
	})
}

var charsetCases = []struct{ charset, text, expected string }{
	{"sjis", "'\x95\x5c', a", "string:表|,|a"},
	{"sjis", "\x95\x5c.`\x83\x60` \xb1", "表|.|name:チ|ｱ"},
	{"sjis", "'\x81\x5f', a", `string:\|,|a`},
	{"sjis", "_binary'\x95', a", "_binary|string:\ufffd|,|a"},
	{"sjis", "_binary'\\\x95\\'', a", "_binary|string:\ufffd'|,|a"},
	{"cp932", "/* \x95*/ a # \x95\nb", "a|b"},
	{"gbk", "'\xd5\x5c' \x81\x7c", "string:誠|亅"},
	{"gb18030", "'\xd5\x5c\x81\x30\x81\x30' \x94\x39\xfc\x36", "string:誠\u0080|😀"},
	{"big5", "'\xb3\x5c' '\xfa\\'' a", "string:許|string:\ufffd'|a"},
	{"euckr", "\x8c\x63 '\xb0\\'' a", "똠|string:\ufffd'|a"},
	{"ujis", "\xc9\xbd\x8e\xb1", "表ｱ"},
	{"latin1", "caf\xe9\xa0DROP --\xa0'\n'\xe9\\''", "café|DROP|string:é'"},
	{"koi8r", "`\xc9\xcd\xd1`", "name:имя"},
	{"utf8mb4", "_binary'\xe9' a\u00a0b", "_binary|string:\xe9|a\u00a0b"},
}

func TestTokensInClientCharsets(t *testing.T) {
	for _, testCase := range charsetCases {
		options := sqltoken.Options{Charset: newCharset(testCase.charset)}
		assert.Equal(t, testCase.expected, formatTokens(testCase.text, options), "%s %q", testCase.charset, testCase.text)
	}
}

func TestOnlyUnquotedASCIIWordsAreKeywords(t *testing.T) {
	for text, expected := range map[string]bool{"kEy": true, "`key`": false, "'key'": false, "\u212aey": false} {
		assert.Equal(t, expected, sqltoken.NewScanner(text, sqltoken.Options{}).Is("KEY"), text)
	}
}

func TestAcceptAndSkip(t *testing.T) {
	s := sqltoken.NewScanner("if not (a, (b), ')') c, d", sqltoken.Options{})
	assert.False(t, s.Accept("IF", "EXISTS"))
	assert.True(t, s.IsAt("IF", "NOT"))
	assert.True(t, s.AcceptAny("WHEN", "IF"))
	assert.True(t, s.SkipTo(","))
	assert.Equal(t, 22, s.Offset)
	assert.False(t, s.SkipTo("a"))
	assert.Equal(t, sqltoken.End, s.Kind)
}

// FuzzScanner checks that the scanner always advances, and that any quoted text is one token.
func FuzzScanner(f *testing.F) {
	for _, testCase := range tokenCases {
		f.Add(testCase.text, "", testCase.options.ANSIQuotes, testCase.options.NoBackslashEscapes, testCase.options.MariaDBComments)
	}
	for _, testCase := range charsetCases {
		f.Add(testCase.text, testCase.charset, false, false, false)
	}
	f.Fuzz(func(t *testing.T, text, charsetName string, ansiQuotes, noBackslashEscapes, mariaDBComments bool) {
		options := sqltoken.Options{
			ANSIQuotes: ansiQuotes, NoBackslashEscapes: noBackslashEscapes, MariaDBComments: mariaDBComments, Charset: newCharset(charsetName),
		}
		s := sqltoken.NewScanner(text, options)
		for previousOffset := -1; s.Kind != sqltoken.End; s.ReadToken() {
			require.Greater(t, s.Offset, previousOffset)
			previousOffset = s.Offset
			if options.Charset != nil {
				require.True(t, utf8.ValidString(s.Text))
			} else if s.Kind != sqltoken.Name && s.Kind != sqltoken.String {
				require.True(t, strings.HasPrefix(text[s.Offset:], s.Text))
			}
		}
		require.True(t, s.Offset == len(text) || s.Err != nil && s.Offset < len(text))

		// A single quote is not the second byte of a character in any character set.
		options.NoBackslashEscapes = true
		quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
		require.Equal(t, "string:"+options.Charset.ConvertToUTF8(text), formatTokens(quoted, options))
	})
}
