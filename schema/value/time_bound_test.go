package value_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/test/testbed"
)

// The source's clocks skip 02:00 to 03:00 on 2031-03-30, and repeat that hour on 2031-10-26. Both happen at 01:00 UTC.
var (
	boundedTimes = strings.Split(`0|'1970-01-01 00:00:01'|'2031-03-29 23:00:00'|'2031-03-30 00:00:00'|'2031-03-30 00:00:00.5'|'2031-03-30 00:59:59.999'|`+
		`'2031-03-30 01:00:00'|'2031-03-30 01:30:00'|'2031-03-31'|'2031-10-25 23:59:59'|'2031-10-26 02:00:00'`, "|")
	timeCutoffs = strings.Split(`1931-01-01|2031-03-30|2031-03-30 00:00:00|2031-03-30 00:00:00.5|2031-03-30 01:00:00|2031-03-30 01:00:00.000001|`+
		`2031-03-30 02:40:00|2031-03-30 03:00:00|2031-03-30 23:59:59.999999|2031-10-26 02:30:00|2031-10-26 03:00:00`, "|")
	boundedNumbers = strings.Fields("0 1 99 100 100.25 100.5 101 300 70000")
	numberCutoffs  = strings.Fields("-5 0 100 100.2500 100.251 299")
)

func TestTimeBoundsAgainstSource(t *testing.T) {
	testbed.ForEachSource(t, func(t *testing.T, kind testbed.Source) {
		t.Parallel()
		s := newSource(t, kind)
		var samples []sample
		for _, definition := range strings.Fields("DATE DATETIME DATETIME(3) TIMESTAMP TIMESTAMP(3)") {
			samples = append(samples, sample{definition: definition, values: boundedTimes})
		}
		for _, definition := range []string{"INT", "INT UNSIGNED", "DOUBLE", "FLOAT", "DECIMAL(9,2)", "DECIMAL(9,0)"} {
			samples = append(samples, sample{definition: definition, values: boundedNumbers})
		}
		table := s.createTable(t, samples)
		for _, column := range table.columns {
			checkedCount := 0
			for _, fieldType := range strings.Fields("any string datetime unsigned number double decimal") {
				for _, isKey := range []bool{false, true} {
					codec, err := value.NewCodec(column, value.Options{Type: fieldType, IsKey: isKey}, s.env)
					if err != nil {
						continue
					}
					encoder, err := value.NewTimeBoundEncoder(codec, isKey, !column.IsDate(), s.env)
					if err != nil {
						require.ErrorContains(t, err, "stored as text")
						continue
					}
					s.checkTimeBounds(t, table.name, column, codec, encoder)
					checkedCount++
				}
			}
			assert.Positive(t, checkedCount, column.Definition)
		}
	})
}

func (s *source) checkTimeBounds(t *testing.T, tableName string, column value.Column, codec *value.Codec, encoder *value.TimeBoundEncoder) {
	cutoffs := numberCutoffs
	comparisonFormat := column.Name + " %s %s"
	if column.IsDate() {
		cutoffs = timeCutoffs
		comparisonFormat = column.Name + " %s CAST('%s' AS DATETIME(6))"
	}
	if column.Type == "timestamp" {
		comparisonFormat = "IFNULL(CONVERT_TZ(" + column.Name + ", '+00:00', 'SYSTEM') %s CAST('%s' AS DATETIME(6)), 0)"
	}
	for _, cutoff := range cutoffs {
		for _, operator := range []string{">", ">="} {
			bound := encoder.EncodeBound(value.ParseCutoff(cutoff), operator == ">=")
			comparison := fmt.Sprintf(comparisonFormat, operator, cutoff)
			for _, row := range s.mustQuery(t, "SELECT %s, %s, %s FROM %s WHERE %s IS NOT NULL",
				codec.GetSelectExpression(), comparison, bound.Condition, tableName, column.Name) {
				label := fmt.Sprintf("%s as %s: %s %s %s", column.Definition, codec.GetFieldType(), row[0], operator, cutoff)
				assert.Equal(t, string(row[1]), string(row[2]), "%s: %s", label, bound.Condition)
				// A datetime field rejects the zero date.
				if packed, err := codec.GetTextEncoder()(nil, row[0]); err == nil {
					assert.Equal(t, string(row[1]) == "1", value.CompareTimes(packed, bound.Packed) >= 0, label)
				}
			}
		}
	}
}
