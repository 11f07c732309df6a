package evaluator

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/replicatord/replicatord/schema/value"
)

var (
	jsonType         = valueType{kind: jsonKind}
	timeOfDayPattern = regexp.MustCompile(`^-?[0-2]\d:`)
)

func (c *compiler) compileJSONFunction(call sqlparser.Expr) node {
	functions := c.settings.JSON
	switch call := call.(type) {
	case *sqlparser.JSONExtractExpr:
		if c.requireSupported(len(call.PathList) == 1) {
			return c.compileExtraction(call.JSONDoc, c.requireString(call.PathList[0]), true)
		}
	case *sqlparser.JSONUnquoteExpr:
		_, isExtraction := call.JSONValue.(*sqlparser.JSONExtractExpr)
		c.requireSupported(isExtraction)
		text := c.transformText(c.compile(call.JSONValue), valueType{kind: textKind, textType: textType{collation: c.settings.JSONCollation}}, func(dst, doc []byte) ([]byte, bool) {
			text := functions.AppendUnquoted(dst, doc)
			return text, utf8.Valid(text)
		})
		return c.restrictJSONText(text)
	case *sqlparser.JSONValueExpr:
		c.requireSupported(call.ReturningType == nil && call.EmptyOnResponse == nil && call.ErrorOnResponse == nil)
		return c.restrictJSONText(c.compileJSONValue(c.compileExtraction(call.JSONDoc, c.requireString(call.Path), false)))
	case *sqlparser.JSONAttributesExpr:
		c.requireSupported(call.Type == sqlparser.LengthAttributeType)
		return c.compileJSONLength(call.JSONDoc, call.Path)
	case *sqlparser.JSONArrayExpr:
		return c.compileContainer("[]", make([]string, len(call.Params)), call.Params)
	case *sqlparser.JSONObjectExpr:
		return c.compileJSONObject(call)
	}
	return c.rejectExpression()
}

// restrictJSONText restricts n to ASCII if the source may convert it to the character set of another operand.
func (c *compiler) restrictJSONText(n node) node {
	hasOtherCharset := slices.ContainsFunc(c.operands, func(column value.Column) bool {
		return column.Charset != "" && column.Charset != "utf8mb4" || getColumnType(column).kind == binaryKind
	})
	if hasOtherCharset {
		return c.restrictDomain(n, isASCII)
	}
	return n
}

func (c *compiler) compileExtraction(document sqlparser.Expr, path string, allowsWildcard bool) node {
	doc := c.compile(document)
	pattern, isValid := value.ParseJSONPattern(path)
	// MySQL would first sort the keys of a text, and format its numbers.
	isDocument := doc.kind == jsonKind || doc.kind == textKind && c.settings.IsMariaDB
	c.requireSupported(isValid && isDocument && !doc.hasOtherCharset && (allowsWildcard || !pattern.HasWildcard))
	functions := c.settings.JSON
	return c.transformText(doc, jsonType, func(dst, doc []byte) ([]byte, bool) { return functions.Extract(dst, doc, pattern) })
}

// compileJSONLength takes a nil path for the whole document.
func (c *compiler) compileJSONLength(document, path sqlparser.Expr) node {
	pathText := "$"
	if path != nil {
		pathText = c.requireString(path)
	}
	return c.transformText(c.compileExtraction(document, pathText, false), countType, c.settings.JSON.AppendLength)
}

// maxJSONValueLength is the length above which MySQL's JSON_VALUE returns NULL.
const maxJSONValueLength = 512

// compileJSONValue supports strings and integers. Servers differ on the other values.
func (c *compiler) compileJSONValue(extracted node) node {
	functions := c.settings.JSON
	return c.transformText(extracted, valueType{kind: textKind}, func(dst, doc []byte) ([]byte, bool) {
		text := functions.AppendUnquoted(dst, doc)
		isString := doc[0] == '"' && utf8.Valid(text) && !bytes.HasPrefix(text, []byte("base64:"))
		return text, len(text) <= maxJSONValueLength && (isString || integerLiteralPattern.Match(doc))
	})
}

func (c *compiler) compileJSONObject(object *sqlparser.JSONObjectExpr) node {
	members := slices.Clone(object.Params)
	getKey := func(member *sqlparser.JSONObjectParam) string { return c.requireString(member.Key) }
	if !c.settings.IsMariaDB {
		slices.SortFunc(members, func(a, b *sqlparser.JSONObjectParam) int {
			return cmp.Or(cmp.Compare(len(getKey(a)), len(getKey(b))), cmp.Compare(getKey(a), getKey(b)))
		})
	}
	var prefixes []string
	var values []sqlparser.Expr
	for _, member := range members {
		quoted, isExact := c.settings.JSON.AppendString(nil, []byte(getKey(member)))
		prefix := string(quoted) + ": "
		c.requireSupported(isExact && !slices.Contains(prefixes, prefix))
		prefixes = append(prefixes, prefix)
		values = append(values, member.Value)
	}
	return c.compileContainer("{}", prefixes, values)
}

// maxContainerDepth keeps a container within every server's limit on nesting.
const maxContainerDepth = 30

// compileContainer returns the JSON array or object that has each of values after its prefix.
func (c *compiler) compileContainer(brackets string, prefixes []string, values []sqlparser.Expr) node {
	elements := make([]node, len(values))
	resultType := jsonType
	for i, tree := range values {
		elements[i] = c.compileJSONElement(tree)
		resultType.hasOtherCharset = resultType.hasOtherCharset || elements[i].hasOtherCharset && c.settings.IsMariaDB
	}
	joinElements := func(dst []byte, arguments [][]byte) ([]byte, bool) {
		dst = append(dst, brackets[0])
		for i, element := range arguments {
			if i > 0 {
				dst = append(dst, ", "...)
			}
			if element == nil {
				element = []byte("null")
			}
			dst = append(append(dst, prefixes[i]...), element...)
		}
		return append(dst, brackets[1]), true
	}
	container := c.newCallNode(step{function: joinElements, acceptsNull: true}, resultType, elements...)
	if c.settings.IsMariaDB && (brackets == "{}" || len(values) > 1) {
		return c.restrictJSONText(container)
	}
	return container
}

// compileJSONElement returns the node that has the JSON text of tree, or NULL.
func (c *compiler) compileJSONElement(tree sqlparser.Expr) node {
	n := c.compileRaw(tree)
	column := c.findOperand(tree)
	functions := c.settings.JSON
	isMariaDB := c.settings.IsMariaDB
	if column != nil && (n.hasUnknownText || n.kind == binaryKind) {
		return c.compileColumnElement(n, column)
	}
	// MySQL 5.7 converts the result of NULLIF to a boolean, also through IF and COALESCE.
	c.requireSupported(!n.hasUnknownText && (c.settings.Release != "5.7" || !strings.Contains(strings.ToLower(sqlparser.String(tree)), "nullif(")))
	switch {
	case n.kind == nullKind, n.kind == integerKind && !n.isBoolean:
		return n
	case n.kind == integerKind:
		return c.transformText(n, jsonType, func(dst, text []byte) ([]byte, bool) { return strconv.AppendBool(dst, text[0] == '1'), true })
	case n.kind == decimalKind:
		return c.excludeComputedZero(n)
	case n.kind == jsonKind:
		return c.restrictDomain(n, isShallow)
	case n.kind == dateTimeKind && !isMariaDB:
		n = c.transformText(n, n.valueType, func(dst, text []byte) ([]byte, bool) { return appendWithFraction(dst, text, maxFraction), true })
	case n.kind == timeKind && !isMariaDB:
		padding := ".000000"[min(n.scale, 1)+n.scale:]
		// MySQL 5.7 keeps only five bits of the hour.
		n = c.restrictDomain(n, timeOfDayPattern.Match)
		n = c.transformText(n, n.valueType, func(dst, text []byte) ([]byte, bool) { return append(append(dst, text...), padding...), true })
	}
	// MariaDB may treat text that is made from JSON as JSON.
	c.requireSupported(n.kind != binaryKind && (n.kind != textKind || !isMariaDB || n.collation != ""))
	return c.transformText(n, n.valueType, func(dst, text []byte) ([]byte, bool) {
		quoted, isExact := functions.AppendString(dst, text)
		return quoted, isExact && utf8.Valid(text)
	})
}

// isShallow reports whether doc has fewer than maxContainerDepth unclosed brackets at each offset, counting those in strings.
func isShallow(doc []byte) bool {
	depth := 0
	for _, b := range doc {
		switch b {
		case '[', '{':
			depth++
		case ']', '}':
			depth = max(depth-1, 0)
		}
		if depth >= maxContainerDepth {
			return false
		}
	}
	return true
}

// opaqueColumnTypes has the column types that MySQL converts to a base64 string.
var opaqueColumnTypes = map[string]byte{
	"binary": mysql.MYSQL_TYPE_STRING, "varbinary": mysql.MYSQL_TYPE_VARCHAR, "tinyblob": mysql.MYSQL_TYPE_TINY_BLOB,
	"blob": mysql.MYSQL_TYPE_BLOB, "mediumblob": mysql.MYSQL_TYPE_MEDIUM_BLOB, "longblob": mysql.MYSQL_TYPE_LONG_BLOB,
}

// compileColumnElement is compileJSONElement for a column whose JSON value does not follow from its text.
func (c *compiler) compileColumnElement(n node, column *value.Column) node {
	functions := c.settings.JSON
	length, _ := column.ParseSize()
	isMariaDB := c.settings.IsMariaDB
	isZerofill := strings.Contains(column.Definition, "zerofill")
	isFloat := column.Type == "float" || column.Type == "double"
	var convert func(dst, text []byte) ([]byte, bool)
	switch {
	case isFloat && !isMariaDB, n.kind == doubleKind && column.Type == "double" && !isZerofill:
		convert = func(dst, text []byte) ([]byte, bool) {
			number, err := strconv.ParseFloat(string(text), 64)
			return functions.AppendDouble(dst, number), err == nil
		}
	case n.kind == binaryKind && !isMariaDB:
		columnType := opaqueColumnTypes[column.Type]
		convert = func(dst, data []byte) ([]byte, bool) { return functions.AppendOpaque(dst, columnType, data), true }
	case column.Type == "bit" && !isMariaDB:
		convert = func(dst, text []byte) ([]byte, bool) {
			bits, err := strconv.ParseUint(string(text), 10, 64)
			data := binary.BigEndian.AppendUint64(nil, bits)
			return functions.AppendOpaque(dst, mysql.MYSQL_TYPE_BIT, data[len(data)-(length+7)/8:]), err == nil
		}
	case column.Type == "year" && c.settings.Release == "5.7":
		convert = func(dst, text []byte) ([]byte, bool) {
			return functions.AppendOpaque(dst, mysql.MYSQL_TYPE_YEAR, text), isNotZero(text)
		}
	case column.Type == "year":
		return c.restrictDomain(n, isNotZero)
	case n.kind == integerKind && isZerofill && !isMariaDB:
		return n
	case n.kind == binaryKind, column.Type == "uuid", strings.HasPrefix(column.Type, "inet"):
		convert = func(dst, data []byte) ([]byte, bool) {
			quoted, isExact := functions.AppendString(dst, data)
			return quoted, isExact && isASCII(data)
		}
	default:
		return c.rejectExpression()
	}
	return c.transformText(n, jsonType, convert)
}
