package source_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/ddl"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/test/testbed"
)

func TestExpressionTypeAndNullRowValue(t *testing.T) {
	testbed.ForEachSource(t, func(t *testing.T, flavor testbed.Source) {
		server := testbed.NewMySQL(t, flavor, testbed.MySQLOptions{Flags: []string{"--default-time-zone=+03:00", "--div-precision-increment=6", "--lc-time-names=de_DE"}})
		server.MustExec(t, "CREATE DATABASE d",
			"CREATE TABLE d.t (id INT UNSIGNED PRIMARY KEY, price DECIMAL(8,2) NOT NULL, name VARCHAR(9) COLLATE latin1_bin, doc JSON, created TIMESTAMP(3) NULL)")
		conn, err := source.Dial(t.Context(), config.MySQL{Host: testbed.Host, Port: server.Port, User: testbed.User, Password: testbed.Password})
		require.NoError(t, err)
		table, err := conn.DescribeTable(ddl.Name{Database: "d", Table: "t"})
		require.NoError(t, err)
		metadata := conn.Server.NewMetadata()

		for _, testCase := range []struct{ expression, path, expectedType, expectedValue string }{
			{"id + 1", "", "bigint unsigned", "null"},
			{"price IS NULL", "", "bigint", "1"},
			{"COALESCE(price, 1) / 1", "", "decimal(65,8)", `"1.00000000"`},
			{"IFNULL(id, 3) / 2e0", "", "double", "1.5"},
			{"COALESCE(name, 'é') -- comment", "", "longtext latin1_bin", `"é"`},
			{"IF(name IS NULL, x'', x'00')", "", "varbinary(65535)", `""`},
			{"COALESCE(created, FROM_UNIXTIME(1))", "", "datetime(3)", `"1970-01-01 03:00:01.000"`},
			{"CONCAT_WS('', name, MONTHNAME('2030-05-01'))", "", "longtext latin1_bin", `"Mai"`},
			{"JSON_EXTRACT(JSON_ARRAY(id, 7), '$[1]')", "", "json", "7"},
			{"JSON_ARRAY(IFNULL(id, 5) > 9 XOR NULL, 7)", "$[1]", "json", "7"},
			{"COALESCE(doc, JSON_EXTRACT('[8]', '$[0]'))", "", "json", "8"},
		} {
			column, err := conn.DescribeExpression(&table, testCase.expression, metadata)
			require.NoError(t, err)
			actualType := column.Definition
			if column.Type == "json" {
				actualType = column.Type
			} else if column.Collation != "" {
				actualType += " " + column.Collation
			}
			assert.Equal(t, testCase.expectedType, actualType, testCase.expression)
			packed, err := conn.EvaluateOnNullRow(&table, testCase.expression, value.Options{Path: testCase.path}, metadata)
			require.NoError(t, err)
			assert.Equal(t, testCase.expectedValue, value.FormatValue(packed), testCase.expression)
		}

		for expression, expectedMessage := range map[string]string{"LOWER(name, 1)": "LOWER", "names": "name", "RAND()": "RAND"} {
			_, err := conn.DescribeExpression(&table, expression, metadata)
			assert.True(t, source.IsTableError(err), expression)
			assert.ErrorContains(t, err, expectedMessage)
		}
	})
}
