package e2e

import (
	"strings"
	"testing"

	"github.com/replicatord/replicatord/test/testbed"
)

// clientCharsets gives, for each character set, a letter whose last byte is ASCII if the set has such letters.
var clientCharsets = []struct {
	name, letter, encodedLetter string
	sourceNames                 []string
}{
	{name: "sjis", letter: "表", encodedLetter: "\x95\x5c"},
	{name: "cp932", letter: "能", encodedLetter: "\x94\x5c"},
	{name: "gbk", letter: "誠", encodedLetter: "\xd5\x5c"},
	{name: "gb18030", letter: "誠", encodedLetter: "\xd5\x5c", sourceNames: []string{"5.7", "8.4"}},
	{name: "big5", letter: "許", encodedLetter: "\xb3\x5c"},
	{name: "euckr", letter: "똠", encodedLetter: "\x8c\x63"},
	{name: "ujis", letter: "表", encodedLetter: "\xc9\xbd"},
	{name: "latin1", letter: "é", encodedLetter: "\xe9"},
	{name: "koi8r", letter: "я", encodedLetter: "\xd1"},
}

func TestDDLIsReadInTheClientCharset(t *testing.T) {
	var scenarios []scenario
	for _, charset := range clientCharsets {
		decode := strings.NewReplacer("§", charset.letter).Replace
		encode := strings.NewReplacer("§", charset.encodedLetter, "¤", charset.encodedLetter[:1]).Replace
		scenarios = append(scenarios, scenario{
			name: charset.name, sourceNames: charset.sourceNames, runsOnEverySource: charset.name == "sjis", expectsNoScan: true,
			setup:  listStrings(decode("ALTER TABLE t ADD c§ ENUM('x') DEFAULT 'x', ADD other INT DEFAULT 3")),
			config: decode("\nmappings: [{database: @db, table: t, space: t, columns: [id, a, {name: c§, as: c}]}]"),
			query:  decode("SELECT id, a, c§ FROM t"),
			action: listStrings("SET NAMES "+charset.name,
				encode("ALTER TABLE t MODIFY other INT COMMENT '§' AFTER id, MODIFY extra INT COMMENT '§'"), "UPDATE t SET a = 1 WHERE id = 1",
				encode("ALTER TABLE t MODIFY c§ ENUM('x', '§') DEFAULT 'x' FIRST"), encode("UPDATE t SET `c§` = 2 WHERE id = 2"),
				// The first byte of a character is followed by the closing quote, and then escaped, as a driver does.
				encode(`ALTER TABLE t ADD bytes1 BINARY(1) DEFAULT _binary'¤' FIRST, ADD bytes2 BINARY(2) DEFAULT _binary'\¤\'' FIRST`),
				"SET NAMES utf8mb4"),
		})
	}
	scenarios = append(scenarios,
		scenario{name: "columns of one type move", runsOnEverySource: true, expectsNoScan: true, setup: listStrings("ALTER TABLE t ADD other INT DEFAULT 3 AFTER a"),
			action: listStrings("SET NAMES sjis", "ALTER TABLE t MODIFY other INT DEFAULT 3 COMMENT '\x95\x5c' AFTER id, COMMENT '\x95\x5c' -- '", "SET NAMES utf8mb4")},
		scenario{name: "a no-break space separates words", runsOnEverySource: true,
			action: listStrings("SET NAMES latin1", "TRUNCATE TABLE\xa0t", "SET NAMES utf8mb4")})
	runScenarios(t, scenarios)
}

// swe7 has letters at ASCII codes: } is å.
func TestStatementInAnUndecodableCharsetCausesAResync(t *testing.T) {
	f := newFastIsolatedFixture(t)
	f.createTable("tå", 10)
	f.startAndSync("mappings: [{database: @db, table: tå, space: t, columns: [id, a, b]}]")
	f.execSQL("SET NAMES swe7", "TRUNCATE `t}`", "SET NAMES utf8mb4")
	f.requireEqual("t", "SELECT id, a, b FROM tå")
}

// The server writes the text of some statements itself, and not every server converts it to the client's character set.
func TestNonASCIITableNamesInTheClientCharset(t *testing.T) {
	forEachSource(t, []string{"5.7", "8.4", "mariadb"}, func(t *testing.T, source testbed.Source) {
		f := newSharedFixture(t, source)
		f.createTable("t表1", 10)
		f.createTable("u", 5)
		f.startAndSync("mappings:\n- {database: @db, table: 't*', space: t, columns: [id, a, b]}" + extraMappingU)
		execInShiftJIS := func(statement string) {
			f.execSQL("SET NAMES sjis", strings.NewReplacer("表", "\x95\x5c", "あ", "\x82\xa0").Replace(statement), "SET NAMES utf8mb4")
		}

		execInShiftJIS("CREATE TABLE tあ (PRIMARY KEY (id)) SELECT id + 100 id, a, b FROM t表1")
		f.requireEqual("t", buildUnion("SELECT id, a, b FROM #", "t表1", "tあ"))
		execInShiftJIS("TRUNCATE t表1")
		f.requireEqual("t", "SELECT id, a, b FROM tあ")
		f.execSQL(buildInsert("t表1", 1, 3))
		execInShiftJIS("DROP TABLE tあ")
		f.requireEqual("t", "SELECT id, a, b FROM t表1")
		execInShiftJIS("DROP TABLE t表1")
		f.waitForSync()
		f.requireTuples("t")
		f.assertScanCount("u", 1)
	})
}
