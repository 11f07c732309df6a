package evaluator

import (
	"regexp"
	"slices"
	"strconv"

	"vitess.io/vitess/go/sqltypes"
	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/replicatord/replicatord/schema/value"
)

const (
	// midnightSuffix completes the text of a date or a datetime. Its prefixes give their lengths.
	midnightSuffix = "0000-00-00 00:00:00.000000"
	dateLength     = len("0000-00-00")
	dateTimeLength = len("0000-00-00 00:00:00")
	maxFraction    = 6
)

func (t valueType) isDate() bool { return t.kind == dateKind || t.kind == dateTimeKind }

// isRegularDate excludes zero dates, invalid dates and years before 1000, on which servers and sql_mode differ.
func isRegularDate(text []byte) bool {
	_, isValid := value.ParseUnixTime(text)
	return isValid && text[0] != '0'
}

// appendWithFraction appends the text of a date or a datetime as a datetime with scale fractional digits.
func appendWithFraction(dst, text []byte, scale int) []byte {
	length := dateTimeLength
	if scale > 0 {
		length += 1 + scale
	}
	shared := min(len(text), length)
	return append(append(dst, text[:shared]...), midnightSuffix[shared:length]...)
}

var dateLiteralPattern = regexp.MustCompile(`^\d{4}-\d\d-\d\d( [0-2]\d:[0-5]\d:[0-5]\d)?$`)

func (c *compiler) newDate(text string) node {
	c.requireSupported(dateLiteralPattern.MatchString(text) && isRegularDate([]byte(text)))
	if len(text) == dateLength {
		return c.newConstant(text, valueType{kind: dateKind})
	}
	return c.newConstant(text, valueType{kind: dateTimeKind})
}

// compileDateArgument returns a node that the engine reads as a date. A string literal counts as one.
func (c *compiler) compileDateArgument(tree sqlparser.Expr) node {
	n := c.compile(tree)
	if text, isString := findString(tree); isString {
		n = c.newDate(text)
	}
	c.requireSupported(n.isDate())
	engineType := sqltypes.Datetime
	if n.kind == dateKind {
		engineType = sqltypes.Date
	}
	return node{tree: c.newReference(cellReference{c.materializeCell(n), engineType, n.scale}), valueType: n.valueType}
}

func (c *compiler) convertToDateKeys(trees []sqlparser.Expr, nodes []node) []node {
	// Where a local time can be ambiguous, servers differ on whether they compare it or the instant.
	session := c.session
	hasAmbiguousTimes := !session.HasFixedOffset() && slices.ContainsFunc(nodes, func(n node) bool { return n.isTimestamp })
	for i, n := range nodes {
		if text, isString := findString(trees[i]); isString {
			n = c.newDate(text)
		}
		c.requireSupported(n.isDate())
		nodes[i] = c.transformText(n, valueType{kind: binaryKind}, func(dst, text []byte) ([]byte, bool) {
			isExact := true
			if hasAmbiguousTimes {
				_, isExact = session.ConvertToEpoch(text)
			}
			return appendWithFraction(dst, text, maxFraction), isExact
		})
	}
	return nodes
}

func (c *compiler) listDateFunctions() []functionGroup {
	return []functionGroup{
		{"year quarter month day dayofmonth dayofweek dayofyear weekday weekofyear to_days hour minute second microsecond", 1, 1,
			func(name string, arguments []sqlparser.Expr) node {
				return node{tree: newEngineCall(name, c.compileDateArgument(arguments[0])), valueType: countType}
			}},
		{"datediff", 2, 2, func(_ string, arguments []sqlparser.Expr) node {
			countDays := func(tree sqlparser.Expr) node {
				return node{tree: newEngineCall("to_days", c.compileDateArgument(tree)), valueType: integerType}
			}
			return c.compileArithmetic(sqlparser.MinusOp, countDays(arguments[0]), countDays(arguments[1]))
		}},
		{"date", 1, 1, c.compileDate},
		{"date_format", 2, 2, c.compileDateFormat},
		{"unix_timestamp", 1, 1, c.compileUnixTimestamp},
		{"from_unixtime", 1, 1, c.compileFromUnixTime},
	}
}

func (c *compiler) compileDate(_ string, arguments []sqlparser.Expr) node {
	return c.transformText(c.compileDateArgument(arguments[0]), valueType{kind: dateKind}, func(_, text []byte) ([]byte, bool) { return text[:dateLength], true })
}

// The patterns match the formats whose specifiers are tested. Those of namedFormatPattern depend on lc_time_names.
var (
	numericFormatPattern = regexp.MustCompile(`^([ -$&-~]|%[YymcdejHkhIlisSfTpw%])+$`)
	namedFormatPattern   = regexp.MustCompile(`^([ -$&-~]|%[YymcdejHkhIlisSfTpw%abMW])+$`)
)

func (c *compiler) compileDateFormat(name string, arguments []sqlparser.Expr) node {
	format := c.requireString(arguments[1])
	c.requireSupported(numericFormatPattern.MatchString(format) || c.settings.Locale == "en_US" && namedFormatPattern.MatchString(format))
	return node{tree: newEngineCall(name, c.compileDateArgument(arguments[0]), c.compile(arguments[1])), valueType: c.getGeneratedTextType()}
}

func (c *compiler) compileUnixTimestamp(_ string, arguments []sqlparser.Expr) node {
	local := c.compileDateArgument(arguments[0])
	resultType := countType
	if local.scale > 0 {
		resultType = valueType{kind: decimalKind, integerDigits: maxIntegerDigits, scale: local.scale}
	}
	session := c.session
	return c.transformText(local, resultType, func(dst, text []byte) ([]byte, bool) {
		epoch, isExact := session.ConvertToEpoch(text)
		fraction := text[min(len(text), dateTimeLength):]
		return append(strconv.AppendInt(dst, epoch, 10), fraction...), isExact
	})
}

func (c *compiler) compileFromUnixTime(_ string, arguments []sqlparser.Expr) node {
	epoch := c.compile(arguments[0])
	c.requireSupported(epoch.kind == integerKind)
	session := c.session
	return c.transformText(epoch, valueType{kind: dateTimeKind, isTimestamp: true}, func(dst, text []byte) ([]byte, bool) {
		seconds, err := strconv.ParseInt(string(text), 10, 64)
		local, isExact := session.AppendLocalTime(dst, seconds)
		return local, isExact && err == nil
	})
}

var (
	dateUnits = []sqlparser.IntervalType{sqlparser.IntervalYear, sqlparser.IntervalQuarter, sqlparser.IntervalMonth, sqlparser.IntervalWeek, sqlparser.IntervalDay}
	timeUnits = []sqlparser.IntervalType{sqlparser.IntervalHour, sqlparser.IntervalMinute, sqlparser.IntervalSecond}
)

// maxIntervalDigits keeps the engine's arithmetic on an interval from overflowing.
const maxIntervalDigits = 6

func (c *compiler) compileInterval(interval *sqlparser.IntervalDateExpr) node {
	// With a string, the result is a string.
	_, isString := findString(interval.Date)
	date := c.compileDateArgument(interval.Date)
	amount := c.compile(interval.Interval)
	unit := interval.NormalizedUnit()
	c.requireSupported(!isString && amount.kind == integerKind && (slices.Contains(dateUnits, unit) || slices.Contains(timeUnits, unit)))
	amount = c.restrictDomain(amount, func(text []byte) bool { return len(text) <= maxIntervalDigits })
	resultType := valueType{kind: date.kind, scale: date.scale}
	if slices.Contains(timeUnits, unit) {
		resultType.kind = dateTimeKind
	}
	sum := node{tree: &sqlparser.IntervalDateExpr{Syntax: interval.Syntax, Date: date.tree, Interval: amount.tree, Unit: interval.Unit}, valueType: resultType}
	normalizeSum := func(dst []byte, arguments [][]byte) ([]byte, bool) {
		text := arguments[0]
		switch {
		case arguments[1] == nil || arguments[2] == nil:
			return nil, true
		case text == nil || !isRegularDate(text):
			return nil, false
		case resultType.kind == dateKind:
			return text[:dateLength], true
		}
		return appendWithFraction(dst, text, resultType.scale), true
	}
	return c.newCallNode(step{function: normalizeSum, acceptsNull: true}, resultType, sum, date, amount)
}
