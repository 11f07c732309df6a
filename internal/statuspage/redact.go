package statuspage

import (
	"regexp"
	"slices"

	"github.com/replicatord/replicatord/internal/printable"
	"github.com/replicatord/replicatord/sink"
)

// redactionMarker replaces the rest of a text. index.html explains it.
const redactionMarker = "[redacted]"

// valuePrefixPattern matches what precedes a key, a value, or a server's message, which may quote either.
var valuePrefixPattern = regexp.MustCompile(
	// A key, as in id=4711. An assignment in a suggested statement has a space before the sign.
	`[^ ]=|` +
		regexp.QuoteMeta(sink.InvalidKeyPrefix) + `|` +
		// A message of Tarantool, which may come from a trigger or a function.
		`write to Tarantool at \S+: |cannot be built: |Duplicate key exists |` +
		// A message of MySQL.
		`ERROR (\d+)(?: \(\w+\))?: `)

// valueFreeErrorCodes are the MySQL errors about connections, privileges, names, locks and the binlog.
var valueFreeErrorCodes = []string{"1040", "1044", "1045", "1049", "1053", "1054", "1142", "1143", "1146", "1205", "1227", "1236"}

// causePattern matches the fixed phrases that identify a cause. The first one in the redacted part is kept.
var causePattern = regexp.MustCompile(`raise memtx_memory|memtx_max_tuple_size|is read-only|has no quorum|is denied|Duplicate key|is not defined`)

// redactText cuts a reason, an error or a log field at the first point where a row's key or value may follow.
func redactText(text string) string {
	for _, match := range valuePrefixPattern.FindAllStringSubmatchIndex(text, -1) {
		isMySQLError := match[2] >= 0
		if isMySQLError && slices.Contains(valueFreeErrorCodes, text[match[2]:match[3]]) {
			continue
		}
		kept := text[:match[1]] + redactionMarker
		if cause := causePattern.FindString(text[match[1]:]); cause != "" {
			kept += " (" + cause + ")"
		}
		return printable.Escape(kept)
	}
	return printable.Escape(text)
}
