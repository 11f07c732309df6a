package query

import (
	"cmp"
	"iter"
	"slices"

	"github.com/replicatord/replicatord/schema/ddl"
)

// span is a range of token indexes, without end.
type span struct{ start, end int }

// selectBlock is the syntax of the query or of a subquery.
type selectBlock struct {
	span
	items  []selectItem
	tables []*tableReference
	where  expression
	order  []orderItem
	// orderClause and limitClause are empty if the clause is missing.
	orderClause, limitClause span
	hasLimitOfOneRow         bool
}

type selectItem struct {
	expression
	alias string
}

// getName returns the alias, or the name of a plain column, or "".
func (i selectItem) getName() string { return cmp.Or(i.alias, i.getOnlyTerm().column.name) }

type orderItem struct {
	expression
	isDescending bool
}

// tableReference is one table of a FROM clause, with the join that adds it.
type tableReference struct {
	span
	name         ddl.Name
	alias        string // "" if none is written
	isLeftJoin   bool
	followsComma bool
	on           expression
	using        []int // the indexes of the columns' tokens
	jsonTable    *jsonTable
}

type termKind uint8

const (
	// keywordTerm is an operator, punctuation, or other syntax that reads no table.
	keywordTerm termKind = iota
	literalTerm
	columnTerm
	// groupTerm is a call, a CASE, or with no name a pair of parentheses.
	groupTerm
	// subqueryTerm has the name EXISTS, ANY, SOME or ALL if such a keyword precedes it.
	subqueryTerm
	// jsonTableTerm is a subquery over JSON_TABLE. Its children are its references to the enclosing query's columns.
	jsonTableTerm
)

// term is an operand or an operator.
type term struct {
	span
	kind termKind
	// name is a keyword or a function's name, in upper case.
	name     string
	column   columnName
	children expression
	block    *selectBlock
}

// columnName is a column as it is written. database and table may be "".
type columnName struct{ database, table, name string }

// expression lists operands and operators in the order of the text. It does not record their precedence,
// since the source and package expr evaluate the text, and this package only splits it at AND and =.
type expression []term

func (t term) isKeyword(names ...string) bool {
	return t.kind == keywordTerm && slices.Contains(names, t.name)
}

func (t term) isCall(names ...string) bool {
	return t.kind == groupTerm && slices.Contains(names, t.name)
}

// listArguments returns the children of a group, split at the commas.
func (t term) listArguments() []expression {
	if len(t.children) == 0 {
		return nil
	}
	return t.children.splitAt(",")
}

func (e expression) getSpan() span { return span{e[0].start, e[len(e)-1].end} }

func (e expression) findKeyword(names ...string) int {
	return slices.IndexFunc(e, func(t term) bool { return t.isKeyword(names...) })
}

// splitAt returns the parts of e between the occurrences of keyword outside parentheses.
func (e expression) splitAt(keyword string) []expression {
	var parts []expression
	for index := e.findKeyword(keyword); index >= 0; index = e.findKeyword(keyword) {
		parts = append(parts, e[:index])
		e = e[index+1:]
	}
	return append(parts, e)
}

// removeParentheses returns e without the parentheses that enclose all of it.
func (e expression) removeParentheses() expression {
	for len(e) == 1 && e[0].isCall("") && len(e[0].listArguments()) == 1 {
		e = e[0].children
	}
	return e
}

// getOnlyTerm returns the term that e consists of, or a keywordTerm with no name if it has several.
func (e expression) getOnlyTerm() term {
	e = e.removeParentheses()
	if len(e) != 1 {
		return term{}
	}
	return e[0]
}

// listConjuncts splits e at each AND that is not inside another operator.
func (e expression) listConjuncts() []expression {
	e = e.removeParentheses()
	if len(e) == 0 {
		return nil
	}
	if e.findKeyword("OR", "||", "XOR") >= 0 {
		return []expression{e}
	}
	var conjuncts []expression
	start := 0
	openBetweenCount := 0
	for i, t := range e {
		switch {
		case t.isKeyword("BETWEEN"):
			openBetweenCount++
		case t.isKeyword("AND") && openBetweenCount > 0:
			openBetweenCount--
		case t.isKeyword("AND", "&&"):
			conjuncts = append(conjuncts, e[start:i].listConjuncts()...)
			start = i + 1
		}
	}
	if start == 0 {
		return []expression{e}
	}
	return append(conjuncts, e[start:].listConjuncts()...)
}

// walkTerms yields the terms of e and their descendants, except for those inside a subqueryTerm.
func (e expression) walkTerms() iter.Seq[*term] {
	return func(yield func(*term) bool) { e.yieldTerms(yield) }
}

func (e expression) yieldTerms(yield func(*term) bool) bool {
	for i := range e {
		if !yield(&e[i]) || !e[i].children.yieldTerms(yield) {
			return false
		}
	}
	return true
}

// findTerm returns the first term of walkTerms that matches, or nil.
func (e expression) findTerm(isMatch func(term) bool) *term {
	for t := range e.walkTerms() {
		if isMatch(*t) {
			return t
		}
	}
	return nil
}

func (e expression) isConstant() bool {
	return e.findTerm(func(t term) bool { return t.kind == columnTerm || t.kind == subqueryTerm }) == nil
}
