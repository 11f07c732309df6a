package value_test

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/test/testbed"
)

var declaredTypes = append([]string{""}, strings.Fields("any scalar unsigned integer number double string varbinary boolean decimal uuid datetime map array")...)

// TestAgainstSource uses other random values if REPLICATORD_SEED is set.
func TestAgainstSource(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("REPLICATORD_SEED"), 10, 64)
	t.Log("seed", seed)
	testbed.ForEachSource(t, func(t *testing.T, kind testbed.Source) {
		t.Parallel()
		s := newSource(t, kind)
		r := random{rand.New(rand.NewPCG(seed, 0))}
		t.Run("numbers", func(t *testing.T) { s.checkSamples(t, r.generateNumbers()) })
		t.Run("times", func(t *testing.T) { s.checkSamples(t, r.generateTimes()) })
		t.Run("strings", func(t *testing.T) { s.checkSamples(t, r.generateStrings()) })
		t.Run("charsets", func(t *testing.T) { s.checkSamples(t, r.generateCharsets(t, s)) })
		t.Run("every code", s.checkEveryCode)
		t.Run("JSON", func(t *testing.T) { s.checkJSON(t, r) })
		t.Run("hidden labels", s.checkHiddenLabels)
		t.Run("zones", s.checkZones)
		if strings.HasPrefix(kind.Name, "9.") {
			t.Run("vector", func(t *testing.T) {
				s.checkSamples(t, []sample{{"VECTOR(3)", []string{"STRING_TO_VECTOR('[1,2.5,0]')", "STRING_TO_VECTOR('[1]')"}, binaryKind, "%s", false, stringTypes}})
			})
		}
		if kind.MariaDB {
			t.Run("own types", func(t *testing.T) { s.checkSamples(t, r.generateMariaDBTypes()) })
			t.Run("compressed", s.checkCompressed)
			s.MustExec(t, "SET GLOBAL mysql56_temporal_format = OFF")
			t.Run("old times", func(t *testing.T) { s.checkSamples(t, r.generateTimes()) })
		}
	})
}

func (s *source) checkSamples(t *testing.T, all []sample) {
	const maxIndexes = 60
	for samples := range slices.Chunk(all, maxIndexes) {
		table := s.createTable(t, samples)
		for i, c := range samples {
			t.Run(fmt.Sprintf("%.40s", c.definition), func(t *testing.T) { s.checkColumn(t, table, i, c) })
		}
	}
}

// cellRow is one row of a column as the source shows it.
type cellRow struct {
	id          int
	cell        []byte
	text, zoned string
}

func (s *source) checkColumn(t *testing.T, table *table, i int, c sample) {
	column := table.columns[i]
	plain, err := value.NewCodec(column, value.Options{}, s.env)
	require.NoError(t, err)
	zoned := "NULL"
	index := "PRIMARY"
	order := "id"
	if c.kind == timestampKind {
		zoned = "CONVERT_TZ(" + column.Name + ", '+00:00', 'SYSTEM')"
	}
	if c.isKey {
		index = column.Name
		order = column.Name // a sort does not always agree with the index, as with MariaDB's big5
	}
	var rows []cellRow
	for _, row := range s.mustQuery(t, "SELECT id, %s, %s, %s FROM %s FORCE INDEX (%s) WHERE id < %d ORDER BY %s",
		plain.GetSelectExpression(), fmt.Sprintf(c.oracle, column.Name), zoned, table.name, index, len(c.values), order) {
		id, _ := strconv.Atoi(string(row[0]))
		require.NotNil(t, row[1], "value %s", c.values[id])
		rows = append(rows, cellRow{id, row[1], string(row[2]), string(row[3])})
	}
	require.Len(t, rows, len(c.values))

	options := []value.Options{{IsManaged: true}, {IsKey: c.isKey}, {IsKey: c.isKey, Type: "uuid"}}
	for _, declared := range declaredTypes {
		options = append(options, value.Options{Type: declared})
	}
	lookups := map[string]bool{}
	for _, options := range options {
		codec, err := value.NewCodec(column, options, s.env)
		if options.Type != "" && options.Type != "any" && !slices.Contains(strings.Fields(c.acceptedTypes), options.Type) {
			require.Error(t, err, "type %s", options.Type)
			continue
		}
		require.NoError(t, err)
		fromImage, err := codec.NewImageEncoder(table.metadata[i])
		require.NoError(t, err)
		for _, row := range rows {
			packed, err := encodeBoth(t, codec.GetTextEncoder(), row.cell, fromImage, table.images[i][row.id])
			expected := c.kind.getExpected(column, options, row.text, row.zoned)
			if expected == nil || err != nil && options.IsKey && mayBeAmbiguous(column) {
				require.Error(t, err, "%q as %+v", row.text, options)
				continue
			}
			require.NoError(t, err, "%q as %+v", row.text, options)
			require.Equal(t, expected, decodeValue(t, packed), "%q as %+v", row.text, options)
			if options.IsKey || c.isKey && options.Type != "" && !mayBeAmbiguous(column) && row.text == cmp.Or(row.zoned, row.text) {
				literal, ok := codec.FormatKeyLiteral(packed)
				require.True(t, ok, "%q as %+v", row.text, options)
				lookups[fmt.Sprintf("(SELECT SUM(id = %d) FROM %s FORCE INDEX (%s) WHERE %[3]s IN (%s))", row.id, table.name, column.Name, literal)] = true
			}
		}
	}
	if c.isKey {
		queries := slices.Collect(maps.Keys(lookups))
		for j, found := range s.mustQuery(t, "SELECT %s", strings.Join(queries, ","))[0] {
			assert.Equal(t, "1", string(found), queries[j])
		}
		s.checkCursors(t, table.name, column, plain, rows)
	}
}

// mayBeAmbiguous reports the samples in which two values have the same text, or that a lookup could miss.
func mayBeAmbiguous(column value.Column) bool {
	return strings.Contains(column.Definition, "'',") || column.Collation == "utf16_bin"
}

// encodeBoth requires that both encoders agree and keep what dst holds.
func encodeBoth(t *testing.T, fromText value.Encoder, cell []byte, fromImage value.Encoder, image []byte) ([]byte, error) {
	t.Helper()
	const before = "before"
	text, textErr := fromText([]byte(before), cell)
	binlog, binlogErr := fromImage([]byte(before), image)
	require.Equal(t, textErr, binlogErr, "cell %q, image %x", cell, image)
	require.Equal(t, text, binlog, "cell %q, image %x", cell, image)
	require.True(t, bytes.HasPrefix(text, []byte(before)))
	return text[len(before):], textErr
}

// checkCursors requires that each cell's literal splits the rows where ORDER BY puts it, and by the index.
func (s *source) checkCursors(t *testing.T, tableName string, column value.Column, codec *value.Codec, ordered []cellRow) {
	var queries []string
	var literal string
	for _, row := range ordered {
		var err error
		literal, err = codec.FormatCellLiteral(row.cell)
		require.NoError(t, err)
		after := codec.BuildComparison(">", literal)
		for _, condition := range []string{column.Name + " <= " + literal, after} {
			queries = append(queries, "(SELECT COUNT(*) FROM "+tableName+" WHERE "+condition+")")
		}
	}
	counts := s.mustQuery(t, "SELECT %s", strings.Join(queries, ","))[0]
	for index, row := range ordered {
		upTo, _ := strconv.Atoi(string(counts[2*index]))
		after, _ := strconv.Atoi(string(counts[2*index+1]))
		assert.Equal(t, len(ordered), upTo+after, queries[2*index])
		assert.Greater(t, upTo, index, queries[2*index])
		if index+1 < upTo { // equal values, of which the last decides
			assert.Equal(t, counts[2*index], counts[2*index+2], "%q equals the next", row.cell)
		}
	}
	seeks := []string{column.Name + " IN (" + literal + ")"}
	if column.Type != "set" {
		first, _ := codec.FormatCellLiteral(ordered[0].cell)
		seeks = append(seeks, codec.BuildComparison(">", first))
	}
	for _, condition := range seeks {
		plan := s.mustQuery(t, "EXPLAIN FORMAT=TRADITIONAL SELECT * FROM %s FORCE INDEX (%s) WHERE %s", tableName, column.Name, condition)
		assert.Regexp(t, ` (ref|range) `, fmt.Sprintf("%s", plan), condition)
	}
}

// checkEveryCode has the source write all of Unicode's first plane, and some of the rest, in each character set.
func (s *source) checkEveryCode(t *testing.T) {
	var all strings.Builder
	for r := rune(0); r <= unicode.MaxRune; r += 1 + r>>16*97 {
		if utf8.ValidRune(r) {
			all.WriteRune(r)
		}
	}
	require.NoError(t, s.reader.Exec(fmt.Sprintf("SET @everything = _utf8mb4 x'%x'", all.String())))
	for _, set := range s.mustQuery(t, "SELECT CHARACTER_SET_NAME, DEFAULT_COLLATE_NAME FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME <> 'binary'") {
		column := value.Column{Name: "c", Type: "longtext", Definition: "longtext", Charset: string(set[0]), Collation: string(set[1])}
		require.NoError(t, s.env.LoadMetadata(s.reader.QueryCells, "`d`.`none`", &column))
		codec, err := value.NewCodec(column, value.Options{}, s.env)
		require.NoError(t, err)
		row := s.mustQuery(t, "SELECT c, CONVERT(c USING utf8mb4) FROM (SELECT CONVERT(@everything USING %s) c) x", column.Charset)[0]
		packed, err := codec.GetTextEncoder()(nil, row[0])
		require.NoError(t, err)
		assert.True(t, decodeValue(t, packed) == string(row[1]), column.Charset)
	}
}

func (s *source) checkHiddenLabels(t *testing.T) {
	table := s.createTable(t, []sample{
		{definition: "ENUM('a','😀','b?') COLLATE utf8mb4_bin", values: []string{"1"}},
		{definition: "SET('a','😀','b?') COLLATE utf8mb4_bin", values: []string{"1"}},
		{definition: "ENUM('a',x'fe41','b?') CHARACTER SET binary", values: []string{"1"}},
	})
	s.MustExec(t, "INSERT INTO "+table.name+" VALUES (1, 2, 6, 2)")
	for i, expected := range []string{"😀", "😀,b?", "\xfeA"} {
		column := table.columns[i]
		codec, err := value.NewCodec(column, value.Options{IsKey: true}, s.env)
		require.NoError(t, err)
		cell := s.mustQuery(t, "SELECT %s FROM %s WHERE id = 1", codec.GetSelectExpression(), table.name)[0][0]
		packed, err := codec.GetTextEncoder()(nil, cell)
		require.NoError(t, err)
		require.Equal(t, expected, decodeValue(t, packed))

		fromImage, err := codec.NewImageEncoder(table.metadata[i])
		require.NoError(t, err)
		number, err := codec.FormatCellLiteral(cell)
		require.NoError(t, err)
		if image, err := fromImage(nil, []byte{number[0] - '0'}); s.Source.MariaDB || err == nil {
			require.Equal(t, packed, image)
		} else {
			require.ErrorIs(t, err, value.ErrValueUnavailable)
		}
		literal, ok := codec.FormatKeyLiteral(packed)
		require.True(t, ok)
		require.Equal(t, [][][]byte{{[]byte("1")}}, s.mustQuery(t, "SELECT id FROM %s WHERE %s IN (%s)", table.name, column.Name, literal))
	}
}

func (s *source) checkZones(t *testing.T) {
	column := value.Column{Name: "c", Type: "timestamp", Definition: "timestamp(2)"}
	signatures := map[string]bool{}
	for name, expected := range map[string]string{"SYSTEM": "2031-06-30 20:40:00.50", "+05:30": "2031-07-01 00:10:00.50", "-00:30": "2031-06-30 18:10:00.50"} {
		serverMetadata := value.NewServerMetadata(s.Source.MariaDB, name)
		require.NoError(t, serverMetadata.LoadMetadata(s.reader.QueryCells, "`d`.`none`", &column))
		codec, err := value.NewCodec(column, value.Options{}, serverMetadata)
		require.NoError(t, err)
		packed, err := codec.GetTextEncoder()(nil, []byte("2031-06-30 18:40:00.50"))
		require.NoError(t, err)
		require.Equal(t, expected, decodeValue(t, packed))
		utc, isExact := serverMetadata.ConvertToUTC(expected)
		require.True(t, isExact)
		require.Equal(t, "2031-06-30 18:40:00.50", utc)
		signatures[codec.GetSignature()] = true
	}
	require.Len(t, signatures, 3)

	require.NoError(t, s.env.LoadMetadata(s.reader.QueryCells, "`d`.`none`", &column))
	for wall, expected := range map[string]bool{
		"2031-03-30 01:59:59": true, "2031-03-30 02:00:00": false, "2031-03-30 03:00:00": true,
		"2031-10-26 01:59:59": true, "2031-10-26 02:59:59": false, "2031-10-26 03:00:00": true,
	} {
		_, isExact := s.env.ConvertToUTC(wall)
		assert.Equal(t, expected, isExact, wall)
	}
	require.ErrorContains(t, value.NewServerMetadata(s.Source.MariaDB, "No'where").LoadMetadata(s.reader.QueryCells, "`d`.`none`", &column), "does not know it")
}

func (s *source) checkCompressed(t *testing.T) {
	long := []string{"REPEAT('x', 250)"}
	table := s.createTable(t, []sample{
		{definition: "VARBINARY(255) COMPRESSED", values: long}, {definition: "TEXT COMPRESSED", values: long}, {definition: "TINYINT", values: []string{"7"}},
	})
	require.Equal(t, []byte{7}, table.images[2][0])
	for _, column := range table.columns[:2] {
		_, err := value.NewCodec(column, value.Options{}, s.env)
		require.ErrorContains(t, err, "without COMPRESSED")
	}
}
