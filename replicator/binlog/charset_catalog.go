package binlog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/sqltoken"
)

// The bits of sql_mode.
const (
	ansiQuotesMode         = 1 << 2
	ignoreSpaceMode        = 1 << 3
	noBackslashEscapesMode = 1 << 20
	strictModes            = 1<<21 | 1<<22
	// nonstandardTypeModes are ORACLE, MAXDB and PAD_CHAR_TO_FULL_LENGTH.
	nonstandardTypeModes = 1<<9 | 1<<12 | 1<<31
)

// charsetCatalog resolves the collation ids of query events.
type charsetCatalog struct {
	// collations has the source's collation names by id.
	collations map[uint16]string
	// loadCharset queries the source for a character set's conversion table.
	loadCharset func(name string) (*sqltoken.Charset, error)
	charsets    map[string]*sqltoken.Charset
}

// newCharsetCatalog reads the collations on conn. Later it calls dial once for each character set
// that has a statement with non-ASCII text.
func newCharsetCatalog(conn *source.Conn, dial func() (*source.Conn, error)) (charsetCatalog, error) {
	loadCharset := func(name string) (*sqltoken.Charset, error) {
		queryConn, err := dial()
		if err != nil {
			return nil, err
		}
		defer queryConn.Close()
		return queryConn.LoadCharset(name)
	}
	collations, err := conn.ListCollations()
	return charsetCatalog{collations: collations, loadCharset: loadCharset, charsets: map[string]*sqltoken.Charset{}}, err
}

// charsetLoadError is a failure of the source's connection, not of the event being read.
type charsetLoadError struct{ error }

func (e charsetLoadError) Unwrap() error { return e.error }

// buildMode returns the mode for a statement with text. isDecodable is false if the statement's
// character set cannot be converted to UTF-8.
func (c *charsetCatalog) buildMode(variables statusVariables, text string) (mode ddl.Mode, isDecodable bool, err error) {
	if value := variables[sqlModeCode]; value != nil {
		sqlMode := littleEndian.Uint64(value)
		mode.ANSIQuotes = sqlMode&ansiQuotesMode != 0
		mode.IgnoreSpace = sqlMode&ignoreSpaceMode != 0
		mode.NoBackslashEscapes = sqlMode&noBackslashEscapesMode != 0
		mode.IsStrict = sqlMode&strictModes != 0
		mode.HasNonstandardTypes = sqlMode&nonstandardTypeModes != 0
	}
	mode.UsesTimeZone = variables[timeZoneCode] != nil
	mode.DefaultCollations = c.listDefaultCollations(variables)
	value := variables[charsetCode]
	if value == nil {
		return mode, true, nil
	}
	mode.ClientCharset = ddl.GetCharset(c.getCollation(value))
	mode.ConnectionCharset = ddl.GetCharset(c.getCollation(value[2:]))

	switch mode.ClientCharset {
	case "utf8mb4", "utf8mb3", "binary":
		return mode, true, nil
	case "swe7": // it has letters at these ASCII codes
		return mode, sqltoken.IsASCII(text) && !strings.ContainsAny(text, "@[\\]^`{|}~"), nil
	case "":
		return mode, sqltoken.IsASCII(text), nil
	}
	if !sqltoken.IsASCII(text) {
		mode.Charset, err = c.getCharset(mode.ClientCharset)
	}
	return mode, true, err
}

// getCollation returns the name for the id that data starts with, or "".
func (c *charsetCatalog) getCollation(data []byte) string {
	return c.collations[littleEndian.Uint16(data)]
}

func (c *charsetCatalog) listDefaultCollations(variables statusVariables) map[string]string {
	defaults := map[string]string{}
	if value := variables[utf8mb4CollationCode]; value != nil {
		defaults["utf8mb4"] = c.getCollation(value)
	}
	if value := variables[collationMapCode]; value != nil {
		for pair := range slices.Chunk(value[1:], 4) {
			defaults[ddl.GetCharset(c.getCollation(pair))] = c.getCollation(pair[2:])
		}
	}
	return defaults
}

func (c *charsetCatalog) getCharset(name string) (*sqltoken.Charset, error) {
	if c.charsets[name] == nil {
		charset, err := c.loadCharset(name)
		if err != nil {
			return nil, charsetLoadError{fmt.Errorf("read a statement in the character set %s: %w", name, err)}
		}
		c.charsets[name] = charset
	}
	return c.charsets[name], nil
}
