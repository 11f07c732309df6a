package expr

import (
	"cmp"
	"fmt"
	"regexp"
	"time"

	"github.com/replicatord/replicatord/schema/value"
)

const (
	zeroDateTime   = "0000-00-00 00:00:00"
	firstTimestamp = "1970-01-01 00:00:01"
	// pastTimestamps is later than any TIMESTAMP in any zone.
	pastTimestamps = "2107"
)

var dateTimePattern = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(?:(:\d\d)(\.\d{1,6})?)?)?$`)

// normalizeDateTime returns the full form of a literal that a DATE, DATETIME or TIMESTAMP is compared with,
// for a TIMESTAMP in UTC. It is strict because servers differ on how they interpret an invalid date.
func normalizeDateTime(literal operand, column value.Column, env *value.ServerMetadata) (operand, error) {
	text := ""
	if parts := dateTimePattern.FindStringSubmatch(literal.text); parts != nil {
		text = parts[1] + " " + cmp.Or(parts[2], "00:00") + cmp.Or(parts[3], ":00") + parts[4]
	}
	if text != "" && hasOnlyZeros([]byte(text)) {
		return operand{kind: stringLiteral, text: zeroDateTime}, nil
	}
	name := value.QuoteName(column.Name)
	if _, err := time.Parse(time.DateTime, text); err != nil {
		return literal, fmt.Errorf("column %s is a %s, and %.64s is not a date; write '2030-12-31' or '2030-12-31 23:59:59'", name, column.Type, literal.formatSQL())
	}
	if column.Type != "timestamp" || text > pastTimestamps {
		return operand{kind: stringLiteral, text: text}, nil
	}
	utc, isExact := env.ConvertToUTC(text)
	switch {
	case utc < firstTimestamp: // MySQL's plan decides how the zero date compares with it
		return literal, fmt.Errorf("%s is before the first TIMESTAMP; compare column %s with '0000-00-00' or with a later time", literal.formatSQL(), name)
	case !isExact:
		return literal, fmt.Errorf("%s is ambiguous or invalid in the source's time zone, whose clocks skip or repeat it; compare column %s with another time",
			literal.formatSQL(), name)
	}
	return operand{kind: stringLiteral, text: utc}, nil
}
