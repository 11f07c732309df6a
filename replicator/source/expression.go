package source

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/expr"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
)

// describeExpressions sets version.Expressions for tableMapping. It keeps the descriptions that a stored version has.
func (c *Conn) describeExpressions(tableMapping *mapping.Mapping, version *schema.TableVersion, metadata *value.ServerMetadata) error {
	var results []schema.ExpressionResult
	for _, analysis := range tableMapping.ListExpressions() {
		if stored := version.FindExpression(analysis.SQL); stored != nil {
			results = append(results, *stored)
			continue
		}
		result, err := c.describeResult(&version.Table, analysis, metadata)
		if err != nil {
			return err
		}
		results = append(results, result)
	}
	version.Expressions = results
	return nil
}

// DescribeExpression returns the type of an expression on a row of table, as a column whose metadata
// is loaded. The error is a TableError if the expression is not valid for table.
func (c *Conn) DescribeExpression(table *schema.Table, expression string, metadata *value.ServerMetadata) (value.Column, error) {
	analysis, err := expr.Inspect(expression)
	if err != nil {
		return value.Column{}, TableError{err}
	}
	result, err := c.describeResult(table, analysis, metadata)
	if err != nil {
		return value.Column{}, err
	}
	err = c.loadColumnMetadata(table.Name, &result.Column, metadata)
	return result.Column, err
}

func (c *Conn) loadColumnMetadata(table ddl.Name, column *value.Column, metadata *value.ServerMetadata) error {
	return c.loadMetadata(func(query value.Querier) error { return metadata.LoadMetadata(query, schema.QuoteName(table), column) })
}

// newExpressionSession returns the session in which the source evaluates the expressions on table.
func (c *Conn) newExpressionSession(table ddl.Name, metadata *value.ServerMetadata) (*value.Session, error) {
	column := value.Column{IsExpression: true}
	if err := c.loadColumnMetadata(table, &column, metadata); err != nil {
		return nil, err
	}
	return metadata.NewSession([]value.Column{column})
}

// formatNullRow returns a FROM clause that has one row, in which every column of table is NULL.
func formatNullRow(table ddl.Name) string {
	return " FROM (SELECT 1 AS `replicatord row`) AS `replicatord row` LEFT JOIN " + schema.QuoteName(table) + " ON FALSE"
}

func (c *Conn) describeResult(table *schema.Table, analysis *expr.Analysis, metadata *value.ServerMetadata) (schema.ExpressionResult, error) {
	operands, err := table.SelectColumns(analysis.Columns)
	if err != nil {
		return schema.ExpressionResult{}, TableError{err}
	}
	session, err := c.newExpressionSession(table.Name, metadata)
	if err != nil {
		return schema.ExpressionResult{}, err
	}
	var definition mysql.FieldData
	var textType []string
	err = c.runInSession(session, func() (err error) {
		operand := "(" + analysis.SQL + ")"
		err = c.streamResult("SELECT "+operand+" AS result FROM "+schema.QuoteName(table.Name)+" LIMIT 0", func(packet []byte) { definition = bytes.Clone(packet) }, nil)
		if err == nil {
			textType, err = c.QueryRow("SELECT CHARSET(" + operand + "), COLLATION(" + operand + ")" + formatNullRow(table.Name))
		}
		return err
	})
	if err != nil {
		return schema.ExpressionResult{}, wrapExpressionError(table.Name, analysis.SQL, err)
	}
	field, err := definition.Parse()
	if err != nil {
		return schema.ExpressionResult{}, err
	}
	column := convertResultField(field, textType[0], textType[1])
	if c.Server.IsMariaDB && analysis.ReturnsJSON(operands) {
		column.Type = "json"
	}
	column.Name = analysis.SQL
	column.IsExpression = true
	column.IsNullable = true
	column.Virtual = &value.VirtualExpression{UsesTimeZone: analysis.UsesTimeZone(operands)}
	return schema.ExpressionResult{Column: column, OperandTypes: schema.FormatColumnTypes(operands)}, nil
}

func wrapExpressionError(table ddl.Name, sql string, err error) error {
	if !IsServerError(err) || IsServerError(err, transientErrorCodes...) {
		return err
	}
	if IsServerError(err, mysql.ER_NO_DB_ERROR) {
		// The server looks for a stored function of that name.
		err = errors.New("this release lacks one of its functions; use another, such as SHA2() for MD5() or SHA1()")
	}
	return TableError{fmt.Errorf("the source cannot evaluate %.200s on %s: %w", sql, schema.FormatName(table), err)}
}

// transientErrorCodes are the errors that a statement can raise whatever its text and its rows are.
var transientErrorCodes = []uint16{
	mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK, mysql.ER_QUERY_INTERRUPTED, mysql.ER_SERVER_SHUTDOWN, mysql.ER_TABLE_DEF_CHANGED,
	mysql.ER_OUTOFMEMORY, mysql.ER_OUT_OF_SORTMEMORY, mysql.ER_OUT_OF_RESOURCES,
}

// convertResultField returns the widest column type of the field's kind, since a server's estimate of a length is no bound.
func convertResultField(field *mysql.Field, charset, collation string) value.Column {
	const maxFractionDigits = 6
	newColumn := func(columnType, suffix string) value.Column {
		return value.Column{Type: columnType, Definition: columnType + suffix}
	}
	fraction := fmt.Sprintf("(%d)", min(field.Decimal, maxFractionDigits))
	switch field.Type {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONGLONG, mysql.MYSQL_TYPE_YEAR:
		if field.Flag&mysql.UNSIGNED_FLAG != 0 {
			return newColumn("bigint", " unsigned")
		}
		return newColumn("bigint", "")
	case mysql.MYSQL_TYPE_BIT:
		return newColumn("bit", "(64)")
	case mysql.MYSQL_TYPE_DECIMAL, mysql.MYSQL_TYPE_NEWDECIMAL:
		return newColumn("decimal", fmt.Sprintf("(65,%d)", field.Decimal))
	case mysql.MYSQL_TYPE_FLOAT:
		return newColumn("float", "")
	case mysql.MYSQL_TYPE_DOUBLE:
		return newColumn("double", "")
	case mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_NEWDATE:
		return newColumn("date", "")
	case mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		return newColumn("datetime", fraction)
	case mysql.MYSQL_TYPE_TIME:
		return newColumn("time", fraction)
	case mysql.MYSQL_TYPE_JSON:
		return newColumn("json", "")
	}
	if charset == "binary" {
		return newColumn("varbinary", "(65535)")
	}
	return value.Column{Type: "longtext", Definition: "longtext", Charset: charset, Collation: collation}
}

// EvaluateOnNullRow returns the msgpack value of an expression where every column of table is NULL, as on the
// absent side of a LEFT JOIN. A computed column with the same options has the same encoding.
func (c *Conn) EvaluateOnNullRow(table *schema.Table, expression string, options value.Options, metadata *value.ServerMetadata) ([]byte, error) {
	column, err := c.DescribeExpression(table, expression, metadata)
	if err != nil {
		return nil, err
	}
	codec, err := value.NewCodec(column, options, metadata)
	if err != nil {
		return nil, TableError{err}
	}
	return c.ReadNullRowValue(table.Name, codec, metadata)
}

// ReadNullRowValue is EvaluateOnNullRow for the codec of a bound table's field.
func (c *Conn) ReadNullRowValue(table ddl.Name, codec *value.Codec, metadata *value.ServerMetadata) ([]byte, error) {
	session, err := c.newExpressionSession(table, metadata)
	if err != nil {
		return nil, err
	}
	var cell []byte
	sql := codec.GetSelectExpression()
	err = c.streamInSession(session, "SELECT "+sql+formatNullRow(table), func(cells [][]byte) { cell = bytes.Clone(cells[0]) })
	if err != nil {
		return nil, wrapExpressionError(table, sql, err)
	}
	if cell == nil {
		return codec.GetNull(), nil
	}
	packed, err := codec.GetTextEncoder()(nil, cell)
	if err != nil {
		return nil, TableError{fmt.Errorf("%.200s, for an absent row of %s: %w", sql, schema.FormatName(table), err)}
	}
	return packed, nil
}

// IsEvaluationError reports whether err can be the error of an expression for one row, such as an overflow or invalid JSON.
func IsEvaluationError(err error) bool {
	serverErr, isServerError := errors.AsType[*mysql.MyError](err)
	isPreparationError := isServerError && strings.HasPrefix(serverErr.State, "42S") ||
		IsServerError(err, mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR, mysql.ER_KEY_DOES_NOT_EXITS,
			mysql.ER_CANT_AGGREGATE_2COLLATIONS, mysql.ER_CANT_AGGREGATE_3COLLATIONS, mysql.ER_CANT_AGGREGATE_NCOLLATIONS)
	return isServerError && !isPreparationError && !IsServerError(err, transientErrorCodes...)
}
