package evaluator

import (
	"bytes"
	"math/big"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"
)

// Servers round an exact quotient to its scale at different points: MySQL 9 at once, and the others
// at the end, after computing with up to 17 more digits. So a quotient is supported only as the
// result of the expression, or as the argument of a rounding function.

// decimalWordDigits is the number of digits in a word of a server's DECIMAL.
const decimalWordDigits = 9

// quotientRounding says how divideDecimals removes the digits beyond the scale.
type quotientRounding uint8

const (
	towardZero quotientRounding = iota
	awayFromZero
	halfAwayFromZero
)

func (c *compiler) newQuotient(dividend, divisor node, rounding quotientRounding) node {
	resultType := valueType{kind: decimalKind, integerDigits: dividend.integerDigits + divisor.scale, scale: dividend.scale + c.settings.DivPrecisionIncrement}
	for _, n := range []node{dividend, divisor} {
		c.requireSupported(n.isExact() && !n.hasHiddenDigits && !n.hasUnknownScale())
	}
	c.requireSupported(c.settings.DivPrecisionIncrement > 0 && resultType.integerDigits+resultType.scale+2*decimalWordDigits <= maxDecimalDigits && resultType.scale <= maxDecimalScale)
	divide := func(dst []byte, arguments [][]byte) ([]byte, bool) {
		return divideDecimals(dst, arguments[0], arguments[1], resultType.scale, rounding)
	}
	return c.newCallNode(step{function: divide}, resultType, dividend, divisor)
}

// compileQuotient returns the quotient as the source sends it.
func (c *compiler) compileQuotient(dividend, divisor node) node {
	n := c.newQuotient(dividend, divisor, halfAwayFromZero)
	if n.scale%decimalWordDigits == 0 {
		// The source may have no further digit to round by.
		n = c.requireEqual(n, c.newQuotient(dividend, divisor, towardZero))
	}
	n.hasHiddenDigits = true
	n.hasUnknownText = true
	return n
}

// roundQuotient applies a rounding function to both bounds of the value that any server has for division.
func (c *compiler) roundQuotient(name string, division *sqlparser.BinaryExpr, scale int) node {
	dividend := c.compile(division.Left)
	divisor := c.compile(division.Right)
	lowerBound := c.newQuotient(dividend, divisor, towardZero)
	c.requireSupported(scale < lowerBound.scale)
	return c.requireEqual(c.roundNumber(name, lowerBound, scale), c.roundNumber(name, c.newQuotient(dividend, divisor, awayFromZero), scale))
}

// requireEqual restricts a to the rows in which b has the same text.
func (c *compiler) requireEqual(a, b node) node {
	return c.newCallNode(step{function: func(_ []byte, arguments [][]byte) ([]byte, bool) {
		return arguments[0], bytes.Equal(arguments[0], arguments[1])
	}}, a.valueType, a, b)
}

// divideDecimals appends the quotient with scale fractional digits, which must be positive. Division by zero gives NULL.
func divideDecimals(dst, dividendText, divisorText []byte, scale int, rounding quotientRounding) ([]byte, bool) {
	dividendWhole, dividendFraction, _ := strings.Cut(string(dividendText), ".")
	divisorWhole, divisorFraction, _ := strings.Cut(string(divisorText), ".")
	dividend, isDividendValid := new(big.Int).SetString(dividendWhole+dividendFraction+strings.Repeat("0", scale+len(divisorFraction)), 10)
	divisor, isDivisorValid := new(big.Int).SetString(divisorWhole+divisorFraction+strings.Repeat("0", len(dividendFraction)), 10)
	if !isDividendValid || !isDivisorValid || divisor.Sign() == 0 {
		return nil, isDividendValid && isDivisorValid
	}
	isNegative := dividend.Sign()*divisor.Sign() < 0
	quotient, remainder := dividend.QuoRem(dividend.Abs(dividend), divisor.Abs(divisor), new(big.Int))
	if rounding == awayFromZero && remainder.Sign() > 0 || rounding == halfAwayFromZero && remainder.Lsh(remainder, 1).Cmp(divisor) >= 0 {
		quotient.Add(quotient, big.NewInt(1))
	}
	if isNegative && quotient.Sign() > 0 {
		dst = append(dst, '-')
	}
	digits := quotient.String()
	digits = strings.Repeat("0", max(scale+1-len(digits), 0)) + digits
	point := len(digits) - scale
	return append(append(append(dst, digits[:point]...), '.'), digits[point:]...), true
}
