package value

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/replicatord/replicatord/schema/collation"
	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
	"github.com/replicatord/replicatord/schema/value/internal/jsondoc"
	"github.com/replicatord/replicatord/schema/value/internal/sqltext"
)

// ExpressionSettings are the properties of the source, besides its time zone, that the value of an expression depends on.
type ExpressionSettings struct {
	IsMariaDB bool
	// Release is the major and the minor version, as in "8.4".
	Release string
	// Collation is that of string literals: the default one of utf8mb4.
	Collation string
	// JSONCollation is that of the result of JSON_UNQUOTE.
	JSONCollation string
	JSON          JSONFunctions
	// Locale is lc_time_names.
	Locale                string
	DivPrecisionIncrement int
	DefaultWeekFormat     int
	GroupConcatMaxLength  uint64
	// MaxAllowedPacket bounds the result of a string function.
	MaxAllowedPacket int
}

var releasePattern = regexp.MustCompile(`^\d+\.\d+`)

func (s *ServerMetadata) loadExpressionSettings(query sqltext.Querier) (ExpressionSettings, error) {
	row, err := query.QueryRow("SELECT @@version, @@collation_connection, @@global.lc_time_names, @@global.div_precision_increment, "+
		"@@global.default_week_format, @@global.group_concat_max_len, @@max_allowed_packet, COLLATION(JSON_UNQUOTE(JSON_EXTRACT('[0]', '$[0]')))", 8)
	if err != nil {
		return ExpressionSettings{}, err
	}
	settings := ExpressionSettings{IsMariaDB: s.isMariaDB, Release: string(releasePattern.Find(row[0])), Collation: string(row[1]), Locale: string(row[2])}
	settings.DivPrecisionIncrement, _ = strconv.Atoi(string(row[3]))
	settings.DefaultWeekFormat, _ = strconv.Atoi(string(row[4]))
	settings.GroupConcatMaxLength, _ = strconv.ParseUint(string(row[5]), 10, 64)
	settings.MaxAllowedPacket, _ = strconv.Atoi(string(row[6]))
	settings.JSONCollation = string(row[7])
	for _, name := range []string{settings.Collation, settings.JSONCollation} {
		if err := collation.Load(name, collation.Querier(query)); err != nil {
			return settings, err
		}
	}
	settings.JSON.IsMariaDB = s.isMariaDB
	settings.JSON.Dialect, err = jsondoc.LoadDialect(query, s.isMariaDB)
	return settings, err
}

// addExpressionSettings makes session assign the settings, so that a connection which is opened
// after a SET GLOBAL returns the same values as the others.
func (s *ServerMetadata) addExpressionSettings(session *Session) error {
	settings, err := s.expressions.get("")
	if err != nil {
		return err
	}
	assignments := fmt.Sprintf(", lc_time_names = %s, div_precision_increment = %d, default_week_format = %d, group_concat_max_len = %d",
		sqltext.QuoteText("utf8mb4", []byte(settings.Locale)), settings.DivPrecisionIncrement, settings.DefaultWeekFormat, settings.GroupConcatMaxLength)
	session.Expressions = settings
	session.Settings += assignments
	session.Signature += " " + settings.Release + " " + settings.Collation + assignments
	return nil
}

// JSONFunctions implements the source's JSON functions.
type JSONFunctions = jsondoc.Functions

// JSONPattern is a path for JSONFunctions.
type JSONPattern = jsondoc.Pattern

// ParseJSONPattern reads a path that may have wildcards. ok is false unless every server gives it the same meaning.
func ParseJSONPattern(path string) (pattern JSONPattern, ok bool) { return jsondoc.ParsePattern(path) }

// GetResultEncoder returns the encoder of the text that the source returns for the column itself,
// as opposed to GetSelectExpression. It is for the result of an expression.
func (c *Codec) GetResultEncoder() Encoder {
	if c.fromResult != nil {
		return c.fromResult
	}
	return c.fromText
}

// TextConverter appends a form of UTF-8 text to dst. ok is false if text has no such form.
type TextConverter func(dst, text []byte) (converted []byte, ok bool)

// NewCharsetEncoder returns the conversion to the loaded character set charsetName.
func (s *ServerMetadata) NewCharsetEncoder(charsetName string) (TextConverter, error) {
	set, err := s.getCharset(charsetName)
	return func(dst, text []byte) ([]byte, bool) {
		if set.IsVerbatim(text) {
			return append(dst, text...), true
		}
		encoded, ok := set.Encode(text)
		return append(dst, encoded...), ok
	}, err
}

// NewSortKeyEncoder returns the conversion to bytes that compare as the texts do in the loaded collation collationName.
func (s *ServerMetadata) NewSortKeyEncoder(collationName string) (TextConverter, error) {
	charsetName, _, _ := strings.Cut(collationName, "_")
	appendKey, err := newTextKeyPrinter(Column{Charset: charsetName, Collation: collationName}, s)
	return func(dst, text []byte) ([]byte, bool) {
		key, err := appendKey(dst, text)
		return key, err == nil
	}, err
}

// ParseUnixTime returns the seconds since 1970 of text, a date or a datetime that is read as UTC. ok is false unless the date exists.
func ParseUnixTime(text []byte) (seconds int64, ok bool) {
	parsed, isParsed := binaryformat.ParseDateTime(text)
	seconds, isValid := parsed.ConvertToUnix()
	return seconds, isParsed && isValid
}

// HasFixedOffset reports whether the session's time zone has no transitions.
func (s *Session) HasFixedOffset() bool { return s.zone.IsOffsetKnown(math.MaxInt64) }

// ConvertToEpoch returns the instant of a local time. ok is false unless exactly one TIMESTAMP has that time on every server.
func (s *Session) ConvertToEpoch(localText []byte) (epoch int64, ok bool) {
	wall, isValid := ParseUnixTime(localText)
	epoch, isExact := s.zone.FindEpoch(wall)
	return epoch, isValid && isExact && epoch > 0 && epoch <= math.MaxInt32
}

// AppendLocalTime appends the result of FROM_UNIXTIME. ok is false for an epoch on which servers differ.
func (s *Session) AppendLocalTime(dst []byte, epoch int64) (text []byte, ok bool) {
	if epoch < 0 || epoch > math.MaxInt32 {
		return dst, false
	}
	return binaryformat.ConvertFromUnix(epoch+s.zone.GetOffset(epoch), 0).AppendDateTime(dst, 0), true
}
