package evaluator

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"
)

const (
	maxIntegerDigits = 19
	// maxDecimalDigits and maxDecimalScale are below the sizes at which a server rounds a DECIMAL.
	maxDecimalDigits = 63
	maxDecimalScale  = 28
)

var (
	integerType = valueType{kind: integerKind, integerDigits: maxIntegerDigits}
	// countType is for a function's result that is not negative.
	countType   = valueType{kind: integerKind, integerDigits: maxIntegerDigits, mayBeUnsigned: true}
	booleanType = valueType{kind: integerKind, integerDigits: 1, isBoolean: true}
	doubleType  = valueType{kind: doubleKind, hasUnknownText: true}
)

func (t valueType) isExact() bool  { return t.kind == integerKind || t.kind == decimalKind }
func (t valueType) isNumber() bool { return t.isExact() || t.kind == doubleKind }

// isSignedInteger excludes -2^63, for which some operations overflow on the source.
func isSignedInteger(text []byte) bool {
	if len(text) < maxIntegerDigits {
		return true
	}
	_, err := strconv.ParseInt(strings.TrimPrefix(string(text), "-"), 10, 64)
	return err == nil
}

func isNotNegative(text []byte) bool { return text[0] != '-' }

// isFinite reports whether text is not Inf or NaN, for which the source raises an error.
func isFinite(text []byte) bool { return !bytes.ContainsAny(text, "IN") }

func isNotZero(text []byte) bool { return bytes.ContainsAny(text, "123456789") }

// castToSigned is for the engine's functions that return an unsigned integer below 2^63.
func castToSigned(tree sqlparser.Expr) node {
	return node{tree: &sqlparser.CastExpr{Expr: tree, Type: &sqlparser.ConvertType{Type: "signed"}}, valueType: countType}
}

func (c *compiler) listNumberFunctions() []functionGroup {
	return []functionGroup{
		{"mod", 2, 2, func(_ string, arguments []sqlparser.Expr) node {
			return c.compileArithmetic(sqlparser.ModOp, c.compile(arguments[0]), c.compile(arguments[1]))
		}},
		{"abs", 1, 1, func(name string, arguments []sqlparser.Expr) node {
			n := c.compile(arguments[0])
			return c.applySignFunction(n, newEngineCall(name, n))
		}},
		{"round truncate floor ceil ceiling", 1, 2, c.compileRounding},
	}
}

func (c *compiler) compileUnary(unary *sqlparser.UnaryExpr) node {
	switch unary.Operator {
	case sqlparser.BangOp:
		return c.compilePredicate(&sqlparser.NotExpr{Expr: unary.Expr})
	case sqlparser.UMinusOp:
		if text := sqlparser.String(unary); decimalLiteralPattern.MatchString(text) && isNotZero([]byte(text)) {
			return c.newNumber(text)
		}
		n := c.compile(unary.Expr)
		n.mayBeUnsigned = false
		return c.applySignFunction(n, &sqlparser.BinaryExpr{Operator: sqlparser.MultOp, Left: n.tree, Right: newIntegerLiteral(-1).tree})
	default:
		return c.rejectExpression()
	}
}

// applySignFunction returns the node of tree, which changes at most the sign of n.
func (c *compiler) applySignFunction(n node, tree sqlparser.Expr) node {
	c.requireSupported(n.isNumber())
	n.tree = tree
	n.isBoolean = false
	return n
}

func (c *compiler) compileArithmetic(operator sqlparser.BinaryExprOperator, left, right node) node {
	c.requireSupported(left.isNumber() && right.isNumber() && !left.hasHiddenDigits && !right.hasHiddenDigits)
	n := node{tree: &sqlparser.BinaryExpr{Operator: operator, Left: left.tree, Right: right.tree}}
	areIntegers := left.kind == integerKind && right.kind == integerKind
	hasDouble := left.kind == doubleKind || right.kind == doubleKind
	switch operator {
	case sqlparser.PlusOp, sqlparser.MinusOp:
		n.valueType = valueType{integerDigits: max(left.integerDigits, right.integerDigits) + 1, scale: max(left.scale, right.scale)}
	case sqlparser.MultOp:
		n.valueType = valueType{integerDigits: left.integerDigits + right.integerDigits, scale: left.scale + right.scale}
	case sqlparser.DivOp:
		if !hasDouble {
			return c.compileQuotient(left, right)
		}
	case sqlparser.IntDivOp, sqlparser.ModOp:
		c.requireSupported(areIntegers)
	case sqlparser.BitAndOp, sqlparser.BitOrOp, sqlparser.BitXorOp, sqlparser.ShiftRightOp:
		c.requireSupported(areIntegers)
		if operator == sqlparser.ShiftRightOp {
			// Some servers use only the low bits of a larger count.
			right = c.restrictDomain(right, func(text []byte) bool { return len(text) <= len("63") })
		}
		return castToSigned(&sqlparser.BinaryExpr{Operator: operator, Left: c.restrictDomain(left, isNotNegative).tree, Right: c.restrictDomain(right, isNotNegative).tree})
	default:
		return c.rejectExpression()
	}
	switch {
	case hasDouble:
		n.valueType = doubleType
		return c.restrictDomain(n, isFinite)
	case areIntegers && (left.mayBeUnsigned || right.mayBeUnsigned):
		// The source raises an error where an unsigned result would be negative.
		n.valueType = countType
		return c.restrictDomain(n, isNotNegative)
	case areIntegers:
		n.valueType = integerType
	default:
		n.kind = decimalKind
		n.hasUnknownText = left.hasUnknownScale() || right.hasUnknownScale()
		c.requireDecimalSize(n.valueType)
	}
	return n
}

// hasUnknownScale reports whether a value can have fewer fractional digits than its type.
func (t valueType) hasUnknownScale() bool { return t.kind == decimalKind && t.hasUnknownText }

func (c *compiler) requireDecimalSize(t valueType) {
	c.requireSupported(t.integerDigits+t.scale <= maxDecimalDigits && t.scale <= maxDecimalScale)
}

func (c *compiler) compileRounding(name string, arguments []sqlparser.Expr) node {
	scale := 0
	if len(arguments) == 2 {
		scale = c.requireInteger(arguments[1], 0, maxDecimalScale)
	}
	var rounded node
	if division, isBinary := arguments[0].(*sqlparser.BinaryExpr); isBinary && division.Operator == sqlparser.DivOp {
		rounded = c.roundQuotient(name, division, scale)
	} else {
		n := c.compile(arguments[0])
		if n.kind == integerKind {
			return c.applySignFunction(n, n.tree)
		}
		rounded = c.roundNumber(name, n, scale)
		// Servers differ on whether ROUND adds digits.
		rounded.hasUnknownText = scale > n.scale || scale > 0 && n.hasUnknownScale()
	}
	if name == "round" || name == "truncate" {
		return rounded
	}
	// The type of FLOOR and CEIL is an integer, if their values fit.
	return c.reinterpretText(c.restrictDomain(rounded, isSignedInteger), integerType)
}

// roundNumber applies ROUND, TRUNCATE, FLOOR or CEIL to an exact number.
func (c *compiler) roundNumber(name string, n node, scale int) node {
	c.requireSupported(n.isExact() && !n.hasHiddenDigits)
	tree := newEngineCall(name, n)
	if name == "round" || name == "truncate" {
		tree = newEngineCall(name, n, newIntegerLiteral(scale))
	}
	return castToDecimal(node{tree: tree, valueType: valueType{integerDigits: n.integerDigits + 1}}, scale)
}

func castToDecimal(n node, scale int) node {
	decimal := &sqlparser.ConvertType{Type: "decimal", Length: new(maxDecimalDigits + 2), Scale: &scale}
	return node{tree: &sqlparser.CastExpr{Expr: n.tree, Type: decimal}, valueType: valueType{kind: decimalKind, integerDigits: n.integerDigits, scale: scale}}
}

func (c *compiler) compileCast(argument sqlparser.Expr, target *sqlparser.ConvertType) node {
	switch name := strings.ToLower(target.Type); name {
	case "char":
		c.requireSupported(target.Length == nil && target.Charset == sqlparser.ColumnCharset{})
		return node{tree: c.compileText(argument).tree, valueType: valueType{kind: textKind, textType: textType{collation: c.settings.Collation}}}
	case "date":
		return c.compileDate(name, []sqlparser.Expr{argument})
	case "signed", "unsigned":
		n := c.parseNumber(c.compile(argument), integerLiteralPattern.Match, integerType)
		if n.kind != integerKind {
			// Some functions, such as UNIX_TIMESTAMP, truncate their result instead of rounding it.
			_, isArithmetic := argument.(*sqlparser.BinaryExpr)
			c.requireSupported(n.scale == 0 || isArithmetic || c.findOperand(argument) != nil)
			n = c.restrictDomain(c.roundNumber("round", n, 0), isSignedInteger)
		}
		if name == "unsigned" {
			return c.restrictDomain(c.reinterpretText(n, countType), isNotNegative)
		}
		return c.reinterpretText(n, integerType)
	case "decimal":
		const defaultPrecision, maxLiteralDigits = 10, 20
		precision := *cmp.Or(target.Length, new(defaultPrecision))
		scale := *cmp.Or(target.Scale, new(0))
		n := c.parseNumber(c.compile(argument), decimalLiteralPattern.Match, valueType{kind: decimalKind, integerDigits: maxLiteralDigits, scale: maxLiteralDigits})
		n = c.roundNumber("round", n, scale)
		n.integerDigits = precision - scale
		c.requireSupported(scale <= maxDecimalScale && n.integerDigits > 0)
		// The source replaces a larger value with the type's maximum.
		return c.restrictDomain(n, func(text []byte) bool {
			whole, _, _ := bytes.Cut(bytes.TrimPrefix(text, []byte("-")), []byte("."))
			return len(whole) <= precision-scale
		})
	}
	return c.rejectExpression()
}

// parseNumber reads n as a value of numberType if it is text, which must satisfy isNumber.
func (c *compiler) parseNumber(n node, isNumber func([]byte) bool, numberType valueType) node {
	if n.kind != textKind {
		return n
	}
	c.requireSupported(!n.mayBeLabel)
	return c.reinterpretText(c.restrictDomain(n, isNumber), numberType)
}
