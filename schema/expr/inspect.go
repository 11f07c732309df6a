package expr

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

// Analysis describes a deterministic expression on one row. It is immutable.
type Analysis struct {
	// SQL is the expression without comments, so that it can be embedded in a statement.
	SQL string
	// Columns lists the columns that it reads, once each.
	Columns []string

	tree sqlparser.Expr
	// convertsEpochs is set if it converts between a local time and a Unix time.
	convertsEpochs bool
}

// RefusalError says why an expression is not a deterministic function of one row.
type RefusalError struct {
	// Offset is that of the construct's first byte in the expression.
	Offset int
	Reason string
	// Rewrite is empty if there is no equivalent.
	Rewrite string
}

func (e *RefusalError) Error() string {
	if e.Rewrite == "" {
		return e.Reason
	}
	return e.Reason + "; " + e.Rewrite
}

// Inspect checks that sql, which names columns without a qualifier, is a deterministic function of
// one row. It does no I/O, and does not check types. The error is a *RefusalError.
func Inspect(sql string) (*Analysis, error) {
	if len(sql) > maxLength {
		return nil, &RefusalError{Offset: maxLength, Reason: fmt.Sprintf("the expression has %d bytes and the limit is %d", len(sql), maxLength), Rewrite: "shorten it"}
	}
	if !utf8.ValidString(sql) {
		return nil, &RefusalError{Reason: "the expression is not UTF-8", Rewrite: "save the configuration file in that encoding"}
	}
	text, err := readExpressionText(sql)
	if err != nil {
		return nil, err
	}
	tree, err := parseTree(text)
	if err != nil {
		return nil, err
	}
	resolver := columnResolver{text: text}
	if err := resolver.visit(tree, nil); err != nil {
		return nil, err
	}
	convertsEpochs := slices.ContainsFunc(text.tokens, func(token sqltoken.Token) bool { return token.Is("FROM_UNIXTIME", "UNIX_TIMESTAMP") })
	return &Analysis{SQL: text.normalized, Columns: resolver.columns, tree: tree, convertsEpochs: convertsEpochs}, nil
}

// expressionText holds the tokens of an expression, whose offsets refer to the original text.
type expressionText struct {
	tokens []sqltoken.Token
	// normalized has no comments. normalizedOffsets are the offsets of tokens in it.
	normalized        string
	normalizedOffsets []int
}

// readExpressionText refuses the constructs that their tokens identify.
func readExpressionText(sql string) (*expressionText, error) {
	text := &expressionText{}
	var normalized strings.Builder
	var previous sqltoken.Token
	previousEnd := 0
	depth := 0
	scanner := sqltoken.NewScanner(sql, sqltoken.Options{})
	for ; ; scanner.ReadToken() {
		if scanner.Err != nil {
			return nil, &RefusalError{Offset: scanner.Offset, Reason: scanner.Err.Error()}
		}
		gap := sql[previousEnd:scanner.Offset]
		if match := executableCommentPattern.FindStringIndex(gap); match != nil {
			return nil, &RefusalError{Offset: previousEnd + match[0], Reason: "an executable comment is not allowed", Rewrite: "write its contents without the comment"}
		}
		depth += getDepthChange(scanner.Token)
		if err := checkDepth(scanner.Token, depth); err != nil {
			return nil, err
		}
		if scanner.Kind == sqltoken.End {
			text.normalized = normalized.String()
			return text, nil
		}
		if err := checkToken(previous, scanner); err != nil {
			return nil, err
		}
		// With a space before its parenthesis, the server reads a name such as TRIM as a stored function.
		if gap != "" && previousEnd > 0 && (!scanner.Is("(") || !isBuiltInFunction(previous)) {
			normalized.WriteByte(' ')
		}
		text.tokens = append(text.tokens, scanner.Token)
		text.normalizedOffsets = append(text.normalizedOffsets, normalized.Len())
		previous = scanner.Token
		previousEnd = scanner.GetEndOffset()
		normalized.WriteString(sql[scanner.Offset:previousEnd])
	}
}

var executableCommentPattern = regexp.MustCompile(`/\*M?!`)

func getDepthChange(token sqltoken.Token) int {
	switch {
	case token.Is("("):
		return 1
	case token.Is(")"):
		return -1
	}
	return 0
}

func checkDepth(token sqltoken.Token, depth int) error {
	switch {
	case depth > maxDepth:
		return &RefusalError{Offset: token.Offset, Reason: fmt.Sprintf("parentheses are nested more than %d deep", maxDepth), Rewrite: "flatten the expression"}
	case depth < 0, token.Kind == sqltoken.End && depth > 0:
		return &RefusalError{Offset: token.Offset, Reason: "the parentheses are not balanced"}
	}
	return nil
}

func isBuiltInFunction(token sqltoken.Token) bool {
	name := strings.ToLower(token.Text)
	return token.Kind == sqltoken.Word && (deterministicFunctions[name] || aggregateFunctions[name])
}

// checkToken checks the token at which scanner is positioned.
func checkToken(previous sqltoken.Token, scanner sqltoken.Scanner) error {
	token := scanner.Token
	scanner.ReadToken()
	refuse := func(reason, rewrite string) error {
		return &RefusalError{Offset: token.Offset, Reason: reason, Rewrite: rewrite}
	}
	switch {
	case token.Is("@"):
		return refuse("a variable (@) is not allowed", "write its value")
	case token.Is("?", ":"):
		return refuse("a parameter ("+token.Text+") is not allowed", "write its value")
	case token.Is(";", "{", "\\"), token.Is("/") && scanner.Is("/", "*"):
		return refuse(fmt.Sprintf("%q is not allowed here", token.Text), "write one expression")
	case token.Is("||"):
		return refuse("the meaning of || depends on sql_mode", "write OR, or CONCAT()")
	case token.Is("NEXT", "PREVIOUS") && scanner.IsAt("VALUE", "FOR"):
		return refuse("a sequence returns a different value each time", "store the value in a column")
	case token.Is("UNIX_TIMESTAMP") && scanner.IsAt("(", ")"):
		return refuse("UNIX_TIMESTAMP() "+clockRefusal.reason, clockRefusal.rewrite)
	case token.IsName() && scanner.Is("("), token.Is(bareFunctions...) && !previous.Is("."):
		isQualified := previous.Is(".") || token.Kind == sqltoken.Name
		return checkFunctionName(token, isQualified)
	}
	return nil
}

func checkFunctionName(token sqltoken.Token, isQualified bool) error {
	name := strings.ToLower(token.Text)
	if !isQualified && (isBuiltInFunction(token) || keywordsBeforeParenthesis[name]) {
		return nil
	}
	for _, group := range refusals {
		if group.names[name] && !isQualified {
			return &RefusalError{Offset: token.Offset, Reason: strings.ToUpper(name) + "() " + group.reason, Rewrite: group.rewrite}
		}
	}
	return &RefusalError{
		Offset:  token.Offset,
		Reason:  fmt.Sprintf("%.64s() is not a deterministic built-in function, and a stored function can change with no event in the binlog", token.Text),
		Rewrite: "write its body as an expression, or store its result in a column",
	}
}

// treeParser has no state, and is safe for concurrent use.
var treeParser, _ = sqlparser.New(sqlparser.Options{})

var syntaxErrorPattern = regexp.MustCompile(`at position (\d+)`)

func parseTree(text *expressionText) (sqlparser.Expr, error) {
	if len(text.tokens) == 0 {
		return nil, &RefusalError{Reason: "the expression is empty"}
	}
	// The parentheses exclude an alias and a clause after the expression.
	tree, err := treeParser.ParseExpr("(" + text.normalized + ")")
	if _, isList := tree.(sqlparser.ValTuple); isList {
		return nil, &RefusalError{Offset: text.findOffset(","), Reason: "a list of values is not allowed", Rewrite: "write one expression"}
	}
	if err == nil && text.tokens[0].Is("SELECT", "WITH") {
		return nil, &RefusalError{Offset: text.tokens[0].Offset, Reason: "a subquery needs parentheses"}
	}
	if err == nil {
		return tree, nil
	}
	index := len(text.tokens)
	if match := syntaxErrorPattern.FindStringSubmatch(err.Error()); match != nil {
		// The position counts from 1, and follows the token.
		position, _ := strconv.Atoi(match[1])
		index, _ = slices.BinarySearch(text.normalizedOffsets, position-1-len("select ("))
	}
	token := text.tokens[max(index-1, 0)]
	return nil, &RefusalError{Offset: token.Offset, Reason: fmt.Sprintf("syntax error near %.64q", token.Text), Rewrite: "if it is a column's name, write it in backticks"}
}

// findOffset returns the offset of the first token outside a string that equals word, or 0.
func (t *expressionText) findOffset(word string) int {
	for _, token := range t.tokens {
		if token.Kind != sqltoken.String && strings.EqualFold(token.Text, word) {
			return token.Offset
		}
	}
	return 0
}
