package value

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
	"github.com/replicatord/replicatord/schema/value/internal/sqltext"
	"github.com/replicatord/replicatord/schema/value/internal/zone"
)

// Session holds the time zone and the sql_mode with which an application reads the source. A table
// whose virtual columns or expressions depend on them is scanned with them, instead of in UTC with a non-strict
// sql_mode. It is immutable.
type Session struct {
	// Settings is the list of assignments for SET SESSION.
	Settings string
	// Signature changes when a setting that the virtual columns depend on does.
	Signature string
	// IsDefaultZone reports whether the zone has the offsets of the source's global time_zone.
	IsDefaultZone bool
	// Expressions is set if the session is for a column that IsExpression.
	Expressions ExpressionSettings

	zone *zone.Zone
}

// The flags of sql_mode that change the value of an expression. The others change its syntax or
// the checks of a write.
var (
	dateModes       = []string{"ALLOW_INVALID_DATES", "NO_ZERO_DATE", "NO_ZERO_IN_DATE"}
	arithmeticModes = []string{"NO_UNSIGNED_SUBTRACTION", "TIME_ROUND_FRACTIONAL", "TIME_TRUNCATE_FRACTIONAL"}
)

// sessionDefaults are the source's global settings.
type sessionDefaults struct {
	dateModes, arithmeticModes []string
	isDefaultZone              bool
}

func (s *ServerMetadata) loadSessionDefaults(query sqltext.Querier) (sessionDefaults, error) {
	defaults := sessionDefaults{isDefaultZone: true}
	row, err := query.QueryRow("SELECT @@global.sql_mode, @@global.time_zone", 2)
	if err != nil {
		return defaults, err
	}
	for mode := range strings.SplitSeq(string(row[0]), ",") {
		if slices.Contains(dateModes, mode) {
			defaults.dateModes = append(defaults.dateModes, mode)
		} else if slices.Contains(arithmeticModes, mode) {
			defaults.arithmeticModes = append(defaults.arithmeticModes, mode)
		}
	}
	configuredZone, err := s.loadZone(query, s.zoneName)
	if err != nil {
		return defaults, err
	}
	defaultZone, err := s.loadZone(query, string(row[1]))
	if err != nil {
		return defaults, err
	}
	defaults.isDefaultZone = configuredZone.ComputeSignature() == defaultZone.ComputeSignature()
	return defaults, nil
}

// NewSession returns the session in which to scan columns, whose metadata must be loaded. It returns
// nil if none of them depends on the settings in which a connection differs from the defaults.
func (s *ServerMetadata) NewSession(columns []Column) (*Session, error) {
	var hasVirtualColumn, hasExpression, usesTimeZone, parsesDates bool
	for _, column := range columns {
		hasExpression = hasExpression || column.IsExpression
		if column.Virtual != nil {
			hasVirtualColumn = true
			usesTimeZone = usesTimeZone || column.Virtual.UsesTimeZone
			parsesDates = parsesDates || column.Virtual.ParsesDates
		}
	}
	if !hasVirtualColumn && !hasExpression {
		return nil, nil
	}
	defaults, err := s.sessionDefaults.get("")
	if err != nil || !hasExpression && !usesTimeZone && !parsesDates && defaults.arithmeticModes == nil {
		return nil, err
	}
	sessionZone, err := s.zones.get(s.zoneName)
	if err != nil {
		return nil, err
	}
	sqlMode := strings.Join(slices.Concat(defaults.dateModes, defaults.arithmeticModes), ",")
	session := &Session{
		Settings:      "time_zone = " + sqltext.QuoteText("utf8mb4", []byte(s.zoneName)) + ", sql_mode = '" + sqlMode + "'",
		Signature:     "sql_mode:" + sqlMode,
		IsDefaultZone: defaults.isDefaultZone,
		zone:          sessionZone,
	}
	if usesTimeZone {
		session.Signature += " " + sessionZone.ComputeSignature()
	}
	if hasExpression {
		err = s.addExpressionSettings(session)
	}
	return session, err
}

// FormatDateTimeOperand returns a numeric SQL expression for a DATE, DATETIME or TIMESTAMP column,
// to compare with FormatDateTimeNumber. The result of that comparison is the same in every session.
func FormatDateTimeOperand(column Column) string {
	name := QuoteName(column.Name)
	switch column.Type {
	case "timestamp":
		return "UNIX_TIMESTAMP(" + name + ")"
	case "date":
		return "((" + name + " + 0) * 1000000)"
	}
	return "(" + name + " + 0)"
}

// FormatDateTimeNumber returns the number that FormatDateTimeOperand yields where column holds
// text, a valid or zero date. For a TIMESTAMP, text is in UTC.
func FormatDateTimeNumber(column Column, text []byte) string {
	parsed, _ := binaryformat.ParseDateTime(text)
	digits := formatDateDigits(parsed) + formatTimeDigits(parsed)
	epoch, isValidDate := parsed.ConvertToUnix()
	if column.Type == "timestamp" && isValidDate {
		digits = strconv.FormatInt(epoch, 10)
	}
	return fmt.Sprintf("%s.%06d", digits, parsed.Micro)
}

func formatDateDigits(parsed binaryformat.DateTime) string {
	return fmt.Sprintf("%04d%02d%02d", parsed.Year, parsed.Month, parsed.Day)
}

func formatTimeDigits(parsed binaryformat.DateTime) string {
	return fmt.Sprintf("%02d%02d%02d", parsed.Hour, parsed.Minute, parsed.Second)
}

// buildUTCSelect returns an expression for the UTC text of a TIMESTAMP column in any time zone.
func buildUTCSelect(column Column) string {
	return "TIMESTAMP'1970-01-01 00:00:00' + INTERVAL " + FormatDateTimeOperand(column) + " SECOND"
}

// buildComparison compares a DATE, DATETIME or TIMESTAMP column with the value of literal, which is
// valid for a connection in UTC, such that the source can use an index.
func (s *Session) buildComparison(column Column, operator, literal string) string {
	name := QuoteName(column.Name)
	text := []byte(strings.Trim(literal, "'"))
	parsed, _ := binaryformat.ParseDateTime(text)
	epoch, isValidDate := parsed.ConvertToUnix()
	exactComparison := FormatDateTimeOperand(column) + " " + operator + " " + FormatDateTimeNumber(column, text)
	switch {
	case parsed == binaryformat.DateTime{}:
		// A strict sql_mode rejects the string literal of a zero or invalid date.
		return name + " " + operator + " 0"
	case !isValidDate:
		return exactComparison
	case column.Type != "timestamp":
		return name + " " + operator + " " + literal
	case s.isUnambiguous(epoch):
		return name + " " + operator + " " + s.formatLocalTime(epoch, parsed.Micro)
	}
	// No literal identifies an instant whose local time occurs twice. The bounds are for the index.
	conditions := []string{exactComparison}
	if !strings.HasPrefix(operator, "<") {
		conditions = append(conditions, name+" >= "+s.findUnambiguousTime(epoch, -secondsPerHour))
	}
	if !strings.HasPrefix(operator, ">") {
		conditions = append(conditions, name+" <= "+s.findUnambiguousTime(epoch, secondsPerHour))
	}
	return "(" + strings.Join(conditions, " AND ") + ")"
}

const secondsPerHour = 3600

func (s *Session) isUnambiguous(epoch int64) bool {
	_, isExact := s.zone.FindEpoch(epoch + s.zone.GetOffset(epoch))
	return isExact
}

// findUnambiguousTime returns the literal of the nearest local time that occurs only once, in steps
// of stepSeconds from epoch.
func (s *Session) findUnambiguousTime(epoch, stepSeconds int64) string {
	for !s.isUnambiguous(epoch) {
		epoch += stepSeconds
	}
	return s.formatLocalTime(epoch, 0)
}

func (s *Session) formatLocalTime(epoch int64, micro uint32) string {
	local := binaryformat.ConvertFromUnix(epoch+s.zone.GetOffset(epoch), micro)
	return "'" + string(local.AppendDateTime(nil, binaryformat.MaxFraction)) + "'"
}
