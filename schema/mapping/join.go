package mapping

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

// equality is one term of a join condition: a column of a joined table, and one of the root table.
// The names are in lower case.
type equality struct{ joined, root string }

// FormatJoinCondition returns the condition on which a mapping other than the root is joined.
func (m *Mapping) FormatJoinCondition() string {
	root := m.Space.Mappings[0]
	var terms []string
	for _, field := range m.Space.Key {
		terms = append(terms, fmt.Sprintf("%s.%s = %s.%s", m.Pattern, m.GetColumn(field).Name, root.Pattern, root.GetColumn(field).Name))
	}
	return strings.Join(terms, " AND ")
}

// DescribeJoins returns a line for each mapping other than the root.
func (s *Space) DescribeJoins() []string {
	var lines []string
	for _, joined := range s.Mappings[1:] {
		lines = append(lines, fmt.Sprintf("LEFT JOIN %s ON %s", joined.Pattern, joined.FormatJoinCondition()))
	}
	return lines
}

// listJoinEqualities returns the join condition without the terms on pseudo-columns.
func (m *Mapping) listJoinEqualities() []equality {
	var equalities []equality
	for _, field := range m.Space.Key {
		term := newEquality(m.GetColumn(field).Name, m.Space.Mappings[0].GetColumn(field).Name)
		if !IsPseudoColumn(term.joined) && !IsPseudoColumn(term.root) {
			equalities = append(equalities, term)
		}
	}
	return equalities
}

func newEquality(joined, root string) equality {
	return equality{joined: strings.ToLower(joined), root: strings.ToLower(root)}
}

// CheckJoin rejects the tables of one space if their keys can never be equal, if a foreign key
// shows that rows with equal keys are unrelated, or if their time windows need different bounds.
func CheckJoin(boundTables []*BoundTable) error {
	if err := cmp.Or(checkKeyTypes(boundTables), checkWindowFormats(boundTables)); err != nil {
		return err
	}
	for _, joined := range boundTables {
		if joined.Mapping.Index == 0 {
			continue
		}
		for _, root := range boundTables {
			if root.Mapping.Index > 0 {
				continue
			}
			relationErr := joined.Mapping.CheckRelations(&joined.Version.Table, &root.Version.Table)
			if err := cmp.Or(checkKeyFormats(joined, root), relationErr, checkKeyCollations(joined, root)); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkKeyTypes(boundTables []*BoundTable) error {
	for _, boundTable := range boundTables {
		first := boundTables[0]
		for part, encoder := range boundTable.KeyEncoders {
			a := first.KeyEncoders[part].GetFieldType()
			b := encoder.GetFieldType()
			if a != b && (!IsIntegerType(a) || !IsIntegerType(b)) {
				return newKeyMismatchError(encoder.Field, first, a, boundTable, b)
			}
		}
	}
	return nil
}

// checkKeyFormats rejects key columns that are equal in SQL when their bytes differ, such as 1.5 and 1.50.
func checkKeyFormats(joined, root *BoundTable) error {
	for part, encoder := range joined.KeyEncoders {
		rootCodec := root.KeyEncoders[part].Codec
		if encoder.Codec == nil || rootCodec == nil {
			continue
		}
		a := rootCodec.GetKeyFormat()
		b := encoder.Codec.GetKeyFormat()
		if a != b && a != "" && b != "" {
			return newKeyMismatchError(encoder.Field, root, a, joined, b)
		}
	}
	return nil
}

// FindKeyColumns returns the two columns that a part of the key joins, for a mapping other than the root that
// replicates table. Both are nil if the part is a pseudo-column, or a uuid, which has one spelling.
func (m *Mapping) FindKeyColumns(part int, table, rootTable *schema.Table) (column, rootColumn *value.Column) {
	field := m.Space.Key[part]
	index := table.FindColumn(m.GetColumn(field).Name)
	rootIndex := rootTable.FindColumn(m.Space.Mappings[0].GetColumn(field).Name)
	if index < 0 || rootIndex < 0 || m.Space.Fields[field].DeclaredType == "uuid" {
		return nil, nil
	}
	return &table.Columns[index], &rootTable.Columns[rootIndex]
}

// ListCollatedKeyParts returns the parts of the key in which texts with different bytes can be equal.
func (m *Mapping) ListCollatedKeyParts(table, rootTable *schema.Table) []int {
	var parts []int
	for part := range m.Space.Key {
		column, rootColumn := m.FindKeyColumns(part, table, rootTable)
		if column != nil && (!column.IsComparedAsBytes() || !rootColumn.IsComparedAsBytes()) {
			parts = append(parts, part)
		}
	}
	return parts
}

// ResolveKeyComparisons returns the encodings under which a part of the key joins. FindKeyColumns must find its columns.
func (m *Mapping) ResolveKeyComparisons(part int, table, rootTable *schema.Table) (comparison, rootComparison value.Comparison, err error) {
	column, rootColumn := m.FindKeyColumns(part, table, rootTable)
	comparison, rootComparison, err = value.ResolveJoinComparisons(*column, *rootColumn)
	if err == nil && !comparison.PreservesUniqueness() {
		err = fmt.Errorf("under collation %s, several rows of %s can have the same key; give both columns one collation with ALTER TABLE … MODIFY",
			comparison.Collation, m.Pattern)
	}
	if err != nil {
		err = fmt.Errorf("the join on %s: %w", m.FormatJoinCondition(), err)
	}
	return comparison, rootComparison, err
}

// checkKeyCollations rejects a join on text, which needs a view. A *_call decides by itself what it joins.
func checkKeyCollations(joined, root *BoundTable) error {
	tableMapping := joined.Mapping
	parts := tableMapping.ListCollatedKeyParts(&joined.Version.Table, &root.Version.Table)
	if parts == nil || tableMapping.Space.HasCalls() || tableMapping.Space.JoinsByBytes {
		return nil
	}
	for _, part := range parts {
		if _, _, err := tableMapping.ResolveKeyComparisons(part, &joined.Version.Table, &root.Version.Table); err != nil {
			return err
		}
	}
	return fmt.Errorf("the join on %s now follows a collation, so the space needs a new plan", tableMapping.FormatJoinCondition())
}

// relation is a foreign key between a joined table and a root table, in either direction.
type relation struct {
	description string
	equalities  []equality
}

// CheckRelations rejects the join if foreign keys relate the two tables, and none does so by the
// join's columns. Tables can be related in several ways, so key_fields overrides the foreign keys,
// except one that pairs the same columns differently.
func (m *Mapping) CheckRelations(table, rootTable *schema.Table) error {
	if m.UniqueColumns != nil {
		// A query states its join.
		return nil
	}
	relations := listRelations(table, rootTable)
	condition := m.listJoinEqualities()
	if isJoinImplied(condition, relations, table, rootTable) {
		return nil
	}
	for _, relation := range relations {
		isPartOfJoin := containsAll(condition, relation.equalities)
		isOverridden := len(m.KeyFields) > 0 && !hasSameColumns(condition, relation.equalities)
		if !isPartOfJoin && !isOverridden {
			return newJoinError(m, relation)
		}
	}
	return checkColumnNames(m, condition)
}

// checkColumnNames rejects a layout that format 1 stored, if it pairs key columns by their order
// where their names pair them differently.
func checkColumnNames(joined *Mapping, condition []equality) error {
	for _, term := range condition {
		hasRootColumn := slices.ContainsFunc(condition, func(other equality) bool { return other.root == term.joined })
		if term.joined != term.root && hasRootColumn && len(joined.KeyFields) == 0 {
			return fmt.Errorf("space %s joins on %s, though both keys have a column %s; run replicatord rebuild %s to pair the "+
				"columns by name, or state the join with key_fields", joined.Space.Name, joined.FormatJoinCondition(), term.joined, joined.Space.Name)
		}
	}
	return nil
}

func newJoinError(joined *Mapping, relation relation) error {
	var joinedColumns, rootColumns []string
	for _, term := range relation.equalities {
		joinedColumns = append(joinedColumns, term.joined)
		rootColumns = append(rootColumns, term.root)
	}
	message := fmt.Sprintf("space %s joins on %s, but %s, so a tuple would combine unrelated rows; "+
		"to join on the foreign key, list (%s) first in the columns of %s and (%s) first in those of %s, and give both the same key_fields, "+
		"which needs a unique key on each", joined.Space.Name, joined.FormatJoinCondition(), relation.description,
		strings.Join(joinedColumns, ", "), joined.Pattern, strings.Join(rootColumns, ", "), joined.Space.Mappings[0].Pattern)
	if len(joined.KeyFields) == 0 {
		message += fmt.Sprintf("; if the present join is intended, state it with key_fields in the mapping of %s", joined.Pattern)
	}
	return errors.New(message)
}

func listRelations(joined, root *schema.Table) []relation {
	var relations []relation
	for _, key := range joined.ListAllForeignKeys() {
		if key.Parent == root.Name {
			relations = append(relations, relation{describeForeignKey(joined.Name, key), pairColumns(key.Columns, key.ParentColumns)})
		}
	}
	for _, key := range root.ListAllForeignKeys() {
		if key.Parent == joined.Name {
			relations = append(relations, relation{describeForeignKey(root.Name, key), pairColumns(key.ParentColumns, key.Columns)})
		}
	}
	return relations
}

func describeForeignKey(child ddl.Name, key ddl.ForeignKey) string {
	return fmt.Sprintf("the foreign key %s (%s) references %s (%s)",
		schema.FormatName(child), strings.Join(key.Columns, ", "), schema.FormatName(key.Parent), strings.Join(key.ParentColumns, ", "))
}

func pairColumns(joinedColumns, rootColumns []string) []equality {
	equalities := make([]equality, len(joinedColumns))
	for i := range joinedColumns {
		equalities[i] = newEquality(joinedColumns[i], rootColumns[i])
	}
	return equalities
}

// isJoinImplied reports whether the schema relates the two columns of each term of condition: they
// are the same column, one references the other, or both reference the same column of a third table.
func isJoinImplied(condition []equality, relations []relation, joined, root *schema.Table) bool {
	var implied []equality
	for _, relation := range relations {
		implied = append(implied, relation.equalities...)
	}
	for _, joinedKey := range joined.ListAllForeignKeys() {
		for _, rootKey := range root.ListAllForeignKeys() {
			if joinedKey.Parent == rootKey.Parent && slices.Equal(joinedKey.ParentColumns, rootKey.ParentColumns) {
				implied = append(implied, pairColumns(joinedKey.Columns, rootKey.Columns)...)
			}
		}
	}
	return !slices.ContainsFunc(condition, func(term equality) bool {
		isSameColumn := joined.Name == root.Name && term.joined == term.root
		return !isSameColumn && !slices.Contains(implied, term)
	})
}

func containsAll(condition, terms []equality) bool {
	return !slices.ContainsFunc(terms, func(term equality) bool { return !slices.Contains(condition, term) })
}

// hasSameColumns reports whether terms uses only columns that condition uses, in each table.
func hasSameColumns(condition, terms []equality) bool {
	return !slices.ContainsFunc(terms, func(term equality) bool {
		return !slices.ContainsFunc(condition, func(other equality) bool { return other.joined == term.joined }) ||
			!slices.ContainsFunc(condition, func(other equality) bool { return other.root == term.root })
	})
}

func newKeyMismatchError(field int, first *BoundTable, firstType string, second *BoundTable, secondType string) error {
	return fmt.Errorf("key field %d is %s in %s but %s in %s, so their rows cannot be matched; give the key columns the same type",
		field, firstType, first.FormatName(), secondType, second.FormatName())
}

// MayJoinOnText reports whether the space is flattened, and has a key field that can hold text.
func (s *Space) MayJoinOnText() bool {
	return s.IsFlattened() && !s.HasCalls() && slices.ContainsFunc(s.Key, func(field int) bool {
		return slices.Contains([]string{"string", "scalar", "any", "varbinary"}, s.Fields[field].Type)
	})
}
