package rowcodec

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/mapping"
)

// Cursor is the position of a row in a scan order. It holds the row's cells of the scan key. If the
// order's ID is not "", that ID and the row's cells of the order follow.
type Cursor [][]byte

// IsEqual reports whether two cursors have the same bytes.
func (c Cursor) IsEqual(other Cursor) bool { return slices.EqualFunc(c, other, bytes.Equal) }

// GetOrderID returns the ID of the scan order of table that the cursor belongs to.
func (c Cursor) GetOrderID(table *mapping.BoundTable) string {
	if len(c) <= len(table.ScanKeyParts) {
		return ""
	}
	return string(c[len(table.ScanKeyParts)])
}

// resolveCursor returns the order in which a scan of table continues after cursor, and where. A cursor
// of an order that the table no longer has is replaced with nil, the start of the table.
func resolveCursor(table *mapping.BoundTable, cursor Cursor) (mapping.ScanOrder, Cursor) {
	keySize := len(table.ScanKeyParts)
	switch {
	case len(cursor) == keySize && table.ScanOrder.ID != "":
		return table.GetScanKeyOrder(), cursor
	case len(cursor) > keySize && cursor.GetOrderID(table) != table.ScanOrder.ID:
		return table.ScanOrder, nil
	}
	return table.ScanOrder, cursor
}

// CanShareRanges reports whether a scan that is at cursor can read the same ranges from two tables.
func CanShareRanges(a, b *mapping.BoundTable, cursor Cursor) bool {
	if !a.HasSameOrder(b) {
		return false
	}
	if len(cursor) == len(a.ScanKeyParts) {
		return true
	}
	// Only the scan key is equal in joined rows, and no index finds the end of a range of prefixes.
	hasOtherTerms := slices.ContainsFunc(a.ScanOrder.Parts, func(part mapping.ScanOrderPart) bool {
		return part.IsPrefix() || !slices.Contains(a.ScanKeyParts, part.KeyPart)
	})
	return a.ScanOrder.ID == b.ScanOrder.ID && !hasOtherTerms && a.ScanOrder.Method == mapping.ScanByIndex && b.ScanOrder.Method == mapping.ScanByIndex
}

// RangeBuilder is a SelectBuilder for the rows of a table that follow a cursor.
type RangeBuilder struct {
	*SelectBuilder
	order mapping.ScanOrder
	after Cursor
	terms []orderTerm
}

// orderTerm is one expression of a scan order.
type orderTerm struct {
	isDescending bool
	// cell is the index of the expression's value in a result row.
	cell int
	// buildCondition compares the expression with a cell, such that the source can use an index.
	buildCondition func(operator string, cell []byte) (string, error)
}

// NewRangeBuilder returns a builder for the rows of table after a cursor, which is nil for the start.
func NewRangeBuilder(table *mapping.BoundTable, after Cursor) *RangeBuilder {
	return newRangeBuilder(NewSelectBuilder(table, false), after)
}

func newRangeBuilder(selectBuilder *SelectBuilder, after Cursor) *RangeBuilder {
	b := &RangeBuilder{SelectBuilder: selectBuilder}
	b.order, b.after = resolveCursor(b.table, after)
	if b.order.Method == mapping.ScanByDigestRange {
		b.terms = []orderTerm{b.newDigestTerm()}
		return b
	}
	for _, part := range b.order.Parts {
		b.terms = append(b.terms, b.newColumnTerm(part))
	}
	return b
}

func (b *RangeBuilder) newColumnTerm(part mapping.ScanOrderPart) orderTerm {
	term := orderTerm{isDescending: part.IsDescending}
	prefix := fmt.Sprintf("LEFT(%s, %d)", b.quoteColumn(part.Column), part.PrefixLength)
	switch {
	case part.IsPrefix():
		term.cell = b.addExpression(prefix)
	case part.KeyPart >= 0:
		term.cell = b.keyReaders[part.KeyPart].cell
	default:
		term.cell = b.addExpression(part.Codec.GetSelectExpression())
	}
	term.buildCondition = func(operator string, cell []byte) (string, error) {
		literal, err := part.Codec.FormatCellLiteral(cell)
		switch {
		case err != nil:
			return "", err
		case !part.IsPrefix():
			return part.Codec.BuildComparison(operator, literal), nil
		case operator == ">":
			return part.Codec.BuildComparison(">=", literal) + " AND " + prefix + " > " + literal, nil
		}
		return prefix + " " + operator + " " + literal, nil
	}
	return term
}

func (b *RangeBuilder) newDigestTerm() orderTerm {
	var operands []string
	for _, part := range b.order.Parts {
		operands = append(operands, "HEX(CAST("+part.Codec.GetSelectExpression()+" AS BINARY))")
	}
	digest := "UNHEX(SHA2(CONCAT_WS(',', " + strings.Join(operands, ", ") + "), 256))"
	return orderTerm{cell: b.addExpression(digest), buildCondition: func(operator string, cell []byte) (string, error) {
		return fmt.Sprintf("%s %s X'%x'", digest, operator, cell), nil
	}}
}

// IsSorted reports whether the rows of a result are in the scan order. If not, a result that reaches its
// limit is an arbitrary subset of the range.
func (b *RangeBuilder) IsSorted() bool { return b.order.Method == mapping.ScanByIndex }

// EstimateRangeEnd returns the end of a range of table after cursor that is expected to have fewer than
// rowLimit rows. It returns nil, the end of the table, unless the order has a uniform distribution.
func EstimateRangeEnd(table *mapping.BoundTable, cursor Cursor, rowLimit int) Cursor {
	const fillFactor = 0.8
	order, after := resolveCursor(table, cursor)
	if order.Method != mapping.ScanByDigestRange {
		return nil
	}
	var start [8]byte
	if after != nil {
		copy(start[:], after[len(after)-1])
	}
	rowCount := max(1, table.Version.Table.RowCount)
	end := float64(binary.BigEndian.Uint64(start[:])) + fillFactor*math.MaxUint64*float64(rowLimit)/float64(rowCount)
	if end >= math.MaxUint64 {
		return nil
	}
	return append(make(Cursor, len(table.ScanKeyParts)), []byte(order.ID), binary.BigEndian.AppendUint64(nil, uint64(end)))
}

// BuildRangeQuery returns the SELECT for up to rowLimit rows of the range that ends with last. A nil
// last is the end of the table.
func (b *RangeBuilder) BuildRangeQuery(last Cursor, rowLimit int) (string, error) {
	lowerBound, lowerErr := b.buildKeysetPredicate(b.after, true)
	upperBound, upperErr := b.buildKeysetPredicate(last, false)
	if err := cmp.Or(lowerErr, upperErr); err != nil {
		return "", fmt.Errorf("the scan cursor of %s: %w", b.table.FormatName(), err)
	}
	if b.order.Condition != "" {
		lowerBound += " AND " + b.order.Condition
	}
	return fmt.Sprintf("%s WHERE %s AND %s%s LIMIT %d", b.buildSelect(b.order.IndexName), lowerBound, upperBound, b.buildOrderBy(), rowLimit), nil
}

func (b *RangeBuilder) buildOrderBy() string {
	var items []string
	for _, part := range b.order.Parts {
		switch {
		case !b.IsSorted() || part.IsPrefix():
		case part.IsDescending:
			items = append(items, b.quoteColumn(part.Column)+" DESC")
		default:
			items = append(items, b.quoteColumn(part.Column))
		}
	}
	if items == nil {
		return ""
	}
	return " ORDER BY " + strings.Join(items, ", ")
}

// buildKeysetPredicate returns the condition for the rows after cursor if isLowerBound, or else for all
// other rows. It expands the row comparison, because MySQL uses no index for (a, b) > (x, y).
func (b *RangeBuilder) buildKeysetPredicate(cursor Cursor, isLowerBound bool) (string, error) {
	if cursor == nil {
		return "TRUE", nil
	}
	if b.order.ID != "" {
		cursor = cursor[min(len(cursor), len(b.table.ScanKeyParts)+1):]
	}
	if len(cursor) != len(b.terms) {
		return "", fmt.Errorf("it has %d values for a key of %d", len(cursor), len(b.terms))
	}
	var disjuncts []string
	equalities := ""
	for i, term := range b.terms {
		operator := "<"
		if isLowerBound != term.isDescending {
			operator = ">"
		}
		if !isLowerBound && i == len(b.terms)-1 {
			operator += "="
		}
		comparison, err := term.buildCondition(operator, cursor[i])
		if err != nil {
			return "", err
		}
		disjuncts = append(disjuncts, equalities+comparison)
		// The same cell was valid above.
		equality, _ := term.buildCondition("=", cursor[i])
		equalities += equality + " AND "
	}
	return "(" + strings.Join(disjuncts, " OR ") + ")", nil
}

// ExtractCursor returns the position of a result row.
func (b *RangeBuilder) ExtractCursor(cells [][]byte) Cursor {
	var cursor Cursor
	for _, keyPart := range b.table.ScanKeyParts {
		cursor = append(cursor, bytes.Clone(cells[b.keyReaders[keyPart].cell]))
	}
	if b.order.ID == "" {
		return cursor
	}
	cursor = append(cursor, []byte(b.order.ID))
	for _, term := range b.terms {
		cursor = append(cursor, bytes.Clone(cells[term.cell]))
	}
	return cursor
}
