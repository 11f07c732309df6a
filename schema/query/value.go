package query

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/sqltoken"
)

// isAggregate is also true for the aggregates that a subquery cannot use.
func isAggregate(t term) bool { return t.kind == groupTerm && expr.IsAggregateFunction(t.name) }

func isSubquery(t term) bool { return t.kind == subqueryTerm }

// resolveFieldValue resolves an item of the query's select list.
func (r *resolver) resolveFieldValue(e expression, block *resolvedBlock) (Value, error) {
	if subquery, isNegated := matchExists(e); subquery != nil {
		return r.resolveExists(*subquery, isNegated, block)
	}
	operand, fallback := splitDefault(e)
	if subquery := operand.getOnlyTerm(); isSubquery(subquery) && subquery.name == "" {
		return r.resolveScalarSubquery(subquery, fallback, block)
	}
	return r.resolveValue(e, block.names)
}

// resolveValue returns an Expression or a Document.
func (r *resolver) resolveValue(e expression, names *scope) (Value, error) {
	call := e.getOnlyTerm()
	if call.isCall("JSON_OBJECT", "JSON_ARRAY") {
		references, err := r.resolveReferences(e, names)
		if err != nil {
			return nil, err
		}
		if findSecondTable(references) >= 0 {
			return r.resolveDocument(call, names)
		}
	}
	return r.resolveExpression(e, names)
}

func (r *resolver) resolveDocument(call term, names *scope) (Document, error) {
	var document Document
	arguments := call.listArguments()
	isObject := call.name == "JSON_OBJECT"
	if isObject && len(arguments)%2 != 0 {
		return Document{}, r.newErrorAt(call.start, "JSON_OBJECT has an odd number of arguments", "give each key a value")
	}
	for i, argument := range arguments {
		if isObject && i%2 == 0 {
			key := argument.getOnlyTerm()
			if key.end != key.start+1 || r.tokens[key.start].Kind != sqltoken.String {
				return Document{}, r.newErrorAt(argument.getSpan().start, "a JSON_OBJECT that reads several tables needs constant keys", "write the key as a string, such as 'name'")
			}
			document.Keys = append(document.Keys, r.tokens[key.start].Text)
			continue
		}
		member, err := r.resolveValue(argument, names)
		if err != nil {
			return Document{}, err
		}
		document.Members = append(document.Members, member)
	}
	if isObject && !r.options.IsMariaDB {
		return sortMembers(document), nil
	}
	return document, nil
}

// sortMembers returns object as MySQL stores it: ordered by the length and then the bytes of the keys, with the last member of each key.
func sortMembers(object Document) Document {
	memberByKey := map[string]Value{}
	for i, key := range object.Keys {
		memberByKey[key] = object.Members[i]
	}
	keys := slices.Clone(object.Keys)
	slices.SortFunc(keys, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	sorted := Document{Keys: slices.Compact(keys)}
	for _, key := range sorted.Keys {
		sorted.Members = append(sorted.Members, memberByKey[key])
	}
	return sorted
}

// resolveReferences resolves the columns of e in the order of the text. It refuses a subquery and an aggregate.
func (r *resolver) resolveReferences(e expression, names *scope) ([]columnReference, error) {
	if subquery := e.findTerm(isSubquery); subquery != nil {
		return nil, r.newMisplacedSubqueryError(*subquery, names)
	}
	if aggregate := e.findTerm(isAggregate); aggregate != nil {
		return nil, r.newMisplacedAggregateError(*aggregate, names)
	}
	var references []columnReference
	for t := range e.walkTerms() {
		if t.kind != columnTerm {
			continue
		}
		column, err := r.resolveColumn(*t, names)
		if err != nil {
			return nil, err
		}
		if !names.containsTable(column.table) {
			return nil, r.newErrorAt(t.start, "a subquery can read the outer column "+column.formatName()+" only in an equality with one of its own columns",
				"select that column as a field of its own, or move the condition to the query's WHERE")
		}
		references = append(references, columnReference{column, t.span})
	}
	return references, nil
}

func (r *resolver) newMisplacedSubqueryError(subquery term, names *scope) error {
	previous := r.tokens[max(subquery.start-1, 0)]
	switch {
	case names.outer != nil:
		return r.newErrorAt(subquery.start, "a subquery inside a subquery is not supported", "join its table in the enclosing subquery, or define another space")
	case previous.Is("IN"), subquery.name != "" && subquery.name != "EXISTS":
		return r.newErrorAt(subquery.start, "a subquery after IN, ANY, ALL or a function's name is not supported",
			"write [NOT] EXISTS (SELECT 1 FROM … WHERE …), with the comparison in its WHERE")
	case subquery.name == "EXISTS":
		return r.newErrorAt(subquery.start, "EXISTS must be a whole field, or a condition that AND joins to the others in WHERE",
			"select it as a field of its own, and test that field in the application")
	default:
		return r.newErrorAt(subquery.start, "a subquery must be a whole field, alone or in COALESCE or IFNULL with a constant",
			"select it as a field of its own, and compute the rest in the application; to require child rows, write WHERE [NOT] EXISTS (SELECT …)")
	}
}

func (r *resolver) newMisplacedAggregateError(aggregate term, names *scope) error {
	if names.outer == nil {
		return r.newErrorAt(aggregate.start, aggregate.name+" is supported only in a subquery, since each tuple must come from one row of the root table", groupingRewrite)
	}
	return r.newErrorAt(aggregate.start, aggregate.name+" must be the whole result of its subquery, alone or in COALESCE or IFNULL with a constant",
		"give each aggregate a subquery and a field of its own, and compute the rest in the application")
}

// findSecondTable returns the index of the first reference to a table other than that of references[0], or -1.
func findSecondTable(references []columnReference) int {
	return slices.IndexFunc(references, func(reference columnReference) bool { return reference.table != references[0].table })
}

// resolveExpression resolves a deterministic expression on one table.
func (r *resolver) resolveExpression(e expression, names *scope) (Expression, error) {
	resolved, sql, err := r.resolveOneTable(e, names)
	if err != nil || resolved.Column != "" {
		return resolved, err
	}
	return resolved, r.checkDeterministic(sql)
}

// resolveOneTable is resolveExpression without the check of the syntax and the functions.
func (r *resolver) resolveOneTable(e expression, names *scope) (Expression, canonicalSQL, error) {
	e = e.removeParentheses()
	references, err := r.resolveReferences(e, names)
	if err != nil {
		return Expression{}, canonicalSQL{}, err
	}
	if index := findSecondTable(references); index >= 0 {
		first := references[0].formatName()
		second := references[index].formatName()
		return Expression{}, canonicalSQL{}, r.newErrorAt(references[index].start,
			fmt.Sprintf("%s reads both %s and %s, and an expression can read only one table", r.formatExcerpt(e.getSpan()), first, second),
			"select each table's part as a field of its own, and combine them in the application; a join takes only column = column")
	}
	resolved := Expression{Table: names.root}
	referenceByToken := map[int]columnReference{}
	for _, reference := range references {
		resolved.Table = reference.table
		referenceByToken[reference.start] = reference
	}
	if e.getOnlyTerm().kind == columnTerm {
		resolved.Column = references[0].getDefinition().Name
	}
	sql := r.formatCanonical(e.getSpan(), referenceByToken)
	resolved.SQL = sql.text
	return resolved, sql, nil
}

func (r *resolver) checkDeterministic(sql canonicalSQL) error {
	_, err := expr.Inspect(sql.text)
	if refusal, isRefusal := errors.AsType[*expr.RefusalError](err); isRefusal {
		return r.newErrorAt(sql.findToken(refusal.Offset), refusal.Reason, refusal.Rewrite)
	}
	return err
}
