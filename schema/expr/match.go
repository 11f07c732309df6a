package expr

import (
	"github.com/tinylib/msgp/msgp"

	"github.com/replicatord/replicatord/schema/value"
)

// MatchResult is the result of evaluating a filter without the source.
type MatchResult int

// The results. Reject represents both FALSE and NULL.
const (
	Reject MatchResult = iota
	Accept
	Indeterminate
)

// Filter is a condition bound to one table. It is immutable and safe for concurrent use.
type Filter struct {
	root             condition
	codecs           []*value.Codec
	sql, portableSQL string
}

// NewComputedFilter returns the filter of a general condition. Its only value for Match is the result of
// the condition's Analysis.ConvertToFlag, as an integer.
func NewComputedFilter(condition *Analysis) *Filter {
	sql := "(" + condition.SQL + ")"
	return &Filter{sql: sql, portableSQL: sql, root: func(values [][]byte) truthRange {
		if len(values[0]) == 0 {
			return unknownTruth
		}
		return convertToTruth(values[0][0] == 1)
	}}
}

// GetCodecs returns the codecs of the values for Match, in the order of Expr.ListColumns.
func (f *Filter) GetCodecs() []*value.Codec { return f.codecs }

// GetSQL returns the condition in parentheses, for a session with utf8mb4, time_zone '+00:00'
// and sql_mode ALLOW_INVALID_DATES.
func (f *Filter) GetSQL() string { return f.sql }

// GetPortableSQL returns a condition equivalent to GetSQL for a session with any time_zone and sql_mode.
func (f *Filter) GetPortableSQL() string { return f.portableSQL }

// Match evaluates the filter without allocating. Each value is msgpack from its codec, or nil if it is unavailable.
func (f *Filter) Match(values [][]byte) MatchResult {
	result := f.root(values)
	switch {
	case result.min == sqlTrue:
		return Accept
	case result.max < sqlTrue:
		return Reject
	}
	return Indeterminate
}

// In this order AND is the minimum and OR the maximum.
const (
	sqlFalse = iota
	sqlNull
	sqlTrue
)

// truthRange is the range in which the server's result lies.
type truthRange struct{ min, max uint8 }

var (
	falseTruth   = truthRange{sqlFalse, sqlFalse}
	nullTruth    = truthRange{sqlNull, sqlNull}
	trueTruth    = truthRange{sqlTrue, sqlTrue}
	unknownTruth = truthRange{sqlFalse, sqlTrue}
)

func convertToTruth(isTrue bool) truthRange {
	if isTrue {
		return trueTruth
	}
	return falseTruth
}

type condition func(values [][]byte) truthRange

func compileAnd(parts []condition) condition {
	return func(values [][]byte) truthRange {
		all := trueTruth
		for i := 0; i < len(parts) && all != falseTruth; i++ {
			result := parts[i](values)
			all = truthRange{min(all.min, result.min), min(all.max, result.max)}
		}
		return all
	}
}

func compileOr(parts []condition) condition {
	return func(values [][]byte) truthRange {
		some := falseTruth
		for i := 0; i < len(parts) && some != trueTruth; i++ {
			result := parts[i](values)
			some = truthRange{max(some.min, result.min), max(some.max, result.max)}
		}
		return some
	}
}

func compileNot(inner condition) condition {
	return func(values [][]byte) truthRange {
		result := inner(values)
		return truthRange{sqlTrue - result.max, sqlTrue - result.min}
	}
}

// term is an operand at run time: a constant's msgpack, or else a column.
type term struct {
	constant []byte
	column   int
}

func (t term) getValue(values [][]byte) []byte {
	if t.constant != nil {
		return t.constant
	}
	return values[t.column]
}

func compileIsNull(subject term) condition {
	return func(values [][]byte) truthRange {
		packed := subject.getValue(values)
		if len(packed) == 0 {
			return unknownTruth
		}
		return convertToTruth(msgp.IsNil(packed))
	}
}

// compileIndeterminate returns a predicate that is NULL if subject is NULL, and unknown otherwise.
func compileIndeterminate(subject term) condition {
	return func(values [][]byte) truthRange {
		if msgp.IsNil(subject.getValue(values)) {
			return nullTruth
		}
		return unknownTruth
	}
}

// comparisons gives the orders for which each operator is true.
var comparisons = map[string]order{
	"=": equal, opNullSafeEqual: equal, "<>": unequal, "!=": unequal,
	"<": less, "<=": less | equal, ">": greater, ">=": greater | equal,
}

// compileComparison takes a nil comparer for values that only the source can order.
func compileComparison(left term, operator string, right term, compare comparer) condition {
	expected := comparisons[operator]
	isNullSafe := operator == opNullSafeEqual
	return func(values [][]byte) truthRange {
		a := left.getValue(values)
		b := right.getValue(values)
		aNull := msgp.IsNil(a)
		bNull := msgp.IsNil(b)
		switch {
		case (aNull || bNull) && !isNullSafe:
			return nullTruth
		case len(a) == 0 || len(b) == 0:
			return unknownTruth
		case aNull || bNull:
			return convertToTruth(aNull == bNull)
		case compare == nil:
			return unknownTruth
		}
		possible := compare(a, b)
		switch possible & expected {
		case possible:
			return trueTruth
		case 0:
			return falseTruth
		default:
			return unknownTruth
		}
	}
}
