package ddl

import (
	"cmp"
	"strings"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

// Mode has the settings of the server and the session that the meaning of a statement depends on.
type Mode struct {
	IsMariaDB                      bool
	ANSIQuotes, NoBackslashEscapes bool
	// IgnoreSpace allows a space between the name of any built-in function and its parenthesis.
	IgnoreSpace bool
	// IsStrict is set if a value that does not fit its column fails the statement.
	IsStrict bool
	// HasNonstandardTypes is set if sql_mode changes the meaning of column types, as ORACLE does.
	HasNonstandardTypes bool
	// UsesTimeZone is set if the statement converted a value with the session's time zone.
	UsesTimeZone bool
	// Charset is the character set of the statement's text, or nil for UTF-8.
	Charset *sqltoken.Charset
	// ClientCharset and ConnectionCharset are the values of character_set_client and
	// character_set_connection. The server converts string literals from the first to the second.
	ClientCharset, ConnectionCharset string
	// DefaultCollations has, by character set, the session's overrides of the default collation.
	DefaultCollations map[string]string
}

func (m Mode) getScannerOptions() sqltoken.Options {
	return sqltoken.Options{
		ANSIQuotes: m.ANSIQuotes, NoBackslashEscapes: m.NoBackslashEscapes, MariaDBComments: m.IsMariaDB, Charset: m.Charset,
	}
}

// defaultCollationLanguages lists the character sets whose default collation is not NAME_general_ci.
var defaultCollationLanguages = map[string]string{
	"latin1": "swedish", "dec8": "swedish", "swe7": "swedish", "hp8": "english", "latin5": "turkish", "tis620": "thai",
	"sjis": "japanese", "cp932": "japanese", "ujis": "japanese", "eucjpms": "japanese", "euckr": "korean",
	"big5": "chinese", "gb2312": "chinese", "gbk": "chinese", "gb18030": "chinese",
}

// getDefaultCollation returns the collation of CHARACTER SET charset without COLLATE.
func (m Mode) getDefaultCollation(charset string) string {
	if charset == "binary" {
		return charset
	}
	language := cmp.Or(defaultCollationLanguages[charset], "general")
	return cmp.Or(m.DefaultCollations[charset], charset+"_"+language+"_ci")
}

// NormalizeCharset returns the name of a character set or a collation in lower case, with the alias
// utf8 replaced by utf8mb3.
func NormalizeCharset(name string) string {
	name = strings.ToLower(name)
	if GetCharset(name) == "utf8" {
		return "utf8mb3" + strings.TrimPrefix(name, "utf8")
	}
	return name
}

// GetCharset returns the character set that collation belongs to.
func GetCharset(collation string) string {
	charset, _, _ := strings.Cut(collation, "_")
	return charset
}
