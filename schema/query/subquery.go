package query

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

// emptyArraySQL is the only Default of ArrayAggregate.
const emptyArraySQL = "JSON_ARRAY()"

var functionByName = map[string]Function{"COUNT": Count, "SUM": Sum, "AVG": Average, "MIN": Min, "MAX": Max, "JSON_ARRAYAGG": ArrayAggregate}

var (
	integerPattern = regexp.MustCompile(`^[-+]?\d+$`)
	decimalPattern = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)$`)
)

// matchExists returns the subquery if e is EXISTS (…) under any number of NOT, and otherwise nil.
func matchExists(e expression) (subquery *term, isNegated bool) {
	e = e.removeParentheses()
	for len(e) > 1 && e[0].isKeyword("NOT", "!") {
		isNegated = !isNegated
		e = e[1:].removeParentheses()
	}
	if len(e) != 1 || !isSubquery(e[0]) || e[0].name != "EXISTS" {
		return nil, false
	}
	return &e[0], isNegated
}

// splitDefault returns the arguments of COALESCE or IFNULL if the second and last is constant. Otherwise it returns e and nil.
func splitDefault(e expression) (operand, fallback expression) {
	call := e.getOnlyTerm()
	arguments := call.listArguments()
	if !call.isCall("COALESCE", "IFNULL") || len(arguments) != 2 || !arguments[1].isConstant() {
		return e, nil
	}
	return arguments[0], arguments[1]
}

// resolveSubqueryFrom returns a Subquery that lacks its function, and the scope of its select list.
func (r *resolver) resolveSubqueryFrom(syntax term, outer *resolvedBlock) (*Subquery, *scope, error) {
	if syntax.block.limitClause != (span{}) && !syntax.block.hasLimitOfOneRow {
		return nil, nil, r.newErrorAt(syntax.block.limitClause.start, "a subquery supports only LIMIT 1, with no offset",
			"select all rows with JSON_ARRAYAGG, and take some of them in the application")
	}
	block, err := r.resolveFrom(syntax.block, outer)
	if err != nil {
		return nil, nil, err
	}
	return &Subquery{From: block.From, Text: r.formatSource(syntax.span)}, block.names, nil
}

func (r *resolver) resolveExists(syntax term, isNegated bool, outer *resolvedBlock) (*Subquery, error) {
	subquery, names, err := r.resolveSubqueryFrom(syntax, outer)
	if err != nil {
		return nil, err
	}
	for _, item := range syntax.block.items {
		if aggregate := item.findTerm(isAggregate); aggregate != nil {
			return nil, r.newErrorAt(aggregate.start, "an aggregate always returns a row, so this EXISTS is always true", "write EXISTS (SELECT 1 FROM …)")
		}
		for t := range item.walkTerms() {
			if t.kind != columnTerm {
				continue
			}
			if _, err := r.resolveColumn(*t, names); err != nil {
				return nil, err
			}
		}
	}
	subquery.Function = Exists
	if isNegated {
		subquery.Function = NotExists
	}
	subquery.Tables[0].UniqueColumns = nil
	return subquery, nil
}

// resolveScalarSubquery resolves a subquery that is a field. fallback is the constant of an enclosing COALESCE, or nil.
func (r *resolver) resolveScalarSubquery(syntax term, fallback expression, outer *resolvedBlock) (*Subquery, error) {
	items := syntax.block.items
	if len(items) > 1 || items[0].expression[0].isKeyword("*") {
		return nil, r.newErrorAt(items[len(items)-1].getSpan().start, "a subquery must select one value",
			"write one subquery for each, or combine them with JSON_OBJECT")
	}
	subquery, names, err := r.resolveSubqueryFrom(syntax, outer)
	if err != nil {
		return nil, err
	}
	operand, innerFallback := splitDefault(items[0].expression)
	if call := operand.getOnlyTerm(); isAggregate(call) {
		err = r.resolveAggregate(subquery, call, syntax.block, names)
	} else {
		innerFallback = nil
		err = r.resolveFirstRow(subquery, syntax, names)
	}
	if err != nil {
		return nil, err
	}
	// The inner constant comes last, because it leaves no NULL for the outer one.
	for _, constant := range []expression{fallback, innerFallback} {
		if constant == nil {
			continue
		}
		if err := r.setDefault(subquery, constant, names); err != nil {
			return nil, err
		}
	}
	return subquery, nil
}

func (r *resolver) resolveAggregate(subquery *Subquery, call term, syntax *selectBlock, names *scope) error {
	var isSupported bool
	subquery.Function, isSupported = functionByName[call.name]
	subquery.Tables[0].UniqueColumns = nil
	if !isSupported {
		return r.newErrorAt(call.start, call.name+" is not supported",
			"use COUNT, SUM, MIN, MAX or AVG, or select the values with JSON_ARRAYAGG and combine them in the application")
	}
	if syntax.orderClause != (span{}) {
		return r.newErrorAt(syntax.orderClause.start, "ORDER BY has no effect here, since it sorts the one row that "+call.name+" returns",
			"remove it; an array follows the child table's key, or on MariaDB JSON_ARRAYAGG(value ORDER BY …)")
	}
	argument, order, err := r.splitAggregateArgument(call)
	if err != nil {
		return err
	}
	literal := argument.getOnlyTerm()
	countsAllRows := literal.isKeyword("*") || literal.kind == literalTerm && !r.tokens[literal.start].Is("NULL")
	switch {
	case subquery.Function == Count && countsAllRows:
	case subquery.Function == ArrayAggregate:
		subquery.Argument, err = r.resolveValue(argument, names)
	default:
		subquery.Argument, err = r.resolveExpression(argument, names)
	}
	if err != nil {
		return err
	}
	subquery.Order, err = r.resolveOrder(order, selectItem{expression: argument}, names)
	return err
}

// splitAggregateArgument returns the parts of FUNCTION([ALL] argument [ORDER BY order]).
func (r *resolver) splitAggregateArgument(call term) (argument expression, order []orderItem, err error) {
	argument = call.children
	if index := argument.findKeyword("LIMIT"); index >= 0 {
		return nil, nil, r.newErrorAt(argument[index].start, "LIMIT inside "+call.name+" is not supported", "remove it, and take some of the elements in the application")
	}
	if len(argument) > 0 && argument[0].isKeyword("DISTINCT") && !call.isCall("MIN", "MAX") {
		return nil, nil, r.newErrorAt(argument[0].start, call.name+"(DISTINCT …) is not supported",
			"remove DISTINCT if the values are unique, or select them with JSON_ARRAYAGG and remove duplicates in the application")
	}
	if len(argument) > 0 && argument[0].isKeyword("DISTINCT", "ALL") {
		argument = argument[1:]
	}
	if index := argument.findKeyword("ORDER"); index >= 0 {
		order, err = r.splitAggregateOrder(call, argument[index:])
		argument = argument[:index]
	}
	if len(argument) == 0 || argument.findKeyword(",") >= 0 {
		return nil, nil, r.newErrorAt(call.start, call.name+" takes one argument", "")
	}
	return argument, order, err
}

// splitAggregateOrder returns the items of clause, which starts with ORDER.
func (r *resolver) splitAggregateOrder(call term, clause expression) ([]orderItem, error) {
	if !call.isCall("JSON_ARRAYAGG") || !r.options.IsMariaDB {
		return nil, r.newErrorAt(clause[0].start, "the source does not accept ORDER BY inside "+call.name, "remove it; an array follows the child table's key")
	}
	syntaxError := r.newErrorAt(clause[0].start, "syntax error: expected ORDER BY and a list of expressions", "")
	if len(clause) < 2 || !clause[1].isKeyword("BY") {
		return nil, syntaxError
	}
	var order []orderItem
	for _, terms := range clause[2:].splitAt(",") {
		item := orderItem{expression: terms}
		if index := terms.findKeyword("ASC", "DESC"); index >= 0 {
			item = orderItem{terms[:index], terms[index].name == "DESC"}
		}
		if len(item.expression) == 0 {
			return nil, syntaxError
		}
		order = append(order, item)
	}
	return order, nil
}

func (r *resolver) resolveFirstRow(subquery *Subquery, syntax term, names *scope) error {
	subquery.Function = FirstRow
	item := syntax.block.items[0]
	var err error
	subquery.Argument, err = r.resolveValue(item.expression, names)
	if err != nil {
		return err
	}
	order, err := r.resolveOrder(syntax.block.order, item, names)
	child := subquery.Tables[0]
	switch {
	case err != nil:
		return err
	case syntax.block.hasLimitOfOneRow && len(order) > 0:
		subquery.Order = order
		child.UniqueColumns = nil
	case child.UniqueColumns == nil:
		return r.newErrorAt(syntax.start, "several rows of "+child.Alias+" can match, and the subquery does not say which one it returns",
			fmt.Sprintf("end it with ORDER BY %s.%s DESC LIMIT 1 or another order, or aggregate the rows with JSON_ARRAYAGG or MAX",
				child.Alias, strings.Join(child.Definition.UniqueKeys[0].Columns, " DESC, "+child.Alias+".")))
	}
	return nil
}

// resolveOrder resolves items, which may name selected by its alias or its position. It omits constants.
func (r *resolver) resolveOrder(items []orderItem, selected selectItem, names *scope) ([]OrderTerm, error) {
	var terms []OrderTerm
	for _, item := range items {
		only := item.getOnlyTerm()
		text := r.tokens[only.start].Text
		isPosition := only.kind == literalTerm && r.tokens[only.start].Kind == sqltoken.Number && strings.Trim(text, "0123456789") == ""
		isAlias := only.kind == columnTerm && only.column.table == "" && strings.EqualFold(only.column.name, selected.getName())
		if isPosition && strings.TrimLeft(text, "0") != "1" {
			return nil, r.newErrorAt(only.start, fmt.Sprintf("ORDER BY %.20s names no item of the subquery's select list, which has one", text), "write the column instead")
		}
		if isPosition || isAlias {
			item.expression = selected.expression
		}
		resolved, err := r.resolveExpression(item.expression, names)
		if err != nil {
			return nil, err
		}
		if !item.isConstant() {
			terms = append(terms, OrderTerm{resolved, item.isDescending})
		}
	}
	return terms, nil
}

func (r *resolver) setDefault(subquery *Subquery, fallback expression, names *scope) error {
	constant, err := r.resolveExpression(fallback, names)
	if err != nil || constant.SQL == "NULL" {
		return err
	}
	start := fallback.getSpan().start
	if subquery.Function == Count {
		if !integerPattern.MatchString(constant.SQL) {
			return r.newErrorAt(start, "COUNT is never NULL, so this default only changes its type", "remove the default")
		}
		return nil
	}
	subquery.Default = constant.SQL
	if subquery.Function == ArrayAggregate {
		if !slices.Contains([]string{emptyArraySQL, "'[]'", "CAST('[]' AS JSON)"}, constant.SQL) {
			return r.newErrorAt(start, "the default of JSON_ARRAYAGG must be an empty array", "write "+emptyArraySQL)
		}
		subquery.Default = emptyArraySQL
	}
	if (subquery.Function == Sum || subquery.Function == Average) && !decimalPattern.MatchString(constant.SQL) {
		return r.newErrorAt(start, "the default of SUM and AVG must be a number", "write it in digits, such as 0 or -1.5")
	}
	return nil
}
