package value

import (
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/schema/collation"
)

// The values of Comparison.Domain, besides the types that join only with themselves. They are stored.
const (
	domainInteger  = "integer"
	domainDecimal  = "decimal"
	domainDouble   = "double"
	domainDateTime = "datetime"
	domainText     = "text"
	domainBinary   = "binary"
)

// getDomain returns the narrowest domain of the column's values, or "" if their equality cannot be reproduced.
func (c Column) getDomain() string {
	if c.IsInteger() {
		return domainInteger
	}
	switch c.Type {
	case "decimal":
		return domainDecimal
	case "float", "double":
		length, _ := c.ParseSize()
		if length > 0 {
			// The source compares a FLOAT(M,D) within a tolerance.
			return ""
		}
		return domainDouble
	case "date", "datetime":
		return domainDateTime
	case "timestamp", "time", "year", "bit", "uuid", "inet4", "inet6":
		return c.Type
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set",
		"binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		if c.isText() {
			return domainText
		}
		return domainBinary
	}
	return ""
}

// isInDomain reports whether the column's values can be encoded as those of domain.
func (c Column) isInDomain(domain string) bool {
	return c.getDomain() == domain || c.IsInteger() && domain == domainDecimal
}

// ResolveJoinComparisons returns the encodings under which two values have equal bytes exactly
// if the source finds column = parentColumn. If there are none, the error names the fix.
func ResolveJoinComparisons(column, parentColumn Column) (comparison, parentComparison Comparison, err error) {
	for _, operand := range []Column{column, parentColumn} {
		if operand.getDomain() == "" {
			return Comparison{}, Comparison{}, fmt.Errorf("the source's equality of %s cannot be reproduced; "+
				"join on an integer, DECIMAL, string or date column", operand.formatNameAndType())
		}
	}
	domain := column.getDomain()
	if !parentColumn.isInDomain(domain) {
		domain = parentColumn.getDomain()
	}
	if !column.isInDomain(domain) {
		return Comparison{}, Comparison{}, fmt.Errorf("the source converts values to compare %s with %s, so that different values can be equal; "+
			"give both columns one type with ALTER TABLE … MODIFY, or join on a generated column that casts one of them",
			column.formatNameAndType(), parentColumn.formatNameAndType())
	}
	if domain != domainText {
		return Comparison{Domain: domain}, Comparison{Domain: domain}, nil
	}
	joinCollation := resolveCollation(column, parentColumn)
	if joinCollation == "" {
		return Comparison{}, Comparison{}, fmt.Errorf("column %s has collation %s and column %s has %s, which is an illegal mix of collations; "+
			"give both columns one collation with ALTER TABLE … MODIFY",
			QuoteName(column.Name), column.Collation, QuoteName(parentColumn.Name), parentColumn.Collation)
	}
	if !collation.HasExactWeights(joinCollation) {
		return Comparison{}, Comparison{}, fmt.Errorf("collation %s, which compares column %s with column %s, cannot be reproduced; "+
			"give both columns a _bin, _general_ci or _unicode_ci collation with ALTER TABLE … MODIFY",
			joinCollation, QuoteName(column.Name), QuoteName(parentColumn.Name))
	}
	comparison = Comparison{Domain: domain, Collation: joinCollation, ColumnCollation: column.Collation}
	parentComparison = Comparison{Domain: domain, Collation: joinCollation, ColumnCollation: parentColumn.Collation}
	return comparison, parentComparison, nil
}

// PreservesUniqueness reports whether values that a unique key on the column distinguishes are also distinct
// in the join. They may not be if the collation of the other column prevails.
func (c Comparison) PreservesUniqueness() bool {
	isStricter := strings.HasSuffix(c.Collation, "_bin") && (collation.IsPadded(c.ColumnCollation) || !collation.IsPadded(c.Collation))
	return c.Collation == c.ColumnCollation || isStricter
}

// resolveCollation returns the collation in which the source compares two text columns, or "" for an illegal mix.
func resolveCollation(left, right Column) string {
	switch {
	case left.Collation == right.Collation, hasCollationPrecedence(left, right):
		return left.Collation
	case hasCollationPrecedence(right, left):
		return right.Collation
	}
	return ""
}

var unicodeCharsets = []string{"utf8", "utf8mb3", "utf8mb4", "ucs2", "utf16", "utf16le", "utf32"}

func hasCollationPrecedence(column, other Column) bool {
	switch {
	case column.Charset == other.Charset:
		return strings.HasSuffix(column.Collation, "_bin") && !strings.HasSuffix(other.Collation, "_bin")
	case slices.Contains(unicodeCharsets, other.Charset):
		return column.Charset == "utf8mb4" && (other.Charset == "utf8" || other.Charset == "utf8mb3")
	}
	return slices.Contains(unicodeCharsets, column.Charset) || other.Charset == "ascii"
}

func newJoinKeyConversion(column Column, options Options, serverMetadata *ServerMetadata) (conversion, error) {
	comparison := options.Comparison
	if !column.isInDomain(comparison.Domain) || comparison.Domain == domainText && column.Collation != comparison.ColumnCollation {
		return conversion{}, fmt.Errorf("its type or collation has changed since a join was planned for %s values",
			strings.TrimSpace(comparison.ColumnCollation+" "+comparison.Domain))
	}
	switch comparison.Domain {
	case domainInteger, "year", "bit":
		conv, err := newConversion(column, Options{}, serverMetadata)
		conv.fieldType = typeInteger
		return conv, err
	case domainBinary, "uuid", "inet4", "inet6":
		return newConversion(column, Options{}, serverMetadata)
	case domainText:
		return newTextJoinKeyConversion(column, comparison.Collation, serverMetadata)
	case domainDecimal:
		conv, err := newConversion(column, Options{Type: typeString}, serverMetadata)
		return conv.appendStage(unpackString(appendDecimalKey).encodeWith(writeString)), err
	}
	return newSortKeyConversion(column, options, serverMetadata)
}

func newTextJoinKeyConversion(column Column, collationName string, serverMetadata *ServerMetadata) (conversion, error) {
	textCollation, err := lookUpCollation(collationName)
	if err != nil {
		return conversion{}, err
	}
	// In its own collation, the source distinguishes codes that are one character in Unicode. IsKey rejects those.
	conv, err := newConversion(column, Options{IsKey: collationName == column.Collation && !column.hasLabels()}, serverMetadata)
	return conv.appendStage(unpackString(newWeightPrinter(textCollation)).encodeWith(writeString)), err
}
