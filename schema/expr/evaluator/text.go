package evaluator

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/value"
)

const (
	// maxPosition is below the positions and lengths that servers treat differently.
	maxPosition = math.MaxInt16
	// maxSearchCost bounds the product of the sizes of a text and of a pattern or a replacement.
	maxSearchCost = 4 * maxValueSize
)

// textType is the part of a valueType that describes text.
type textType struct {
	// collation is "" if it is not known.
	collation string
	// isCoercible is set for a literal or a converted number, which takes the collation of a column.
	isCoercible bool
	// hasOtherCharset is set if the source's bytes may differ from UTF-8, outside ASCII.
	hasOtherCharset bool
	// mayBeLabel is set for an ENUM or a SET, which converts to the number of its label.
	mayBeLabel bool
}

// getGeneratedTextType returns the type of a literal, or of the text that a function generates.
func (c *compiler) getGeneratedTextType() valueType {
	return valueType{kind: textKind, textType: textType{collation: c.settings.Collation, isCoercible: true}}
}

// mergeTextTypes returns the type of text that is made from nodes.
func mergeTextTypes(nodes []node) valueType {
	var merged textType
	hasType := false
	for _, n := range nodes {
		switch {
		case n.kind == nullKind:
			continue
		case !hasType || merged.isCoercible && !n.isCoercible:
			merged.collation = n.collation
			merged.isCoercible = n.isCoercible
		case !n.isCoercible && n.collation != merged.collation:
			merged.collation = ""
		}
		hasType = true
		merged.hasOtherCharset = merged.hasOtherCharset || n.hasOtherCharset
		merged.mayBeLabel = merged.mayBeLabel || n.mayBeLabel
	}
	return valueType{kind: textKind, textType: merged}
}

func (c *compiler) compileText(tree sqlparser.Expr) node {
	n := c.compileRaw(tree)
	if column := c.findOperand(tree); column != nil && n.kind != integerKind {
		n = c.guardOperand(n, column)
	}
	return c.convertToText(n)
}

func (c *compiler) convertToText(n node) node {
	c.requireSupported(!n.hasUnknownText && n.kind != binaryKind && n.kind != nullKind)
	switch n.kind {
	case textKind:
		return n
	case jsonKind:
		return c.restrictJSONText(c.reinterpretText(n, valueType{kind: textKind, textType: n.textType}))
	case decimalKind:
		n = c.excludeComputedZero(n)
	default:
	}
	return c.reinterpretText(n, c.getGeneratedTextType())
}

// excludeComputedZero restricts a decimal to the values whose text is certain. Servers differ on the sign of a computed zero.
func (c *compiler) excludeComputedZero(n node) node {
	cell := c.materializeCell(n)
	n = c.newCellNode(cell, n.valueType)
	if cell < len(c.operands) || c.isConstant[cell] {
		return n
	}
	return c.restrictDomain(n, isNotZero)
}

func isASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf })
}

// compileBytes returns a node that has the bytes that the source has for tree.
func (c *compiler) compileBytes(tree sqlparser.Expr) node {
	n := c.compile(tree)
	if n.kind == binaryKind {
		return n
	}
	n = c.convertToText(n)
	if n.hasOtherCharset {
		return c.restrictDomain(n, isASCII)
	}
	return n
}

func (c *compiler) listTextFunctions() []functionGroup {
	return []functionGroup{
		{"concat concat_ws", 1, maxNodeCount, c.compileConcatenation},
		{"lower lcase upper ucase", 1, 1, c.compileCaseMapping},
		{"replace", 3, 3, c.compileReplace},
		{"substring_index", 3, 3, c.compileSubstringIndex},
		{"left right", 2, 2, func(name string, arguments []sqlparser.Expr) node {
			text := c.compileText(arguments[0])
			return node{tree: newEngineCall(name, text, newIntegerLiteral(c.requireInteger(arguments[1], 0, maxPosition))), valueType: text.valueType}
		}},
		{"lpad rpad", 3, 3, func(name string, arguments []sqlparser.Expr) node {
			text := c.compileText(arguments[0])
			length := newIntegerLiteral(c.requireInteger(arguments[1], 1, maxPosition))
			c.requireSupported(isASCII([]byte(c.requireString(arguments[2]))))
			return node{tree: newEngineCall(name, text, length, c.compile(arguments[2])), valueType: text.valueType}
		}},
		{"char_length character_length", 1, 1, func(name string, arguments []sqlparser.Expr) node {
			return node{tree: newEngineCall(name, c.compileText(arguments[0])), valueType: integerType}
		}},
		{"length octet_length", 1, 1, func(name string, arguments []sqlparser.Expr) node {
			return node{tree: newEngineCall(name, c.compileBytes(arguments[0])), valueType: integerType}
		}},
		{"crc32", 1, 1, func(name string, arguments []sqlparser.Expr) node {
			return castToSigned(newEngineCall(name, c.compileBytes(arguments[0])))
		}},
		{"md5 sha sha1", 1, 1, func(name string, arguments []sqlparser.Expr) node {
			return node{tree: newEngineCall(name, c.compileBytes(arguments[0])), valueType: c.getGeneratedTextType()}
		}},
		{"sha2", 2, 2, func(name string, arguments []sqlparser.Expr) node {
			bitCount := c.requireInteger(arguments[1], 224, 512)
			c.requireSupported(slices.Contains([]int{224, 256, 384, 512}, bitCount))
			return node{tree: newEngineCall(name, c.compileBytes(arguments[0]), newIntegerLiteral(bitCount)), valueType: c.getGeneratedTextType()}
		}},
		{"hex", 1, 1, c.compileHex},
		{"unhex", 1, 1, func(name string, arguments []sqlparser.Expr) node {
			return node{tree: newEngineCall(name, c.compileBytes(arguments[0])), valueType: valueType{kind: binaryKind}}
		}},
		{"bin_to_uuid", 1, 1, func(name string, arguments []sqlparser.Expr) node {
			return node{tree: newEngineCall(name, c.compileBytes(arguments[0])), valueType: valueType{kind: textKind}}
		}},
	}
}

func (c *compiler) compileHex(name string, arguments []sqlparser.Expr) node {
	n := c.compile(arguments[0])
	c.requireSupported(n.kind == integerKind || n.kind == binaryKind || n.kind == textKind)
	if n.hasOtherCharset {
		n = c.restrictDomain(n, isASCII)
	}
	// As a cell, the result is limited in size.
	return c.reinterpretText(node{tree: newEngineCall(name, n), valueType: n.valueType}, c.getGeneratedTextType())
}

func (c *compiler) compileConcatenation(name string, arguments []sqlparser.Expr) node {
	parts := make([]node, len(arguments))
	for i, argument := range arguments {
		parts[i] = c.compileText(argument)
	}
	resultType := mergeTextTypes(parts)
	if name == "concat" {
		// The engine would allocate.
		return c.newCallNode(step{function: concatenateArguments}, resultType, parts...)
	}
	// As a cell, the result is limited in size.
	return c.reinterpretText(node{tree: newEngineCall(name, parts...), valueType: resultType}, resultType)
}

func concatenateArguments(dst []byte, arguments [][]byte) ([]byte, bool) {
	for _, argument := range arguments {
		dst = append(dst, argument...)
		if len(dst) > maxValueSize {
			return nil, false
		}
	}
	return dst, true
}

func (c *compiler) compileSubstring(substring *sqlparser.SubstrExpr) node {
	text := c.compileText(substring.Name)
	tree := &sqlparser.SubstrExpr{Name: text.tree, From: newIntegerLiteral(c.requireInteger(substring.From, -maxPosition, maxPosition)).tree}
	if substring.To != nil {
		tree.To = newIntegerLiteral(c.requireInteger(substring.To, 0, maxPosition)).tree
	}
	return node{tree: tree, valueType: text.valueType}
}

// compileTrim does not use the engine, which removes a prefix or a suffix only once.
func (c *compiler) compileTrim(trim *sqlparser.TrimFuncExpr) node {
	text := c.compileText(trim.StringArg)
	character := " "
	if trim.TrimArg != nil {
		character = c.requireString(trim.TrimArg)
		c.requireSupported(len(character) == 1)
	}
	trimSides := bytes.Trim
	switch {
	case trim.TrimFuncType == sqlparser.LTrimType || trim.Type == sqlparser.LeadingTrimType:
		trimSides = bytes.TrimLeft
	case trim.TrimFuncType == sqlparser.RTrimType || trim.Type == sqlparser.TrailingTrimType:
		trimSides = bytes.TrimRight
	}
	return c.transformText(c.restrictSearch(text), text.valueType, func(dst, text []byte) ([]byte, bool) { return append(dst, trimSides(text, character)...), true })
}

// restrictSearch excludes the text in which the source may match a byte of a multibyte character.
func (c *compiler) restrictSearch(text node) node {
	if text.hasOtherCharset {
		return c.restrictDomain(text, isASCII)
	}
	return text
}

func (c *compiler) compileReplace(_ string, arguments []sqlparser.Expr) node {
	texts := []node{c.restrictSearch(c.compileText(arguments[0])), c.compileText(arguments[1]), c.excludeNull(c.compileText(arguments[2]))}
	replace := func(dst []byte, arguments [][]byte) ([]byte, bool) {
		text, pattern, replacement := arguments[0], arguments[1], arguments[2]
		if len(pattern) == 0 || len(text)*len(replacement) > maxSearchCost {
			return nil, false
		}
		return append(dst, bytes.ReplaceAll(text, pattern, replacement)...), true
	}
	// Servers differ on whether the other arguments decide the character set.
	resultType := mergeTextTypes(texts)
	c.requireSupported(resultType.textType == texts[0].textType)
	return c.newCallNode(step{function: replace}, resultType, texts...)
}

func (c *compiler) compileSubstringIndex(_ string, arguments []sqlparser.Expr) node {
	text := c.restrictSearch(c.compileText(arguments[0]))
	delimiter := []byte(c.requireString(arguments[1]))
	count := c.requireInteger(arguments[2], -maxPosition, maxPosition)
	c.requireSupported(len(delimiter) == 1 && count != 0)
	return c.transformText(text, text.valueType, func(dst, text []byte) ([]byte, bool) {
		fields := bytes.Split(text, delimiter)
		if count > 0 {
			fields = fields[:min(count, len(fields))]
		} else {
			fields = fields[max(len(fields)+count, 0):]
		}
		return append(dst, bytes.Join(fields, delimiter)...), true
	})
}

// turkicCollationPattern matches the collations in which I is not the upper case of i.
var turkicCollationPattern = regexp.MustCompile(`turkish|_tr_|^latin5`)

// hasPortableCase reports whether every Unicode collation maps the case of r as Go does.
func hasPortableCase(r rune) bool {
	isWesternLetter := 'À' <= r && r <= 'þ' && r != 'ß'
	isCyrillicLetter := 'Ё' <= r && r <= 'џ' && r != 'Ѝ' && r != 'ѐ' && r != 'ѝ'
	return isWesternLetter || isCyrillicLetter || unicode.SimpleFold(r) == r && unicode.ToLower(r) == r && unicode.ToUpper(r) == r
}

func (c *compiler) compileCaseMapping(name string, arguments []sqlparser.Expr) node {
	text := c.compileText(arguments[0])
	c.requireSupported(!slices.ContainsFunc(c.operands, func(column value.Column) bool { return turkicCollationPattern.MatchString(column.Collation) }))
	return c.mapCase(text, strings.HasPrefix(name, "l"))
}

func (c *compiler) mapCase(text node, isLower bool) node {
	firstLetter, mapRune := byte('a'), unicode.ToUpper
	if isLower {
		firstLetter, mapRune = 'A', unicode.ToLower
	}
	return c.transformText(text, text.valueType, func(dst, source []byte) ([]byte, bool) {
		for i := 0; i < len(source); i++ {
			switch b := source[i]; {
			case b-firstLetter < 26:
				dst = append(dst, b^('a'-'A'))
			case b < utf8.RuneSelf:
				dst = append(dst, b)
			default:
				r, size := utf8.DecodeRune(source[i:])
				if text.hasOtherCharset || r == utf8.RuneError || !hasPortableCase(r) {
					return nil, false
				}
				dst = utf8.AppendRune(dst, mapRune(r))
				i += size - 1
			}
		}
		return dst, true
	})
}

// getComparisonCollation returns the collation in which the source compares nodes.
func (c *compiler) getComparisonCollation(nodes []node) string {
	merged := mergeTextTypes(nodes)
	for _, n := range nodes {
		c.requireSupported(n.kind == textKind)
	}
	c.requireSupported(merged.collation != "")
	return merged.collation
}

func (c *compiler) convertToTextKeys(nodes []node) []node {
	collation := c.getComparisonCollation(nodes)
	if c.err != nil {
		return nodes
	}
	appendKey, err := c.metadata.NewSortKeyEncoder(collation)
	c.requireSupported(err == nil)
	for i, n := range nodes {
		nodes[i] = c.transformText(n, valueType{kind: binaryKind}, appendKey)
	}
	return nodes
}

func isPrintableASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(b byte) bool { return b < ' ' || b > '~' })
}

// compileLike matches bytes. Outside a binary collation that is exact only for printable ASCII, in one case.
func (c *compiler) compileLike(like *sqlparser.ComparisonExpr) sqlparser.Expr {
	operands := []node{c.compileText(like.Left), c.compile(like.Right)}
	collation := c.getComparisonCollation(operands)
	pattern := c.requireString(like.Right)
	c.requireSupported(like.Escape == nil && expr.IsSimpleCollation(collation))
	matcher, isValid := compileLikePattern(pattern)
	c.requireSupported(isValid && (strings.HasSuffix(collation, "_bin") || isPrintableASCII([]byte(pattern))))
	text := operands[0]
	if !strings.HasSuffix(collation, "_bin") {
		text = c.restrictDomain(text, isPrintableASCII)
	}
	if strings.HasSuffix(collation, "_ci") {
		text = c.mapCase(text, true)
		matcher, _ = compileLikePattern(strings.ToLower(pattern))
	}
	return c.transformText(text, booleanType, func(_, text []byte) ([]byte, bool) { return formatBoolean(matcher.Match(text)), true }).tree
}

// compileLikePattern converts pattern to a regular expression, whose matching takes linear time.
func compileLikePattern(pattern string) (matcher *regexp.Regexp, isValid bool) {
	var source strings.Builder
	isEscaped := false
	for _, r := range pattern {
		switch {
		case r == '%' && !isEscaped:
			source.WriteString(".*")
		case r == '_' && !isEscaped:
			source.WriteString(".")
		case r != '\\' || isEscaped:
			source.WriteString(regexp.QuoteMeta(string(r)))
		}
		isEscaped = r == '\\' && !isEscaped
	}
	matcher, err := regexp.Compile(`(?s)^` + source.String() + `$`)
	return matcher, err == nil && !isEscaped
}
