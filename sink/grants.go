package sink

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ownerUser is the user as whom the stored applier runs.
const ownerUser = "replicatord_owner"

const rerunAdvice = "have admin run the output of `replicatord ddl` in Tarantool"

// ownerDenialPattern captures the privilege, the object's type and its name.
var ownerDenialPattern = regexp.MustCompile(`(?s)(Read|Write|Execute|Create|Alter|Drop) access to (space|function) '(.*)' is denied for user '` + ownerUser + `'`)

// IsOwnerDenial reports whether message, which may be that of an application's function, says that the stored applier lacks a privilege.
func IsOwnerDenial(message string) bool { return ownerDenialPattern.MatchString(message) }

// ExplainDenial returns denial, which is Tarantool's message, with the statement that grants what user's connection lacks.
func ExplainDenial(denial, user string) string {
	match := ownerDenialPattern.FindStringSubmatch(denial)
	switch {
	case match != nil:
		return fmt.Sprintf("%s; after a change of the configuration, %s. Otherwise, in Tarantool's console, run box.schema.user.grant('%s', '%s', '%s', %s)",
			denial, rerunAdvice, ownerUser, strings.ToLower(match[1]), match[2], QuoteLua(match[3]))
	case strings.Contains(denial, ownerUser):
		return denial + "; " + rerunAdvice
	case user == "" || user == "guest":
		// Anyone can connect as guest.
		return denial + "; in Tarantool's console, run box.schema.user.create('replicatord', {password = '…'}), " +
			"set tarantool.user and tarantool.password, and " + rerunAdvice
	case strings.HasPrefix(denial, "Execute access"):
		return fmt.Sprintf("%s; each version of replicatord has its own applier, so %s, and box.schema.user.grant(%s, 'execute', 'role', 'replicatord_writer', {if_not_exists = true})",
			denial, rerunAdvice, QuoteLua(user))
	}
	return fmt.Sprintf("%s; in Tarantool's console, run box.schema.user.grant(%s, 'read,write,execute,create,alter,drop', 'universe', nil, {if_not_exists = true})",
		denial, QuoteLua(user))
}

// QuoteLua returns text as a Lua string on one line. Its single quotes survive a log line's escaping.
func QuoteLua(text string) string {
	var quoted strings.Builder
	for len(text) > 0 {
		character, size := utf8.DecodeRuneInString(text)
		switch {
		case character == '\'' || character == '\\':
			quoted.WriteString(`\` + text[:size])
		case character != utf8.RuneError && strconv.IsPrint(character):
			quoted.WriteString(text[:size])
		default:
			for _, code := range []byte(text[:size]) {
				fmt.Fprintf(&quoted, `\%03d`, code)
			}
		}
		text = text[size:]
	}
	return "'" + quoted.String() + "'"
}
