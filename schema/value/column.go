// Package value converts one MySQL value to msgpack, with the same bytes whether it
// comes from a binlog row image or from a text-protocol SELECT.
//
// A Codec pairs a Column with the field that it fills. Each group of types has a file
// (integer.go, text.go, …) with two readers, for cells and for images, that share one
// writer, so that their results cannot differ. ServerMetadata loads the source's time zone
// and character set tables through a Querier. Encoders do not allocate.
package value

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/replicatord/replicatord/schema/collation"
)

// Column is information_schema's description of a column. It is stored, so its fields are plain.
type Column struct {
	Name string `msgpack:"Name"`
	// Type is DATA_TYPE in lower case. It is "json" also for MariaDB's LONGTEXT
	// with a json_valid check, which keeps its Charset.
	Type string `msgpack:"Type"`
	// Definition is COLUMN_TYPE, such as "int(10) unsigned zerofill" or "enum('a','b')".
	Definition string `msgpack:"Definition"`
	// Charset and Collation are empty for binary strings and for non-text types.
	Charset     string `msgpack:"Charset"`
	Collation   string `msgpack:"Collation"`
	IsNullable  bool   `msgpack:"Nullable"`
	IsGenerated bool   `msgpack:"Generated"`
	// Labels are an ENUM's or SET's labels in UTF-8, filled in by ServerMetadata.LoadMetadata.
	// One that could not be read from the source begins with U+FFFF.
	Labels []string `msgpack:"Labels"`
	// Virtual is nil for a column that is stored.
	Virtual *VirtualExpression `msgpack:"Virtual"`
	// IsExpression is set for the result of an expression on the table's row. Name is then its SQL.
	IsExpression bool `msgpack:"IsExpression,omitempty"`
	// IsUnreadable is set if the account lacks SELECT on the column. No mapping is bound to such a column.
	IsUnreadable bool `json:"-" msgpack:"-"`
}

// IntegerTypes lists the values of Column.Type from TINYINT to BIGINT, in ascending order of size.
var IntegerTypes = []string{"tinyint", "smallint", "mediumint", "int", "bigint"}

// QuoteName quotes an identifier for SQL.
func QuoteName(identifier string) string {
	return "`" + strings.ReplaceAll(identifier, "`", "``") + "`"
}

// formatOperand returns the SQL that yields the column's value.
func (c Column) formatOperand() string {
	if c.IsExpression {
		return "(" + c.Name + ")"
	}
	return QuoteName(c.Name)
}

// GetScale returns the number of fractional digits of a DECIMAL, or 0 for another type.
func (c Column) GetScale() int {
	if c.Type != "decimal" {
		return 0
	}
	_, scale := c.ParseSize()
	return scale
}

// QuoteNames returns a list of quoted identifiers, separated by commas.
func QuoteNames(identifiers []string) string {
	quoted := make([]string, len(identifiers))
	for i, identifier := range identifiers {
		quoted[i] = QuoteName(identifier)
	}
	return strings.Join(quoted, ", ")
}

var definitionPattern = regexp.MustCompile(`^(\w*)(?:\((\d+)(?:,(\d+))?\))?`)

// ParseSize returns the numbers in the definition's parentheses, 0 for those that are absent.
func (c Column) ParseSize() (length, scale int) {
	parts := definitionPattern.FindStringSubmatch(c.Definition)
	length, _ = strconv.Atoi(parts[2])
	scale, _ = strconv.Atoi(parts[3])
	return length, scale
}

// getStorageType returns Type, or for MariaDB's JSON the underlying text type.
func (c Column) getStorageType() string {
	if c.Type != "json" || !c.isText() {
		return c.Type
	}
	if name := definitionPattern.FindStringSubmatch(c.Definition)[1]; name != "json" {
		return name
	}
	return "longtext"
}

// hasAttribute reports whether the definition carries an attribute such as "unsigned".
func (c Column) hasAttribute(attribute string) bool {
	return !c.hasLabels() && strings.Contains(strings.ToLower(c.Definition), attribute)
}

// IsInteger reports whether the column is one of TINYINT to BIGINT.
func (c Column) IsInteger() bool { return slices.Contains(IntegerTypes, c.Type) }

// IsDate reports whether the column is a DATE, DATETIME or TIMESTAMP.
func (c Column) IsDate() bool {
	return c.Type == "date" || c.Type == "datetime" || c.Type == "timestamp"
}

// MatchesZeroDateAsNull reports whether IS NULL in a WHERE clause holds for the zero date of the column.
func (c Column) MatchesZeroDateAsNull() bool {
	return !c.IsNullable && (c.Type == "date" || c.Type == "datetime")
}

func (c Column) hasLabels() bool { return c.Type == "enum" || c.Type == "set" }
func (c Column) isText() bool    { return c.Charset != "" && c.Charset != "binary" }

func (c Column) formatNameAndType() string {
	return "column " + QuoteName(c.Name) + " (" + truncateText(c.Definition) + ")"
}

var identifierPattern = regexp.MustCompile(`^\w*$`)

// checkNames validates Charset and Collation, which are written to SQL unquoted.
func (c Column) checkNames() error {
	if !identifierPattern.MatchString(c.Charset + c.Collation) {
		return fmt.Errorf("column %s: %q and %q cannot be a character set and a collation", QuoteName(c.Name), c.Charset, c.Collation)
	}
	return nil
}

// GetFormat names how the column's values are printed, whatever their range is.
func (c Column) GetFormat() string {
	switch {
	case c.IsInteger():
		return "integer"
	case c.Type == "decimal":
		return fmt.Sprintf("decimal with %d fraction digits", c.GetScale())
	case c.isText() && c.Type != "json":
		return "text"
	}
	return c.Definition
}

// IsComparedAsBytes reports whether only values with the same text are equal. A CHAR has no trailing spaces to ignore.
func (c Column) IsComparedAsBytes() bool {
	return !c.isText() || strings.HasSuffix(c.Collation, "_bin") && (c.Type == "char" || !collation.IsPadded(c.Collation))
}
