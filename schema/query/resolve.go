package query

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/internal/suggest"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
)

// Options holds what Resolve needs besides the tables.
type Options struct {
	// Key names the fields that identify a tuple; nil selects the root table's primary key.
	Key       []string
	IsMariaDB bool
}

// resolver holds the inputs of one call of Resolve.
type resolver struct {
	*Statement
	definitions map[ddl.Name]*schema.Table
	options     Options
}

// Resolve checks the statement against tables, whose keys are the names that ListTables returns.
// Its error is an *Error, or several of them joined by errors.Join.
func (s *Statement) Resolve(tables map[ddl.Name]*schema.Table, options Options) (*Query, error) {
	r := &resolver{Statement: s, definitions: tables, options: options}
	block, err := r.resolveFrom(s.block, nil)
	if err != nil {
		return nil, err
	}
	query := &Query{From: block.From}
	query.Fields, err = r.resolveFields(block)
	if err != nil {
		return nil, err
	}
	if len(options.Key) == 0 {
		query.Key, err = r.resolveDefaultKey(query)
	} else {
		query.Key, err = r.resolveConfiguredKey(query)
	}
	if err == nil {
		err = r.prependSourceToKey(query)
	}
	if err != nil {
		return nil, err
	}
	return query, nil
}

func (r *resolver) resolveFields(block *resolvedBlock) ([]Field, error) {
	var fields []Field
	var errs []error
	isNameUsed := map[string]bool{}
	for _, item := range r.block.items {
		field, err := r.resolveField(item, block)
		if err == nil && isNameUsed[strings.ToLower(field.Name)] {
			err = r.newErrorAt(item.getSpan().start, fmt.Sprintf("two fields have the name %.64q", field.Name),
				"rename one, as in "+r.formatExcerpt(item.getSpan())+" AS NAME")
		}
		isNameUsed[strings.ToLower(field.Name)] = true
		fields = append(fields, field)
		if err != nil {
			errs = append(errs, err)
		}
		if len(errs) == maxErrorCount {
			break
		}
	}
	return fields, errors.Join(errs...)
}

func (r *resolver) resolveField(item selectItem, block *resolvedBlock) (Field, error) {
	if item.expression[0].isKeyword("*") {
		return Field{}, r.newStarError(item.expression[0], block.names)
	}
	if isSourceColumn(item.getOnlyTerm()) {
		return newSourceField(item, block.Tables[0]), nil
	}
	field := Field{Name: item.getName()}
	var err error
	field.Value, err = r.resolveFieldValue(item.expression, block)
	if err == nil && field.Name == "" {
		err = r.newErrorAt(item.getSpan().start, "the expression has no alias to name its field", "write "+r.formatExcerpt(item.getSpan())+" AS NAME")
	}
	return field, err
}

func (r *resolver) newStarError(star term, names *scope) error {
	var columns []string
	for _, table := range names.tables {
		isQualified := star.end-star.start > 1
		if isQualified && !strings.EqualFold(r.tokens[star.end-len(".*")-1].Text, table.getQualifier()) {
			continue
		}
		for _, column := range table.Definition.ListReadableColumns() {
			columns = append(columns, tableColumn{table.Table, table.Definition.FindColumn(column.Name)}.formatName())
		}
	}
	return r.newErrorAt(star.start, "* is not supported, because fields must keep their numbers when a column is added",
		strings.TrimSuffix("list the columns: "+strings.Join(columns, ", "), ": "))
}

// getRootColumn returns the column of the root table that the field with fieldIndex holds unchanged, or "".
func (q *Query) getRootColumn(fieldIndex int) string {
	expression, isExpression := q.Fields[fieldIndex].Value.(Expression)
	if !isExpression || expression.Table != q.Tables[0] {
		return ""
	}
	return expression.Column
}

func (r *resolver) resolveDefaultKey(query *Query) ([]int, error) {
	root := query.Tables[0]
	rootColumns := make([]string, len(query.Fields))
	for i := range query.Fields {
		rootColumns[i] = query.getRootColumn(i)
	}
	var key []int
	var missingColumns []string
	for _, column := range root.Definition.UniqueKeys[0].Columns {
		index := schema.FindName(rootColumns, column)
		if index < 0 {
			missingColumns = append(missingColumns, root.Alias+"."+column)
		}
		key = append(key, index)
	}
	if len(missingColumns) == 0 {
		return key, nil
	}
	rewrite := "add " + strings.Join(missingColumns, ", ") + " to the select list"
	if len(root.Definition.UniqueKeys) > 1 {
		rewrite += ", or list the fields of another unique key in the space's key setting"
	}
	return nil, r.newErrorAt(r.block.start, "the key of the root table "+schema.FormatName(root.Definition.Name)+" is not selected", rewrite)
}

func (r *resolver) resolveConfiguredKey(query *Query) ([]int, error) {
	root := query.Tables[0].Definition
	var fieldNames, columns []string
	for _, field := range query.Fields {
		fieldNames = append(fieldNames, field.Name)
	}
	var key []int
	for _, name := range r.options.Key {
		index := schema.FindName(fieldNames, name)
		if index < 0 {
			return nil, r.newErrorAt(r.block.start, fmt.Sprintf("key names %.64q, which is not a field of the query", name),
				"select it, or correct key"+suggest.FormatHint(name, fieldNames))
		}
		if index == query.FindSourceField() && len(r.options.Key) > 1 {
			continue
		}
		column := query.getRootColumn(index)
		if column == "" || schema.ContainsName(columns, column) {
			return nil, r.newErrorAt(r.block.items[index].getSpan().start,
				fmt.Sprintf("key names %.64q, which is not a distinct plain column of the root table %s", name, schema.FormatName(root.Name)),
				"list the columns of one of its unique keys, and give this field an index in indexes")
		}
		key = append(key, index)
		columns = append(columns, column)
	}
	isSameKey := func(unique schema.UniqueKey) bool {
		return len(unique.Columns) == len(columns) && unique.IsWithin(columns)
	}
	if !slices.ContainsFunc(root.UniqueKeys, isSameKey) {
		return nil, r.newErrorAt(r.block.items[key[0]].getSpan().start,
			fmt.Sprintf("key (%s) is not a unique key on NOT NULL columns of %s", strings.Join(columns, ", "), schema.FormatName(root.Name)),
			"remove key, or make the columns NOT NULL and run "+root.FormatAddUnique(columns))
	}
	return key, nil
}
