package ddl

import (
	"slices"
	"strings"
)

// storageOptions change how a table is stored or altered, and no value in it.
var storageOptions = []string{
	"ALGORITHM", "LOCK", "COMMENT", "AUTO_INCREMENT", "ROW_FORMAT", "KEY_BLOCK_SIZE",
	"AVG_ROW_LENGTH", "MAX_ROWS", "MIN_ROWS", "PACK_KEYS", "CHECKSUM", "TABLE_CHECKSUM", "PAGE_CHECKSUM",
	"DELAY_KEY_WRITE", "TRANSACTIONAL", "STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES",
	"COMPRESSION", "PAGE_COMPRESSED", "PAGE_COMPRESSION_LEVEL", "ENCRYPTION", "ENCRYPTED", "ENCRYPTION_KEY_ID",
	"TABLESPACE", "AUTOEXTEND_SIZE", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE", "SECONDARY_ENGINE_ATTRIBUTE",
}

// charsetOptions are the CHARACTER SET and COLLATE of a table or a column. Either may be empty.
type charsetOptions struct {
	charset, collation string
}

// acceptCharsetOption reads one CHARACTER SET or COLLATE into options, if it comes next.
func (p *parser) acceptCharsetOption(options *charsetOptions) bool {
	switch {
	case p.acceptCharsetKeyword():
		p.Accept("=")
		options.charset = p.parseCharsetName()
	case p.Accept("COLLATE"):
		p.Accept("=")
		options.collation = p.parseCharsetName()
	default:
		return false
	}
	return true
}

// resolveCollation returns the collation that the options select, or "" if they select none or
// refer to an outer default.
func (o charsetOptions) resolveCollation(mode Mode) string {
	switch {
	case o.collation == "default", o.collation == "" && (o.charset == "" || o.charset == "default"):
		return ""
	case o.collation != "":
		return o.collation
	}
	return mode.getDefaultCollation(o.charset)
}

// parseTableOption reads one NAME [=] value.
func (a *alterParser) parseTableOption() bool {
	a.Accept("DEFAULT")
	if a.acceptCharsetOption(&a.defaults) {
		return true
	}
	name := strings.ToUpper(a.Text)
	if !a.IsName() || name != "ENGINE" && !slices.Contains(storageOptions, name) {
		return false
	}
	a.ReadToken()
	a.Accept("=")
	if a.isAtClauseEnd() || name == "ENGINE" && !strings.EqualFold(a.Text, "InnoDB") {
		return false
	}
	a.Skip()
	return true
}

// parsePartitionClause reads a clause about partitions, if one comes next. It ends the statement.
func (a *alterParser) parsePartitionClause() (isPartitionClause, isSupported bool) {
	switch {
	case a.Accept("PARTITION", "BY"):
		isSupported = !a.Is("SYSTEM_TIME")
	case a.IsAt("REMOVE", "PARTITIONING"), a.IsAt("UPGRADE", "PARTITIONING"),
		a.isAtPartitionCommand("ADD", "COALESCE", "REBUILD", "OPTIMIZE", "ANALYZE", "CHECK"):
		isSupported = true
	case a.isAtPartitionCommand("REORGANIZE"):
		// The server deletes the rows whose value the new lists omit. Ranges cannot shrink.
		for !a.isAtEnd() && !a.Is("IN", "DEFAULT") {
			a.ReadToken()
		}
		isSupported = a.isAtEnd()
	case a.isAtPartitionCommand("EXCHANGE"):
		a.skipPast("TABLE")
		a.parseOtherTable(UnsupportedAlter)
	case a.isAtPartitionCommand("CONVERT"):
		a.skipPast("TABLE")
		a.parseOtherTable(Create)
	case a.Accept("CONVERT", "TABLE"):
		a.parseOtherTable(Drop)
	case a.isAtPartitionCommand("DROP", "TRUNCATE", "REPAIR", "DISCARD", "IMPORT"):
	default:
		return false, false
	}
	a.skipToEnd()
	return true, isSupported
}

func (a *alterParser) parseOtherTable(kind Kind) {
	a.otherTableChanges = append(a.otherTableChanges, SchemaChange{Kind: kind, Table: a.parseTableName()})
}

func (a *alterParser) isAtPartitionCommand(commands ...string) bool {
	return a.Is(commands...) && a.IsAt(a.Text, "PARTITION")
}
