package evaluator

import (
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"
)

var falseText, trueText = []byte("0"), []byte("1")

func formatBoolean(isTrue bool) []byte {
	if isTrue {
		return trueText
	}
	return falseText
}

func newBoolean(tree sqlparser.Expr) node { return node{tree: tree, valueType: booleanType} }

// compileCondition accepts only integers, since servers differ on whether 0.1 is true.
func (c *compiler) compileCondition(tree sqlparser.Expr) sqlparser.Expr {
	n := c.compile(tree)
	c.requireSupported(n.kind == integerKind)
	return n.tree
}

func (c *compiler) compilePredicate(tree sqlparser.Expr) node {
	switch tree := tree.(type) {
	case *sqlparser.AndExpr:
		return newBoolean(&sqlparser.AndExpr{Left: c.compileCondition(tree.Left), Right: c.compileCondition(tree.Right)})
	case *sqlparser.OrExpr:
		return newBoolean(&sqlparser.OrExpr{Left: c.compileCondition(tree.Left), Right: c.compileCondition(tree.Right)})
	case *sqlparser.XorExpr:
		return newAmbiguousBoolean(&sqlparser.XorExpr{Left: c.compileCondition(tree.Left), Right: c.compileCondition(tree.Right)})
	case *sqlparser.NotExpr:
		return newBoolean(&sqlparser.NotExpr{Expr: c.compileCondition(tree.Expr)})
	case *sqlparser.IsExpr:
		if tree.Right == sqlparser.IsNullOp || tree.Right == sqlparser.IsNotNullOp {
			return c.compileNullTest(tree.Left, tree.Right == sqlparser.IsNullOp)
		}
		return newBoolean(&sqlparser.IsExpr{Left: c.compileCondition(tree.Left), Right: tree.Right})
	case *sqlparser.BetweenExpr:
		keys := c.compileKeys(tree.Left, tree.From, tree.To)
		// MySQL 5.7 compares a date with a NULL bound as with the zero date.
		between := &sqlparser.AndExpr{
			Left:  newComparison(keys[0], sqlparser.GreaterEqualOp, c.excludeNull(keys[1])),
			Right: newComparison(keys[0], sqlparser.LessEqualOp, c.excludeNull(keys[2])),
		}
		return negateIf(!tree.IsBetween, between)
	case *sqlparser.ComparisonExpr:
		return c.compileComparison(tree)
	}
	return c.rejectExpression()
}

// newAmbiguousBoolean is for a predicate whose JSON value is a boolean on some servers and a number on others.
func newAmbiguousBoolean(tree sqlparser.Expr) node {
	n := newBoolean(tree)
	n.hasUnknownText = true
	return n
}

func (c *compiler) compileNullTest(subject sqlparser.Expr, expectsNull bool) node {
	isNull := func(_ []byte, arguments [][]byte) ([]byte, bool) {
		return formatBoolean(arguments[0] == nil == expectsNull), true
	}
	return c.newCallNode(step{function: isNull, acceptsNull: true}, booleanType, c.compileRaw(subject))
}

func negateIf(isNegated bool, tree sqlparser.Expr) node {
	if isNegated {
		return newBoolean(&sqlparser.NotExpr{Expr: tree})
	}
	return newBoolean(tree)
}

func newComparison(left node, operator sqlparser.ComparisonExprOperator, right node) sqlparser.Expr {
	return &sqlparser.ComparisonExpr{Operator: operator, Left: left.tree, Right: right.tree}
}

func (c *compiler) compileComparison(comparison *sqlparser.ComparisonExpr) node {
	switch operator := comparison.Operator; operator {
	case sqlparser.LikeOp, sqlparser.NotLikeOp:
		return negateIf(operator == sqlparser.NotLikeOp, c.compileLike(comparison))
	case sqlparser.InOp, sqlparser.NotInOp:
		list, isList := comparison.Right.(sqlparser.ValTuple)
		if !isList {
			return c.rejectExpression()
		}
		keys := c.compileKeys(append([]sqlparser.Expr{comparison.Left}, list...)...)
		isMember := newComparison(keys[0], sqlparser.EqualOp, keys[1])
		for _, key := range keys[2:] {
			isMember = &sqlparser.OrExpr{Left: isMember, Right: newComparison(keys[0], sqlparser.EqualOp, key)}
		}
		return negateIf(operator == sqlparser.NotInOp, isMember)
	case sqlparser.RegexpOp, sqlparser.NotRegexpOp:
		return c.rejectExpression()
	default:
		keys := c.compileKeys(comparison.Left, comparison.Right)
		return newBoolean(newComparison(keys[0], operator, keys[1]))
	}
}

// compileKeys returns for each of trees a cell that the engine compares as the source compares trees[0] with the others.
func (c *compiler) compileKeys(trees ...sqlparser.Expr) []node {
	nodes := c.compileList(trees)
	subject := nodes[0]
	if _, isString := findString(trees[0]); isString && len(trees) == 2 {
		subject = nodes[1]
	}
	switch {
	case subject.isNumber():
		return c.convertToNumberKeys(subject, trees, nodes)
	case subject.isDate():
		return c.convertToDateKeys(trees, nodes)
	case subject.kind == textKind:
		return c.convertToTextKeys(nodes)
	}
	for i, n := range nodes {
		_, isString := findString(trees[i])
		c.requireSupported(subject.kind == binaryKind && (n.kind == binaryKind || isString))
		nodes[i] = c.reinterpretText(n, subject.valueType)
	}
	return nodes
}

// quotedIntegerDigits is the length of the quoted integers that a double holds exactly.
const quotedIntegerDigits = 15

func (c *compiler) convertToNumberKeys(subject node, trees []sqlparser.Expr, nodes []node) []node {
	for i, n := range nodes {
		text, isString := findString(trees[i])
		if isString && len(nodes) == 2 && subject.kind == integerKind && len(text) <= quotedIntegerDigits && integerLiteralPattern.MatchString(text) {
			n = c.newNumber(text)
		}
		// One double in a list makes some servers compare all of its members as doubles.
		c.requireSupported(n.isNumber() && !n.hasHiddenDigits && (len(nodes) == 2 || n.isExact() || subject.kind == doubleKind))
		nodes[i] = c.reinterpretText(n, n.valueType)
	}
	return nodes
}

func (c *compiler) listBranchFunctions() []functionGroup {
	return []functionGroup{
		{"isnull", 1, 1, func(_ string, arguments []sqlparser.Expr) node { return c.compileNullTest(arguments[0], true) }},
		{"if", 3, 3, func(_ string, arguments []sqlparser.Expr) node {
			return c.compileCase(&sqlparser.CaseExpr{Whens: []*sqlparser.When{{Cond: arguments[0], Val: arguments[1]}}, Else: arguments[2]})
		}},
		{"nullif", 2, 2, func(_ string, arguments []sqlparser.Expr) node {
			isEqual := &sqlparser.ComparisonExpr{Operator: sqlparser.EqualOp, Left: arguments[0], Right: arguments[1]}
			return c.compileCase(&sqlparser.CaseExpr{Whens: []*sqlparser.When{{Cond: isEqual, Val: nullNode.tree}}, Else: arguments[0]})
		}},
		{"coalesce ifnull", 1, maxNodeCount, func(_ string, arguments []sqlparser.Expr) node {
			branches, resultType := c.compileBranches(arguments)
			return node{tree: newEngineCall("coalesce", branches...), valueType: resultType}
		}},
		{"greatest least", 2, maxNodeCount, func(name string, arguments []sqlparser.Expr) node {
			branches, resultType := c.compileBranches(arguments)
			c.requireSupported(resultType.isExact() && !resultType.hasHiddenDigits && !slices.ContainsFunc(branches, func(n node) bool { return n.kind == nullKind }))
			for i := 0; resultType.mayBeUnsigned && i < len(branches); i++ {
				// MySQL 5.7 may read a negative argument as unsigned.
				branches[i] = c.restrictDomain(branches[i], isNotNegative)
			}
			return node{tree: newEngineCall(name, branches...), valueType: resultType}
		}},
	}
}

func (c *compiler) compileCase(source *sqlparser.CaseExpr) node {
	values := []sqlparser.Expr{nullNode.tree}
	if source.Else != nil {
		values[0] = source.Else
	}
	var conditions []sqlparser.Expr
	for _, when := range source.Whens {
		values = append(values, when.Val)
		conditions = append(conditions, when.Cond)
	}
	var keys []node
	if source.Expr != nil {
		keys = c.compileKeys(append([]sqlparser.Expr{source.Expr}, conditions...)...)
	}
	branches, resultType := c.compileBranches(values)
	tree := &sqlparser.CaseExpr{Else: branches[0].tree}
	for i, condition := range conditions {
		when := &sqlparser.When{Val: branches[i+1].tree}
		if keys != nil {
			when.Cond = newComparison(keys[0], sqlparser.EqualOp, keys[i+1])
		} else {
			when.Cond = c.compileCondition(condition)
		}
		tree.Whens = append(tree.Whens, when)
	}
	return node{tree: tree, valueType: resultType}
}

// compileBranches converts trees, of which an expression returns one, to their common type.
func (c *compiler) compileBranches(trees []sqlparser.Expr) ([]node, valueType) {
	branches := c.compileList(trees)
	values := slices.DeleteFunc(slices.Clone(branches), func(n node) bool { return n.kind == nullKind })
	if !c.requireSupported(len(values) > 0) {
		return branches, valueType{}
	}
	common := values[0].valueType
	for _, n := range values {
		common = c.mergeTypes(common, n.valueType)
	}
	for i, n := range branches {
		// A BIT is a number or a string, depending on the server.
		column := c.findOperand(trees[i])
		c.requireSupported(column == nil || column.Type != "bit")
		if common.kind == textKind && n.kind != nullKind {
			branches[i] = c.convertToText(n)
		}
	}
	if common.kind == textKind {
		common = mergeTextTypes(branches)
	}
	return branches, common
}

func (c *compiler) mergeTypes(a, b valueType) valueType {
	merged := valueType{
		kind:            max(a.kind, b.kind),
		scale:           max(a.scale, b.scale),
		integerDigits:   max(a.integerDigits, b.integerDigits),
		mayBeUnsigned:   a.mayBeUnsigned || b.mayBeUnsigned,
		isBoolean:       a.isBoolean || b.isBoolean,
		hasHiddenDigits: a.hasHiddenDigits || b.hasHiddenDigits,
		hasUnknownText:  a.hasUnknownText || b.hasUnknownText || a.scale != b.scale || a.isBoolean || b.isBoolean,
		isTimestamp:     a.isTimestamp || b.isTimestamp,
	}
	switch {
	case a.kind == textKind || b.kind == textKind:
		return valueType{kind: textKind}
	case a.isNumber() && b.isNumber():
		for _, t := range []valueType{a, b} {
			c.requireSupported(!t.hasHiddenDigits || merged.isExact() && merged.scale == t.scale)
		}
		c.requireDecimalSize(merged)
	default:
		c.requireSupported(a.kind == b.kind && a.scale == b.scale && a.kind != opaqueKind && !b.hasOtherCharset)
		// MariaDB does not keep the JSON type of every such expression.
		merged.hasUnknownText = a.kind == jsonKind && c.settings.IsMariaDB
	}
	if merged.kind == doubleKind {
		return doubleType
	}
	return merged
}
