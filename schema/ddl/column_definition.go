package ddl

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/replicatord/replicatord/schema/sqltoken"
)

// ColumnType is a data type, with aliases and omitted sizes resolved as the server resolves them.
type ColumnType struct {
	// Name is the DATA_TYPE of information_schema.
	Name string
	// Length and Scale are the numbers in parentheses, or 0.
	Length, Scale          int
	IsUnsigned, IsZerofill bool
}

// ColumnDefinition is what a MODIFY or a CHANGE specifies about the values of a column.
type ColumnDefinition struct {
	Type   ColumnType
	Labels []string // of an ENUM or a SET
	// Collation is empty if the column takes the table's default.
	Collation string
	// HasBinaryAttribute selects the _bin collation of the table's default character set.
	HasBinaryAttribute bool
	// IsNull and IsNotNull are both false if the definition has neither attribute.
	IsNull, IsNotNull bool
	IsAutoIncrement   bool
	// HasJSONCheck is set for CHECK (json_valid(column)), which is how MariaDB stores the type JSON.
	HasJSONCheck bool
}

var typeAliases = map[string]string{
	"integer": "int", "int1": "tinyint", "int2": "smallint", "int3": "mediumint", "int4": "int", "int8": "bigint",
	"bool": "tinyint", "boolean": "tinyint", "dec": "decimal", "numeric": "decimal", "fixed": "decimal", "character": "char",
}

var defaultLengths = map[string]int{"char": 1, "binary": 1, "bit": 1, "decimal": 10, "year": 4}

// ParseColumnType parses a COLUMN_TYPE of information_schema that has no labels.
func ParseColumnType(text string) (columnType ColumnType, isValid bool) {
	p := newParser(text, "", Mode{})
	columnType = p.parseColumnType()
	p.expectEnd()
	// MariaDB marks compressed columns and old storage formats with a comment.
	return columnType, p.isValid() && !strings.Contains(text, "/*")
}

// String returns the type as a COLUMN_TYPE.
func (t ColumnType) String() string {
	text := t.Name
	switch {
	case t.Scale > 0 || t.Length > 0 && (t.Name == "decimal" || t.Name == "float" || t.Name == "double"):
		text += fmt.Sprintf("(%d,%d)", t.Length, t.Scale)
	case t.Length > 0:
		text += fmt.Sprintf("(%d)", t.Length)
	}
	if t.IsUnsigned {
		text += " unsigned"
	}
	if t.IsZerofill {
		text += " zerofill"
	}
	return text
}

// parseColumnType stops before the labels of an ENUM or a SET.
func (p *parser) parseColumnType() ColumnType {
	name := strings.ToLower(p.parseIdentifier())
	columnType := ColumnType{Name: cmp.Or(typeAliases[name], name)}
	switch {
	case name == "enum" || name == "set":
		return columnType
	case name == "double":
		p.Accept("PRECISION")
	case columnType.Name == "char" && p.Accept("VARYING"):
		columnType.Name = "varchar"
	}
	columnType.Length = defaultLengths[columnType.Name]
	if p.Accept("(") {
		columnType.Length = p.parseInteger()
		if p.Accept(",") {
			columnType.Scale = p.parseInteger()
		} else if name == "float" { // FLOAT(p) is a FLOAT or a DOUBLE
			p.hasFailed = true
		}
		p.expect(")")
	}
	for p.Is("SIGNED", "UNSIGNED", "ZEROFILL") {
		columnType.IsUnsigned = columnType.IsUnsigned || !p.Is("SIGNED")
		columnType.IsZerofill = columnType.IsZerofill || p.Is("ZEROFILL")
		p.ReadToken()
	}
	return columnType
}

func (p *parser) parseInteger() int {
	number, err := strconv.Atoi(p.Text)
	if err != nil || p.Kind != sqltoken.Number {
		p.hasFailed = true
	}
	p.ReadToken()
	return number
}

// parseColumnDefinition reads the definition of the column columnName, with a copy of the parser.
// It returns nil if any part of the definition is unknown.
func parseColumnDefinition(p parser, columnName string) *ColumnDefinition {
	definition := &ColumnDefinition{Type: p.parseColumnType()}
	if definition.Type.Name == "enum" || definition.Type.Name == "set" {
		p.expect("(")
		definition.Labels = parseList(&p, p.parseLabel)
		p.expect(")")
	}
	var options charsetOptions
	for p.isValid() && !p.isAtColumnEnd() {
		if !p.acceptCharsetOption(&options) {
			p.parseColumnAttribute(definition, columnName)
		}
	}
	definition.Collation = options.resolveCollation(p.mode)
	if definition.HasBinaryAttribute && options.charset != "" {
		definition.Collation = options.charset + "_bin"
	}
	hasAmbiguousCollation := options.collation == "default" || definition.HasBinaryAttribute && options.collation != ""
	if !p.isValid() || p.mode.HasNonstandardTypes || hasAmbiguousCollation || definition.IsNull && definition.IsNotNull {
		return nil
	}
	return definition
}

// parseLabel strips trailing spaces, as the server does.
func (p *parser) parseLabel() string {
	if p.Kind != sqltoken.String {
		p.hasFailed = true
	}
	label := strings.TrimRight(p.Text, " ")
	p.ReadToken()
	return label
}

func (p *parser) parseColumnAttribute(definition *ColumnDefinition, columnName string) {
	switch {
	case p.Accept("NULL"):
		definition.IsNull = true
	case p.Accept("NOT", "NULL"):
		definition.IsNotNull = true
	case p.Accept("AUTO_INCREMENT"):
		definition.IsAutoIncrement = true
	case p.Accept("BINARY"):
		definition.HasBinaryAttribute = true
	case p.Accept("DEFAULT"), p.Accept("ON", "UPDATE"):
		p.skipDefaultValue()
	case p.Is("CHECK"):
		definition.HasJSONCheck = p.isAtJSONCheck(columnName)
		p.ReadToken()
		p.Skip()
		// On MariaDB, another check replaces the one that makes the column JSON.
		if definition.Type.Name == "json" && p.mode.IsMariaDB && !definition.HasJSONCheck {
			p.hasFailed = true
		}
	case p.AcceptAny("COMMENT", "COLUMN_FORMAT", "STORAGE"):
		p.ReadToken()
	case p.AcceptAny("UNIQUE", "PRIMARY", "KEY", "VISIBLE", "INVISIBLE", "ENFORCED"), p.Accept("NOT", "ENFORCED"):
	default:
		p.hasFailed = true
	}
}

// skipDefaultValue consumes a signed number, a string with its introducer, a call, or an expression
// in parentheses.
func (p *parser) skipDefaultValue() {
	p.AcceptAny("-", "+")
	p.Skip()
	for p.Kind == sqltoken.String || p.Is("(") {
		p.Skip()
	}
}
