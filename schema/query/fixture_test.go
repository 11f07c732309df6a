package query

import (
	"fmt"
	"strings"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
)

// testTables lists "table: columns: unique keys". A column is an INT unless a type or a collation follows it, and ? marks a nullable key.
var testTables = parseTables(
	"users: id, login utf8mb4_general_ci, token utf8mb4_bin, city_id, tenant, day date, end, doc json, deleted_at datetime: id, login, ?token",
	"emails: user_id, email utf8mb4_general_ci: user_id",
	"cities: id, name utf8mb4_general_ci, country_code utf8mb4_general_ci, tenant, slug utf8mb4_general_ci: id, ?slug",
	"countries: code utf8mb4_general_ci, name utf8mb4_general_ci, legacy_code latin1_bin, gbk_code gbk_chinese_ci: code, legacy_code, gbk_code",
	"city_names: city_id, lang utf8mb4_general_ci, name utf8mb4_general_ci: city_id lang",
	"photos: id, user_id, url utf8mb4_bin, size, approved, created_at datetime: id",
	"subscriptions: id, user_id, plan_id, tenant, ends_on date: id",
	"plans: id, tenant, name utf8mb4_general_ci: tenant id",
	"logs: message utf8mb4_bin: ",
)

func parseTables(definitions ...string) map[ddl.Name]*schema.Table {
	tables := map[ddl.Name]*schema.Table{}
	for _, definition := range definitions {
		parts := strings.Split(definition, ": ")
		table := &schema.Table{Name: ddl.Name{Database: "app", Table: parts[0]}}
		for text := range strings.SplitSeq(parts[1], ", ") {
			name, attribute, _ := strings.Cut(text, " ")
			column := value.Column{Name: name, Type: "int"}
			if charset, _, isCollation := strings.Cut(attribute, "_"); isCollation {
				column = value.Column{Name: name, Type: "varchar", Charset: charset, Collation: attribute}
			} else if attribute != "" {
				column.Type = attribute
				column.IsNullable = name == "deleted_at"
			}
			column.Definition = column.Type
			table.Columns = append(table.Columns, column)
		}
		for text := range strings.SplitSeq(parts[2], ", ") {
			columns, isNullable := strings.CutPrefix(text, "?")
			key := schema.UniqueKey{Columns: strings.Fields(columns)}
			if isNullable {
				table.NullableUniqueKeys = append(table.NullableUniqueKeys, key)
			} else if text != "" {
				table.UniqueKeys = append(table.UniqueKeys, key)
			}
		}
		tables[table.Name] = table
	}
	return tables
}

func resolveText(text string, options Options) (*Query, error) {
	statement, err := Parse(text)
	if err != nil {
		return nil, err
	}
	return statement.Resolve(testTables, options)
}

// formatFrom returns, for each table, alias[column=parent.column unique(columns) on(conditions)], with ? after an optional one.
func formatFrom(from From) string {
	var parts []string
	for _, table := range from.Tables {
		var details []string
		for _, equality := range table.Equalities {
			details = append(details, equality.Column+"="+table.Parent.Alias+"."+equality.ParentColumn)
		}
		if table.UniqueColumns != nil {
			details = append(details, "unique("+strings.Join(table.UniqueColumns, ",")+")")
		}
		for _, item := range table.OnConditions {
			details = append(details, "on("+formatValue(item)+")")
		}
		text := table.Alias
		if table.IsOptional {
			text += "?"
		}
		if details != nil {
			text += "[" + strings.Join(details, " ") + "]"
		}
		parts = append(parts, text)
	}
	for _, item := range from.Conditions {
		parts = append(parts, "where("+formatValue(item)+")")
	}
	for _, subquery := range append(from.Exists, from.NotExists...) {
		parts = append(parts, formatValue(subquery))
	}
	return strings.Join(parts, " ")
}

// formatValue returns alias.column for a plain column, and alias:SQL for another expression.
func formatValue(item Value) string {
	var parts []string
	switch item := item.(type) {
	case Expression:
		if item.Column != "" {
			return item.Table.Alias + "." + item.Column
		}
		return item.Table.Alias + ":" + strings.ReplaceAll(item.SQL, "`", "´")
	case Document:
		for i, member := range item.Members {
			parts = append(parts, formatValue(member))
			if item.Keys != nil {
				parts[i] = item.Keys[i] + "=" + parts[i]
			}
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case *Subquery:
		parts = append(parts, formatValue(item.Argument), "from", formatFrom(item.From))
		for _, orderTerm := range item.Order {
			parts = append(parts, map[bool]string{false: "asc", true: "desc"}[orderTerm.IsDescending], formatValue(orderTerm.Expression))
		}
		if item.Default != "" {
			parts = append(parts, "default", item.Default)
		}
		return fmt.Sprintf("%s(%s)", strings.Fields("count sum avg min max exists not_exists array first")[item.Function], strings.Join(parts, " "))
	}
	return "*"
}
