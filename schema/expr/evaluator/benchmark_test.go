package evaluator_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/rowcodec"
	"github.com/replicatord/replicatord/test/testbed"
)

// BenchmarkDecode measures the decoding of inserted rows with five plain columns, and with expressions on them.
func BenchmarkDecode(b *testing.B) {
	const fiveExpressions = "LOWER(name); price * small; UNHEX(SHA2(CONCAT(id, ':', name), 256)); DATE(moment); JSON_UNQUOTE(JSON_EXTRACT(doc, '$.a'))"
	rows := make([]string, rowCount)
	for id := range rows {
		rows[id] = fmt.Sprintf(`(%d, 'User%[1]d@Example.com', 19.99, 3, '2030-01-02 03:04:05', '{"a": "en", "items": [{"sku": "a1"}, {"sku": "b2"}]}')`, id)
	}
	f := newFixture(b, testbed.MustGetDefaultSource(b), "INSERT INTO d.t (id, name, price, small, moment, doc) VALUES "+strings.Join(rows, ", "))
	runCase := func(name string, expressions ...string) {
		columns := []mapping.Column{{Name: "name"}, {Name: "price"}, {Name: "small"}, {Name: "moment"}, {Name: "doc"}}
		for i, sql := range expressions {
			columns = append(columns, mapping.Column{Expression: sql, As: fmt.Sprint("computed_", i)})
		}
		table, err := f.bindColumns(b, columns...)
		require.NoError(b, err)
		decoder, err := rowcodec.NewDecoder(table, f.columns)
		require.NoError(b, err)
		b.Run(name, func(b *testing.B) {
			var changes change.Buffer
			for b.Loop() {
				changes.Reset()
				for i := range f.events {
					require.NoError(b, decoder.Decode(&f.events[i], &changes))
				}
			}
			require.Equal(b, change.Insert, changes.Changes[0].Kind)
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rowCount), "ns/row")
		})
	}
	runCase("plain")
	runCase("five", splitForms(fiveExpressions)...)
	for _, sql := range splitForms(fiveExpressions + "; small + 1; (name = 'a' AND small > 0) IS TRUE; JSON_ARRAY(name); JSON_EXTRACT(doc, '$.items[*].sku')") {
		runCase(sql, sql)
	}
}
