package schema

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/sqltoken"
	"github.com/replicatord/replicatord/schema/value"
)

var (
	// volatileFunctions are allowed by MariaDB in a virtual column, and not by MySQL.
	volatileFunctions = strings.Fields(`connection_id curdate current_role current_timestamp current_user curtime database
		encrypt found_rows last_insert_id now rand random_bytes row_count sys_guid sysdate user utc_date utc_time
		utc_timestamp uuid uuid_short uuid_v4 uuid_v7`)
	// localeSpecifierPattern matches the specifiers of DATE_FORMAT for the names of months and weekdays.
	localeSpecifierPattern = regexp.MustCompile(`%[abMW]`)
)

// AnalyzeVirtualColumns sets Column.Virtual for each VIRTUAL column of the table, from the output
// of SHOW CREATE TABLE. That quotes every column name, and uses one name for each function.
func (t *Table) AnalyzeVirtualColumns(showCreateTable string) {
	scanner := sqltoken.NewScanner(showCreateTable, sqltoken.Options{})
	scanner.SkipTo("(")
	for scanner.AcceptAny("(", ",") {
		index := t.FindColumn(scanner.Text)
		isColumn := scanner.Kind == sqltoken.Name && index >= 0
		if isColumn && scanner.SkipTo(",", ")", "GENERATED") && scanner.Accept("GENERATED", "ALWAYS", "AS") {
			expression := readGroup(&scanner)
			if scanner.Is("VIRTUAL") {
				t.Columns[index].Virtual = t.analyzeExpression(expression, t.Columns[index])
			}
		}
		scanner.SkipTo(",", ")")
	}
}

// readGroup consumes a parenthesized group, and returns its tokens with the parentheses.
func readGroup(scanner *sqltoken.Scanner) []sqltoken.Token {
	reader := *scanner
	scanner.Skip()
	var tokens []sqltoken.Token
	for reader.Kind != sqltoken.End && reader.Offset < scanner.Offset {
		tokens = append(tokens, reader.Token)
		reader.ReadToken()
	}
	return tokens
}

func (t *Table) analyzeExpression(tokens []sqltoken.Token, column value.Column) *value.VirtualExpression {
	result := &value.VirtualExpression{UsesTimeZone: column.Type == "timestamp"}
	returnsDate := column.IsDate()
	hasTextInput := false
	hasDateFormat := slices.ContainsFunc(tokens, func(token sqltoken.Token) bool { return token.Is("date_format") })
	for i, token := range tokens {
		index := t.FindColumn(token.Text)
		switch {
		case token.Kind == sqltoken.Name && index >= 0:
			input := t.Columns[index]
			addInput(result, input)
			hasTextInput = hasTextInput || input.Charset != "" || input.Type == "json"
			result.UsesTimeZone = result.UsesTimeZone || input.Type == "timestamp" && !isZoneIndependentUse(tokens, i)
		case token.Is("@"):
			result.VolatileFunction = "a variable"
		case token.Is(volatileFunctions...) && hasTokens(tokens, i+1, "("), hasTokens(tokens, i, "unix_timestamp", "(", ")"):
			result.VolatileFunction = strings.ToUpper(token.Text) + "()"
		case token.Is("from_unixtime"), token.Is("unix_timestamp") && !t.isTimestampArgument(tokens, i+2):
			result.UsesTimeZone = true
		case token.Is("dayname", "monthname"), hasDateFormat && token.Kind == sqltoken.String && localeSpecifierPattern.MatchString(token.Text):
			result.UsesLocale = true
		case token.Is("date", "datetime", "str_to_date"):
			returnsDate = true
		}
	}
	result.ParsesDates = result.ParsesDates || returnsDate && hasTextInput
	result.Function = t.findDateFunction(tokens)
	return result
}

// addInput adds the dependencies of the column input to expression.
func addInput(expression *value.VirtualExpression, input value.Column) {
	inner := cmp.Or(input.Virtual, &value.VirtualExpression{Inputs: []string{input.Name}})
	for _, name := range inner.Inputs {
		if !ContainsName(expression.Inputs, name) {
			expression.Inputs = append(expression.Inputs, name)
		}
	}
	expression.UsesTimeZone = expression.UsesTimeZone || inner.UsesTimeZone
	expression.UsesLocale = expression.UsesLocale || inner.UsesLocale
	expression.ParsesDates = expression.ParsesDates || inner.ParsesDates
	expression.VolatileFunction = cmp.Or(expression.VolatileFunction, inner.VolatileFunction)
}

// isZoneIndependentUse reports whether the TIMESTAMP at tokens[index] is only tested for NULL, or read as an epoch.
func isZoneIndependentUse(tokens []sqltoken.Token, index int) bool {
	isOnlyArgument := hasTokens(tokens, index-2, "isnull", "(") || hasTokens(tokens, index-2, "unix_timestamp", "(")
	return isOnlyArgument && hasTokens(tokens, index+1, ")") ||
		hasTokens(tokens, index+1, "is", "null") || hasTokens(tokens, index+1, "is", "not", "null")
}

// findDateFunction returns the value for VirtualExpression.Function.
func (t *Table) findDateFunction(tokens []sqltoken.Token) string {
	switch {
	case len(tokens) == 8 && hasTokens(tokens, 1, "cast", "(") && hasTokens(tokens, 4, "as", "date") && t.isStoredTimestamp(tokens[3]):
		return "date"
	case len(tokens) == 6 && tokens[1].Is("year", "month", "dayofmonth", "hour") && t.isStoredTimestamp(tokens[3]):
		return strings.ToLower(tokens[1].Text)
	}
	return ""
}

// isTimestampArgument reports whether tokens[index] is a stored TIMESTAMP column that ends an argument list.
func (t *Table) isTimestampArgument(tokens []sqltoken.Token, index int) bool {
	return hasTokens(tokens, index+1, ")") && t.isStoredTimestamp(tokens[index])
}

func (t *Table) isStoredTimestamp(token sqltoken.Token) bool {
	index := t.FindColumn(token.Text)
	return token.Kind == sqltoken.Name && index >= 0 && t.Columns[index].Type == "timestamp" && t.Columns[index].Virtual == nil
}

// hasTokens reports whether the keywords and symbols of sequence begin at tokens[start].
func hasTokens(tokens []sqltoken.Token, start int, sequence ...string) bool {
	end := start + len(sequence)
	return start >= 0 && end <= len(tokens) && slices.EqualFunc(tokens[start:end], sequence, func(token sqltoken.Token, text string) bool {
		return token.Is(text)
	})
}
