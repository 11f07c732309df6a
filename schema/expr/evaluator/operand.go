package evaluator

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/replicatord/replicatord/schema/value"
)

// getOperandOptions selects the encoding that Evaluator.readOperand reads. As a key, text is rejected
// if its conversion to UTF-8 loses a byte.
func getOperandOptions(column value.Column) value.Options {
	if column.Type == "float" || column.Type == "double" {
		return value.Options{Type: "double", KeepsNegativeZero: true}
	}
	return value.Options{Type: "string", IsKey: getColumnType(column).kind == textKind && !hasLabels(column)}
}

func hasLabels(column value.Column) bool { return column.Type == "enum" || column.Type == "set" }

func getColumnType(column value.Column) valueType {
	length, scale := column.ParseSize()
	isZerofill := strings.Contains(column.Definition, "zerofill")
	text := textType{collation: column.Collation, hasOtherCharset: column.Charset != "" && !strings.HasPrefix(column.Charset, "utf8")}
	switch column.Type {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		return valueType{kind: integerKind, integerDigits: maxIntegerDigits, mayBeUnsigned: strings.Contains(column.Definition, "unsigned"), hasUnknownText: isZerofill}
	case "bit":
		return valueType{kind: integerKind, integerDigits: maxIntegerDigits, mayBeUnsigned: true, hasUnknownText: true}
	case "decimal":
		return valueType{kind: decimalKind, integerDigits: length - scale, scale: scale, hasUnknownText: isZerofill}
	case "float", "double":
		// With a declared scale, values that are near each other count as equal.
		if !strings.Contains(column.Definition, ",") {
			return doubleType
		}
	case "date":
		return valueType{kind: dateKind}
	case "datetime", "timestamp":
		return valueType{kind: dateTimeKind, scale: length, isTimestamp: column.Type == "timestamp"}
	case "time":
		return valueType{kind: timeKind, scale: length}
	case "json":
		return valueType{kind: jsonKind, textType: textType{hasOtherCharset: text.hasOtherCharset}}
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return valueType{kind: binaryKind}
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set":
		if column.Collation != "" && column.Charset != "binary" && !wideCharsetPattern.MatchString(column.Charset) {
			text.mayBeLabel = hasLabels(column)
			return valueType{kind: textKind, textType: text}
		}
	}
	return valueType{kind: opaqueKind, hasUnknownText: true}
}

// wideCharsetPattern matches the character sets that do not store ASCII as ASCII.
var wideCharsetPattern = regexp.MustCompile(`^(ucs2|utf16|utf32)`)

// findOperand returns the column that tree is, or nil.
func (c *compiler) findOperand(tree sqlparser.Expr) *value.Column {
	if index := c.analysis.FindOperand(tree); index >= 0 {
		return &c.operands[index]
	}
	return nil
}

func (c *compiler) guardOperand(n node, column *value.Column) node {
	switch {
	case n.isDate():
		return c.restrictDomain(n, isRegularDate)
	case n.kind == textKind:
		// The source stores surrogates, and counts each as one character.
		return c.restrictDomain(n, utf8.Valid)
	case column.Type == "bigint" || column.Type == "bit":
		return c.restrictDomain(n, isSignedInteger)
	case n.kind == decimalKind && n.hasUnknownText:
		return c.rejectExpression()
	}
	return n
}

var (
	integerLiteralPattern = regexp.MustCompile(`^-?\d{1,18}$`)
	decimalLiteralPattern = regexp.MustCompile(`^-?(0|[1-9]\d{0,19})(?:\.(\d{1,20}))?$`)
)

func (c *compiler) compileLiteral(tree sqlparser.Expr) node {
	literal, isLiteral := tree.(*sqlparser.Literal)
	if !isLiteral {
		return newAmbiguousBoolean(c.newConstant(string(formatBoolean(tree == sqlparser.BoolVal(true))), booleanType).tree)
	}
	switch literal.Type {
	case sqlparser.StrVal:
		return c.newConstant(literal.Val, c.getGeneratedTextType())
	case sqlparser.IntVal, sqlparser.DecimalVal:
		return c.newNumber(literal.Val)
	case sqlparser.FloatVal:
		_, err := strconv.ParseFloat(literal.Val, 64)
		c.requireSupported(err == nil)
		return c.newConstant(literal.Val, doubleType)
	case sqlparser.DateVal, sqlparser.TimestampVal:
		return c.newDate(literal.Val)
	default:
		return c.rejectExpression()
	}
}

func (c *compiler) newNumber(text string) node {
	parts := decimalLiteralPattern.FindStringSubmatch(text)
	switch {
	case parts == nil:
		return c.rejectExpression()
	case integerLiteralPattern.MatchString(text):
		return c.newConstant(text, integerType)
	}
	c.requireSupported(parts[2] != "")
	return c.newConstant(text, valueType{kind: decimalKind, integerDigits: len(parts[1]), scale: len(parts[2])})
}

// findString returns the value of tree if it is a string literal.
func findString(tree sqlparser.Expr) (text string, isString bool) {
	literal, isLiteral := tree.(*sqlparser.Literal)
	if !isLiteral || literal.Type != sqlparser.StrVal {
		return "", false
	}
	return literal.Val, true
}

// requireString returns the value of tree, which must be a string literal that is not empty.
func (c *compiler) requireString(tree sqlparser.Expr) string {
	text, _ := findString(tree)
	c.requireSupported(text != "")
	return text
}

// requireInteger returns the value of tree, which must be an integer literal from lowest to highest.
func (c *compiler) requireInteger(tree sqlparser.Expr, lowest, highest int) int {
	number, err := strconv.Atoi(sqlparser.String(tree))
	c.requireSupported(err == nil && lowest <= number && number <= highest)
	return min(max(number, lowest), highest)
}

// newIntegerLiteral returns a literal, which some of the engine's functions need instead of a cell.
func newIntegerLiteral(number int) node {
	if number < 0 {
		return node{tree: &sqlparser.UnaryExpr{Operator: sqlparser.UMinusOp, Expr: newIntegerLiteral(-number).tree}, valueType: integerType}
	}
	return node{tree: sqlparser.NewIntLiteral(strconv.Itoa(number)), valueType: integerType}
}
