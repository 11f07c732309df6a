package schema

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/sqltoken"
	"github.com/replicatord/replicatord/schema/value"
)

// maxPortableVarcharLength fits a VARCHAR in every character set. A non-strict sql_mode turns a
// VARCHAR that does not fit into a TEXT.
const maxPortableVarcharLength = 16383

// Each list of types is in the order of capacity.
var (
	textTypes = []string{"tinytext", "text", "mediumtext", "longtext"}
	blobTypes = []string{"tinyblob", "blob", "mediumblob", "longblob"}
)

// columnChange is a MODIFY of a column whose old type is known.
type columnChange struct {
	table      *Table
	old        value.Column
	definition *ddl.ColumnDefinition
	alter      *ddl.SchemaChange
}

// computeColumn returns the column after the change, and whether every value provably stays the same.
func (c *columnChange) computeColumn() (column value.Column, keepsValues bool) {
	definition := *c.definition
	if c.alter.Mode.IsMariaDB && definition.Type.Name == "json" {
		definition.Type.Name = "longtext"
		definition.Collation = "utf8mb4_bin"
		definition.HasJSONCheck = true
	}
	c.definition = &definition

	column = c.old
	column.IsNullable = c.isNullable()
	if c.old.IsGenerated || !c.keepsCollation() || !c.keepsNulls() || c.generatesValues() {
		return column, false
	}
	if c.old.Labels != nil {
		return c.appendLabels(column)
	}
	oldType, isValid := ddl.ParseColumnType(c.old.Definition)
	newType := definition.Type
	isJSON := newType.Name == "json" || c.alter.Mode.IsMariaDB && definition.HasJSONCheck
	if !isValid || isJSON != (c.old.Type == "json") {
		return column, false
	}
	column.Definition = newType.String()
	if !isJSON {
		column.Type = newType.Name
	}
	return column, oldType == newType || c.isWidening(oldType, newType)
}

func (c *columnChange) isNullable() bool {
	name := c.old.Name
	isInPrimaryKey := slices.ContainsFunc(c.table.UniqueKeys, func(key UniqueKey) bool {
		return key.Name == PrimaryKey && ContainsName(key.Columns, name)
	})
	joinsPrimaryKey := slices.ContainsFunc(c.alter.Clauses, func(clause ddl.Clause) bool {
		return clause.Kind == ddl.AddPrimaryKey && ContainsName(clause.Columns, name)
	})
	isAutoIncrement := c.definition.IsAutoIncrement && !c.definition.IsNull
	return !c.definition.IsNotNull && !isAutoIncrement && !isInPrimaryKey && !joinsPrimaryKey
}

// keepsNulls reports whether no NULL is replaced with another value.
func (c *columnChange) keepsNulls() bool {
	switch {
	case !c.old.IsNullable:
		return true
	case c.definition.IsAutoIncrement:
		return false
	case c.old.Type == "timestamp":
		// It may be NOT NULL by default, and NULL then becomes the current time.
		return c.definition.IsNull && c.isNullable()
	}
	// In strict mode, the ALTER fails if the column has a NULL.
	return c.isNullable() || c.alter.Mode.IsStrict && c.table.IsTransactional()
}

// generatesValues reports whether the column gains AUTO_INCREMENT, which renumbers its zeros.
func (c *columnChange) generatesValues() bool {
	return c.definition.IsAutoIncrement && !strings.EqualFold(c.table.AutoIncrementColumn, c.old.Name)
}

func (c *columnChange) keepsCollation() bool {
	textTypeNames := slices.Concat(textTypes, []string{"char", "varchar", "enum", "set"})
	if !slices.Contains(textTypeNames, c.definition.Type.Name) {
		return c.old.Collation == ""
	}
	collation := c.definition.Collation
	switch {
	case collation != "":
	case c.definition.HasBinaryAttribute:
		collation = ddl.GetCharset(c.table.DefaultCollation) + "_bin"
	default:
		collation = c.table.DefaultCollation
	}
	return collation != "" && collation == ddl.NormalizeCharset(c.old.Collation)
}

// isWidening reports whether newType holds every value of oldType, and SELECT returns it unchanged.
func (c *columnChange) isWidening(oldType, newType ddl.ColumnType) bool {
	// An expression can depend on the width of a BIT or a ZEROFILL, and on signedness.
	changesExpressions := oldType.Name == "bit" || oldType.IsZerofill || newType.IsZerofill || oldType.IsUnsigned != newType.IsUnsigned
	if changesExpressions && c.table.isGeneratedColumnInput(c.old.Name) || newType.IsUnsigned && !oldType.IsUnsigned {
		return false
	}
	if hasCapacity(value.IntegerTypes, oldType.Name, newType.Name) {
		losesHighBit := oldType.Name == newType.Name && oldType.IsUnsigned != newType.IsUnsigned
		return !losesHighBit
	}
	isLonger := newType.Length >= oldType.Length
	switch newType.Name {
	case "decimal":
		return oldType.Name == "decimal" && isLonger && newType.Scale == oldType.Scale && !oldType.IsZerofill && !newType.IsZerofill
	case "bit", "char":
		return oldType.Name == newType.Name && isLonger
	case "varchar", "varbinary":
		isSameKind := oldType.Name == newType.Name || oldType.Name == "char" && newType.Name == "varchar"
		return isSameKind && isLonger && (c.alter.Mode.IsStrict || newType.Length <= maxPortableVarcharLength)
	case "text", "mediumtext", "longtext":
		return newType.Length == 0 && (oldType.Name == "char" || oldType.Name == "varchar" || hasCapacity(textTypes, oldType.Name, newType.Name))
	case "blob", "mediumblob", "longblob":
		return newType.Length == 0 && (oldType.Name == "varbinary" || hasCapacity(blobTypes, oldType.Name, newType.Name))
	}
	return false
}

// hasCapacity reports whether types has oldName, and has newName no earlier.
func hasCapacity(types []string, oldName, newName string) bool {
	oldIndex := slices.Index(types, oldName)
	return oldIndex >= 0 && slices.Index(types, newName) >= oldIndex
}

// appendLabels applies a definition that repeats the labels of an ENUM or a SET, and may add more.
func (c *columnChange) appendLabels(column value.Column) (changed value.Column, keepsValues bool) {
	labels := c.definition.Labels
	oldCount := len(c.old.Labels)
	if c.definition.Type.Name != c.old.Type || len(labels) < oldCount || !slices.Equal(labels[:oldCount], c.old.Labels) {
		return column, false
	}
	// A table copy converts values by label, so labels that are equal in the collation would merge.
	// Strict mode rejects such labels.
	if !c.alter.Mode.IsStrict && !areDistinctASCII(c.old.Labels) {
		return column, false
	}
	for i, label := range labels {
		if !c.isStoredUnchanged(label) || label == "" && c.old.Type == "set" {
			return column, false
		}
		if i >= oldCount {
			column.Definition = strings.TrimSuffix(column.Definition, ")") + ",'" + strings.ReplaceAll(label, "'", "''") + "')"
		}
	}
	column.Labels = labels
	return column, true
}

func areDistinctASCII(labels []string) bool {
	isListed := map[string]bool{}
	for _, label := range labels {
		key := strings.ToLower(label)
		if isListed[key] || !sqltoken.IsASCII(label) {
			return false
		}
		isListed[key] = true
	}
	return true
}

// isStoredUnchanged reports whether label survives the conversions from the statement's character
// set to the connection's, and then to the column's.
func (c *columnChange) isStoredUnchanged(label string) bool {
	mode := c.alter.Mode
	charsets := []string{mode.ClientCharset, mode.ConnectionCharset, ddl.NormalizeCharset(c.old.Charset)}
	// A character that the client's character set does not assign is decoded as U+FFFD.
	return !strings.ContainsRune(label, utf8.RuneError) && !slices.ContainsFunc(charsets, func(charset string) bool {
		return strings.ContainsFunc(label, func(character rune) bool { return !canEncode(charset, character, mode.ClientCharset) })
	})
}

// canEncode reports whether charset is known to have character, which was decoded from clientCharset.
func canEncode(charset string, character rune, clientCharset string) bool {
	switch charset {
	case "utf8mb4", "utf16", "utf16le", "utf32", "gb18030":
		return true
	case "utf8mb3", "ucs2":
		return character <= 0xFFFF
	case "", "binary", "swe7":
		return false
	}
	isLatin1Letter := charset == "latin1" && 0xA0 <= character && character <= 0xFF
	return character < utf8.RuneSelf || charset == clientCharset || isLatin1Letter
}
