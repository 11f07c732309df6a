package value_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/collation"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/test/testbed"
)

var comparedTexts = strings.Split(`''|' '|'a'|'A'|'a '|'a  b'|'a b'|'a\t'|'a \t'|'a  \t'|'a\0'|'a\0\0'|'ab'|' a'|'á'|'ä'|'ae'|'ß'|'ss'|'s'|`+
	`'ch'|'d'|'z'|'_'|'€'|'ÿ'|'я'|'Я'|'ё'|'е'|'ｱ'|'あ'|'中'|'文'|'😀'|'😃'`, "|")

var comparedCollations = strings.Fields(`utf8mb4_general_ci utf8mb4_unicode_ci utf8mb4_unicode_520_ci utf8mb4_bin utf8mb4_czech_ci
	utf8_general_ci utf8mb3_general_ci utf8mb4_0900_ai_ci utf8mb4_0900_as_cs utf8mb4_0900_bin utf8mb4_general_nopad_ci utf8mb4_nopad_bin
	utf8mb4_uca1400_ai_ci utf16_bin latin1_swedish_ci latin1_german2_ci latin1_bin cp1251_general_ci koi8r_bin ascii_general_ci
	sjis_japanese_ci sjis_bin gbk_chinese_ci`)

func TestComparisonsAgainstSource(t *testing.T) {
	testbed.ForEachSource(t, func(t *testing.T, kind testbed.Source) {
		t.Parallel()
		s := newSource(t, kind)
		r := random{rand.New(rand.NewPCG(1, 0))}
		var texts []sample
		for _, name := range comparedCollations {
			if len(s.mustQuery(t, "SHOW COLLATION WHERE Collation = '%s'", name)) > 0 || kind.MariaDB && s.reader.Exec("SELECT 'a' COLLATE "+name) == nil {
				// In a NO PAD collation, MariaDB's sort ignores trailing zero bytes, unlike its comparisons and indexes.
				values := slices.DeleteFunc(slices.Clone(comparedTexts), func(text string) bool {
					return strings.Contains(name, "_nopad_") && strings.HasSuffix(text, `\0'`)
				})
				texts = append(texts, sample{definition: "VARCHAR(9) COLLATE " + name, values: values})
			}
		}
		texts = append(texts, sample{definition: "CHAR(9)", values: comparedTexts},
			sample{definition: "ENUM('z','A','ß','') COLLATE latin1_bin", values: strings.Fields("1 2 3 4")},
			sample{definition: "SET('z','A','s') COLLATE utf8mb4_general_ci", values: strings.Fields("0 1 2 3 4 6")})
		groups := [][]sample{texts, r.generateNumbers(), r.generateTimes(), r.generateStrings()[:3]}
		if kind.MariaDB {
			groups = append(groups, r.generateMariaDBTypes())
		}
		for _, samples := range groups {
			table := s.createTable(t, samples)
			for i := range samples {
				s.checkSortKeys(t, table, i)
				for j := range samples[:i+1] {
					s.checkJoinKeys(t, table, i, j)
				}
			}
		}
	})
}

// encodeKeys returns the decoded field of each row, by id.
func (s *source) encodeKeys(t *testing.T, table *table, columnIndex int, comparison value.Comparison) []any {
	codec, err := value.NewCodec(table.columns[columnIndex], value.Options{Comparison: comparison}, s.env)
	require.NoError(t, err)
	fromImage, err := codec.NewImageEncoder(table.metadata[columnIndex])
	require.NoError(t, err)
	var keys []any
	for id, row := range s.mustQuery(t, "SELECT %s FROM %s ORDER BY id", codec.GetSelectExpression(), table.name) {
		packed := codec.GetNull()
		if row[0] != nil {
			packed, err = codec.GetTextEncoder()(nil, row[0])
			require.NoError(t, err, "%s: %q", table.columns[columnIndex].Definition, row[0])
			packedImage, err := fromImage(nil, table.images[columnIndex][id])
			require.NoError(t, err)
			require.Equal(t, packed, packedImage)
		}
		switch {
		case comparison.IsSortKey:
			keys = append(keys, decodeValue(t, packed))
		case row[0] == nil:
			require.Equal(t, []byte{0xC0}, packed)
			keys = append(keys, nil)
		default:
			keys = append(keys, string(packed))
		}
	}
	return keys
}

func sortIDs(keys []any) []string {
	ids := make([]int, len(keys))
	for id := range ids {
		ids[id] = id
	}
	slices.SortStableFunc(ids, func(a, b int) int { return cmp.Compare(keys[a].(string), keys[b].(string)) })
	return strings.Fields(strings.Trim(fmt.Sprint(ids), "[]"))
}

func (s *source) queryStrings(t *testing.T, format string, args ...any) []string {
	var values []string
	for _, row := range s.mustQuery(t, format, args...) {
		values = append(values, string(row[0]))
	}
	return values
}

func (s *source) checkSortKeys(t *testing.T, table *table, columnIndex int) {
	column := table.columns[columnIndex]
	label := column.Definition + " " + column.Collation
	for direction, function := range map[string]string{"ASC": "MIN", "DESC": "MAX"} {
		comparison := value.Comparison{IsSortKey: true, IsDescending: direction == "DESC"}
		expectedIDs := s.queryStrings(t, "SELECT id FROM %s ORDER BY %s %s, id", table.name, column.Name, direction)
		assert.Equal(t, expectedIDs, sortIDs(s.encodeKeys(t, table, columnIndex, comparison)), "%s %s", label, direction)

		comparison.IsExtremum = true
		keys := s.encodeKeys(t, table, columnIndex, comparison)
		for rowCount := len(keys); rowCount > 0; rowCount -= 5 {
			// The ids are selected with an expression, so that the source reads no index of the column.
			row := s.mustQuery(t, "SELECT %s(%s) <=> %[1]s(IF(id = %[3]s, %[2]s, NULL)) FROM %[4]s WHERE id + 0 < %[5]s",
				function, column.Name, sortIDs(keys[:rowCount])[0], table.name, strconv.Itoa(rowCount))[0]
			assert.Equal(t, "1", string(row[0]), "%s(%s) of %d rows", function, label, rowCount)
		}
	}
}

func (s *source) checkJoinKeys(t *testing.T, table *table, leftIndex, rightIndex int) {
	left := table.columns[leftIndex]
	right := table.columns[rightIndex]
	label := fmt.Sprintf("%s %s = %s %s", left.Definition, left.Collation, right.Definition, right.Collation)
	// The condition is not in WHERE, where the source would convert one operand to look it up in an index.
	statement := fmt.Sprintf("SELECT a.id, b.id, a.%s = b.%s FROM %s a, %[3]s b", left.Name, right.Name, table.name)
	leftComparison, rightComparison, err := value.ResolveJoinComparisons(left, right)
	if err != nil && strings.Contains(err.Error(), "illegal mix") {
		isUTF16 := left.Charset == "utf16" || right.Charset == "utf16"
		_, err = s.reader.QueryCells(statement)
		assert.True(t, err != nil || isUTF16, label)
		return
	}
	if err != nil {
		return
	}
	leftKeys := s.encodeKeys(t, table, leftIndex, leftComparison)
	rightKeys := s.encodeKeys(t, table, rightIndex, rightComparison)
	for _, row := range s.mustQuery(t, "%s", statement) {
		leftID, _ := strconv.Atoi(string(row[0]))
		rightID, _ := strconv.Atoi(string(row[1]))
		isEqual := leftKeys[leftID] != nil && leftKeys[leftID] == rightKeys[rightID]
		if isEqual != (string(row[2]) == "1") {
			t.Errorf("%s, rows %d and %d: the source returns %q", label, leftID, rightID, row[2])
		}
	}
}

func newTextColumn(collationName string) value.Column {
	charset, _, _ := strings.Cut(collationName, "_")
	return value.Column{Name: "c", Type: "varchar", Definition: "varchar(9)", Charset: charset, Collation: collationName}
}

func newPlainColumn(definition string) value.Column {
	typeName, _, _ := strings.Cut(strings.Fields(definition)[0], "(")
	return value.Column{Name: "c", Type: typeName, Definition: definition}
}

func TestResolveJoinComparisonsRejectsInexactEquality(t *testing.T) {
	for expectedMessage, columns := range map[string][2]value.Column{
		"converts values to compare column `c` (varchar(9)) with column `c` (int)": {newTextColumn("utf8mb4_bin"), newPlainColumn("int")},
		"(timestamp) with column `c` (datetime)":                                   {newPlainColumn("timestamp"), newPlainColumn("datetime")},
		"equality of column `c` (float(5,2))":                                      {newPlainColumn("double"), newPlainColumn("float(5,2)")},
		"collation latin2_czech_cs":                                                {newTextColumn("latin2_czech_cs"), newTextColumn("latin2_czech_cs")},
	} {
		_, _, err := value.ResolveJoinComparisons(columns[0], columns[1])
		assert.ErrorContains(t, err, expectedMessage)
	}
}

func TestPreservesUniqueness(t *testing.T) {
	for collations, expected := range map[[2]string]bool{
		{"utf8mb4_general_ci", "utf8mb4_general_ci"}: true,
		{"utf8mb4_general_ci", "utf8mb4_bin"}:        true,
		{"utf8mb4_0900_ai_ci", "utf8mb4_bin"}:        false,
		{"latin1_bin", "utf8mb4_general_ci"}:         false,
	} {
		comparison, _, err := value.ResolveJoinComparisons(newTextColumn(collations[0]), newTextColumn(collations[1]))
		require.NoError(t, err)
		assert.Equal(t, expected, comparison.PreservesUniqueness(), collations)
	}
}

func TestComparisonRequiresPlannedColumn(t *testing.T) {
	require.NotNil(t, collation.Lookup("utf8mb4_bin"))
	newCodec := func(column value.Column, comparison value.Comparison) error {
		_, err := value.NewCodec(column, value.Options{Comparison: comparison}, value.NewServerMetadata(false, "SYSTEM"))
		return err
	}
	integerKey, _, err := value.ResolveJoinComparisons(newPlainColumn("int"), newPlainColumn("tinyint unsigned"))
	require.NoError(t, err)
	require.NoError(t, newCodec(newPlainColumn("bigint unsigned"), integerKey))
	require.ErrorContains(t, newCodec(newPlainColumn("decimal(20,0)"), integerKey), "planned for integer values")

	textKey, _, err := value.ResolveJoinComparisons(newTextColumn("utf8mb4_general_ci"), newTextColumn("utf8mb4_bin"))
	require.NoError(t, err)
	require.NoError(t, newCodec(newTextColumn("utf8mb4_general_ci"), textKey))
	require.ErrorContains(t, newCodec(newTextColumn("utf8mb4_bin"), textKey), "planned for utf8mb4_general_ci text values")

	require.ErrorContains(t, newCodec(newPlainColumn("json"), value.Comparison{IsSortKey: true}), "order of JSON values")
	require.ErrorContains(t, newCodec(newTextColumn("latin2_czech_cs"), value.Comparison{IsSortKey: true}), "collation latin2_czech_cs")
}
