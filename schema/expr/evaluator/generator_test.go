package evaluator_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
)

// sampleColumn has the definition of a column, and its values other than NULL.
type sampleColumn struct {
	name, definition string
	values           []string
}

var (
	textValues = []string{
		"''", "'a'", "'A'", "'a '", "' ab  '", "'Ann@Example.COM'", "'a.b.c'", "'12'", "'-7.50'", "'a%b_'", `'q"\\/'`, "'a\\t\\n'", "'é'", "'E'", "'Straße'", "'aab'", "'ff00'",
	}
	unicodeValues = append([]string{"'ПрИвЕт Ёж'", "'İıǅ'", "'ÀÉ×þÿµ'", "'表'", "'a\\0\\Z'"}, textValues...)
	dateValues    = []string{
		"'2030-01-31 23:59:59.5'", "'2028-02-29 00:00:00'", "'2030-10-27 02:30:00'", "'2030-03-31 03:00:00'", "'1999-12-31 12:00:00.123456'", "'1970-01-02 00:00:01'",
		"'2030-01-01 00:00:00'", "'0000-00-00 00:00:00'", "'2030-00-00 00:00:00'", "'2030-02-30 01:02:03'", "'9999-12-31 23:59:59'", "'0099-05-06 07:08:09'", "'1000-01-01 00:00:00'",
	}
	documentValues = []string{
		`'{"items": [{"sku": "a1", "n": 1}, {"n": 2.50}, {"sku": {"z": [1,2], "y": null}}], "a": "Text é\\n\\"", "b": 7}'`,
		`'{ "a" :1.0 ,"items":[ {"sku" :"é\\u00e9"} ],"b":[ 1,{ } ,[] ] }'`, `'{"a": null, "items": [], "b": true}'`, `'{"a": "12", "a": "a", "items": {"sku": 1}}'`,
		`'[1, "a", [2, {"a": 3}], {"a": -0}]'`, `'"a"'`, `'null'`, `'1e2'`, `'{"\\u0061": "\\ud83d\\ude00", "b": "A"}'`, `'{"a": "a ", "b": 18446744073709551615}'`,
		"JSON_OBJECT('a', DATE '2030-01-01', 'b', 1.50, 'items', JSON_ARRAY(JSON_OBJECT('sku', 1e15)))", `'{"a": "", "b": {"c d": "-7.5"}}'`,
	}
	doubleValues  = []string{"0", "1", "-1.5", "0.1", "2.5", "1e15", "123456789012345678", "1e-7", "1.5e-20", "3e38", "-0e0", "100", "1234567.125"}
	binaryValues  = []string{"''", "'a'", "'A '", "x'00ff'", "x'00112233445566778899aabbccddeeff'", "REPEAT('ab', 40)"}
	sampleColumns = []sampleColumn{
		{"small", "TINYINT", []string{"0", "1", "2", "3", "7", "-1", "-5", "127", "-128"}},
		{"big", "BIGINT", []string{"0", "1", "-3", "12", "1000000007", "1900000000", "9223372036854775807", "-9223372036854775808", "4294967296"}},
		{"natural_number", "INT UNSIGNED", []string{"0", "1", "5", "12", "1919295000", "4294967295"}},
		{"hash", "BIGINT UNSIGNED", []string{"0", "2", "9223372036854775807", "9223372036854775808", "18446744073709551615"}},
		{"padded", "INT(5) ZEROFILL", []string{"0", "3", "1234567"}},
		{"flags", "BIT(12)", []string{"0", "1", "65", "4095"}},
		{"birth_year", "YEAR", []string{"0", "1999", "2030"}},
		{"price", "DECIMAL(10,2)", []string{"0", "1", "0.5", "-0.5", "2.5", "-0.01", "19.99", "1.25", "99999999.99", "-3"}},
		{"rate", "DECIMAL(20,5)", []string{"0", "3", "0.00001", "-0.00499", "0.66667", "999999999999999.99999", "7.12345"}},
		{"ratio", "DOUBLE", append([]string{"1.7e308"}, doubleValues...)},
		{"single", "FLOAT", doubleValues},
		{"fixed_double", "DOUBLE(7,2)", []string{"0", "1.1", "-2.25"}},
		{"name", "VARCHAR(40)", append([]string{"'😀x'"}, unicodeValues...)},
		{"exact_name", "VARCHAR(40) COLLATE utf8mb4_bin", unicodeValues},
		{"old_name", "CHAR(20) CHARSET utf8 COLLATE utf8_unicode_ci", unicodeValues},
		{"latin_name", "TEXT CHARSET latin1", textValues},
		{"status", "ENUM('b', 'a', '12', 'É')", []string{"1", "2", "3", "4", "0"}},
		{"tags", "SET('a', 'b')", []string{"0", "1", "3"}},
		{"bytes", "VARBINARY(99)", binaryValues},
		{"fixed_bytes", "BINARY(16)", binaryValues},
		{"large_bytes", "BLOB", binaryValues},
		{"day", "DATE", dateValues},
		{"moment", "DATETIME", dateValues},
		{"precise_moment", "DATETIME(3)", dateValues},
		{"created", "TIMESTAMP", dateValues},
		{"updated", "TIMESTAMP(6)", dateValues},
		{"duration", "TIME(2)", []string{"'00:00:00'", "'-01:02:03.4'", "'838:59:59'"}},
		{"doc", "JSON", documentValues},
	}
)

// productions lists the forms of each class of expression, whose name in braces stands for another expression.
// The first string has the leaves, and the second the other forms.
var productions = map[string][2]string{
	"int": {
		"small; small; big; natural_number; natural_number; hash; padded; flags; 0; 1; 3; -2; 100",
		`{int} + {int}; {int} - {int}; {int} * {int}; {int} DIV {int}; {int} % {int}; MOD({int}, {int}); -{int}; ABS({int}); {int} & {int}; {int} | {int};
		{int} ^ {int}; {int} >> {int}; IF({bool}, {int}, {int}); IFNULL({int}, {int}); COALESCE({int}, NULL, {int}); NULLIF({int}, {int}); GREATEST({int}, {int});
		CASE {int} WHEN {int} THEN {int} WHEN 1 THEN 9 END; CASE {text} WHEN 'a' THEN 1 WHEN {text} THEN 2 ELSE 3 END; CAST({exact} AS SIGNED);
		CAST({exact} AS UNSIGNED); CAST({text} AS SIGNED); LENGTH({text}); LENGTH({binary}); CHAR_LENGTH({text}); CRC32({text}); CRC32({int}); ROUND({int});
		YEAR({date}); QUARTER({date}); MONTH({date}); DAY({date}); DAYOFWEEK({date}); DAYOFYEAR({date}); WEEKDAY({date}); WEEKOFYEAR({date}); TO_DAYS({date});
		HOUR({date}); MINUTE({date}); SECOND({date}); MICROSECOND({date}); DATEDIFF({date}, {date}); JSON_LENGTH({json}); JSON_LENGTH({json}, '$.items'); {bool}`,
	},
	"exact": {
		"price; price; rate; small; natural_number; 1.5; 0.001; -2.50; 3",
		`{int}; {exact} + {exact}; {exact} - {exact}; {exact} * {exact}; {exact} / {exact}; {exact} / {exact} * {exact}; {exact} / 1; -{exact}; ABS({exact});
		ROUND({exact}); ROUND({exact}, 1); ROUND({exact} / {exact}, 3); FLOOR({exact} / {exact}); CEIL({exact} / 7); IF({bool}, {exact} / {exact}, 0); TRUNCATE({exact}, 1); FLOOR({exact}); CEIL({exact}); IF({bool}, {exact}, {exact});
		COALESCE({exact}, {exact}); NULLIF({exact}, {exact}); LEAST({exact}, {exact}); CAST({exact} AS DECIMAL(6,1)); CAST({text} AS DECIMAL(12,3));
		CAST({exact} AS DECIMAL); UNIX_TIMESTAMP({date})`,
	},
	"double": {
		"ratio; single; 1e1; 0.1e0",
		"{double} + {exact}; {double} - {double}; {exact} * {double}; {double} / {exact}; {exact} / {double}; -{double}; ABS({double}); IFNULL({double}, {exact}); IF({bool}, {double}, 0)",
	},
	"text": {
		`name; name; exact_name; old_name; latin_name; status; tags; 'a'; 'É'; ' '; 'b\%\\'; ''; doc->>'$.a'`,
		`LOWER({text}); UPPER({text}); CONCAT({text}, {text}); CONCAT({text}, '-', {any}); CONCAT_WS({text}, {text}, {exact}); SUBSTRING({text}, 2); SUBSTRING({text}, -2, 1);
		SUBSTR({text} FROM 0 FOR 2); MID({text}, 1, 3); LEFT({text}, 2); RIGHT({text}, 3); TRIM({text}); LTRIM({text}); RTRIM({text}); TRIM(LEADING 'a' FROM {text});
		TRIM(TRAILING FROM {text}); REPLACE({text}, 'a', 'xy'); REPLACE({text}, {text}, {text}); LPAD({text}, 4, 'xy'); RPAD({int}, 3, '0'); SUBSTRING_INDEX({text}, '.', 2);
		SUBSTRING_INDEX({text}, '@', -1); MD5({any}); SHA1({text}); SHA2({binary}, 256); SHA2({text}, 512); HEX({any}); BIN_TO_UUID({binary}); CAST({any} AS CHAR);
		IF({bool}, {text}, {any}); COALESCE({text}, {text}); IFNULL({any}, 'none'); NULLIF({text}, {text}); CASE WHEN {bool} THEN {text} WHEN {int} THEN 'x' END;
		DATE_FORMAT({date}, '%Y-%m-%d %H:%i:%s.%f'); DATE_FORMAT({date}, '%y %c %e %j %k %h %I %l %S %T %p %w %%'); DATE_FORMAT({date}, '%a %b %M %W');
		JSON_UNQUOTE(JSON_EXTRACT({json}, '$.b')); JSON_UNQUOTE(JSON_EXTRACT({json}, '$[0]')); JSON_VALUE({json}, '$.a'); JSON_VALUE({json}, '$.b')`,
	},
	"binary": {"bytes; fixed_bytes; large_bytes", "UNHEX({text}); UNHEX(MD5({text})); COALESCE({binary}, {binary})"},
	"date": {
		"day; moment; precise_moment; created; updated; DATE '2030-01-31'",
		`DATE({date}); CAST({date} AS DATE); {date} + INTERVAL {int} DAY; {date} - INTERVAL {int} MONTH; DATE_ADD({date}, INTERVAL {int} YEAR); ADDDATE({date}, {int});
		DATE_SUB({date}, INTERVAL {int} HOUR); {date} + INTERVAL {int} SECOND; {date} - INTERVAL 90 MINUTE; INTERVAL 1 QUARTER + {date}; TIMESTAMPADD(WEEK, {int}, {date});
		FROM_UNIXTIME({int}); COALESCE({date}, {date}); IF({bool}, {date}, NULL)`,
	},
	"json": {
		"doc",
		`JSON_EXTRACT({json}, '$.items[*].sku'); JSON_EXTRACT({json}, '$.a'); JSON_EXTRACT({json}, '$.*'); JSON_EXTRACT({json}, '$[*]'); JSON_EXTRACT({json}, '$[2][1].a');
		JSON_EXTRACT({json}, '$.b[0]'); JSON_EXTRACT({json}, '$.b."c d"'); JSON_EXTRACT({json}, '$'); JSON_EXTRACT({text}, '$'); JSON_EXTRACT({json}, '$.*[*]'); JSON_ARRAY({any});
		JSON_ARRAY({any}, NULL, {any}); JSON_ARRAY(); JSON_OBJECT('items', {any}, 'b', {any}, 'a', {any}); COALESCE({json}, JSON_ARRAY())`,
	},
	"bool": {
		"small > 0; name IS NULL; flags = 1; TRUE",
		`{exact} = {exact}; {exact} < {exact}; {int} <=> {int}; {int} >= '3'; {double} > {exact}; {double} = {double}; {text} = {text}; {text} < {text}; {text} <> 'a';
		{text} <=> {text}; 'A' >= {text}; {binary} = {binary}; {binary} > 'a'; {date} < {date}; {date} = {date}; {date} >= '2030-01-31 23:59:59'; {date} = '2028-02-29';
		{exact} IN (1, 2.5, {exact}); {int} NOT IN (0, {int}); {text} IN ('a', 'e', '12'); {text} NOT IN ('a', {text}); {date} IN ('2030-01-01', '2028-02-29');
		{exact} BETWEEN {exact} AND 3; {text} NOT BETWEEN 'a' AND 'b'; {date} BETWEEN '2028-02-29' AND {date}; {text} LIKE 'a%'; {text} NOT LIKE '%B_'; {text} LIKE '_';
		{text} LIKE 'a\%%\_'; {text} LIKE '%É%'; {any} IS NULL; {any} IS NOT NULL; ISNULL({any}); {bool} AND {bool}; {bool} OR {int}; {bool} XOR {bool}; NOT {bool}; !{int};
		{bool} IS TRUE; {int} IS NOT FALSE`,
	},
	"any": {
		"birth_year; fixed_double; duration; flags; padded; hash",
		"{int}; {exact}; {double}; {text}; {text}; {binary}; {date}; {json}; {bool}",
	},
}

var placeholderPattern = regexp.MustCompile(`\{\w+\}`)

func splitForms(forms string) []string {
	list := strings.Split(forms, ";")
	for i := range list {
		list[i] = strings.TrimSpace(list[i])
	}
	return list
}

func pickRandom(random *rand.Rand, choices []string) string {
	return choices[random.IntN(len(choices))]
}

// expandForm replaces each placeholder of form with a random expression of at most depth operations.
func expandForm(random *rand.Rand, form string, depth int) string {
	return placeholderPattern.ReplaceAllStringFunc(form, func(placeholder string) string {
		class := strings.Trim(placeholder, "{}")
		switch {
		case class == "any" && random.IntN(6) > 0:
			return expandForm(random, pickRandom(random, splitForms(productions[class][1])), depth)
		case depth == 0 || random.IntN(3) == 0:
			return "(" + pickRandom(random, splitForms(productions[class][0])) + ")"
		}
		return "(" + expandForm(random, pickRandom(random, splitForms(productions[class][1])), depth-1) + ")"
	})
}
