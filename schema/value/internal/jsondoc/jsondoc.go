// Package jsondoc converts JSON to msgpack. Text is the one normal form: MySQL's
// binary JSON is first printed as the server would print it, so that a document
// gives the same bytes from a row image and from a SELECT.
package jsondoc

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/replicatord/replicatord/schema/value/internal/sqltext"
)

// MaxDepth is the deepest nesting of arrays and objects, the same as MySQL's.
const MaxDepth = 100

// The ways in which a document fails to convert.
var (
	ErrInvalid = errors.New("the value is not valid JSON; fix it in the source")
	ErrTooDeep = fmt.Errorf("the JSON is nested over %d levels deep; flatten it in the source", MaxDepth)
	ErrRange   = errors.New("the JSON holds a number beyond the range of a double; store it as a string in the source")
)

// Dialect is how a server differs from MySQL 8 in printing and searching JSON.
type Dialect struct {
	BareWholeDoubles bool // 1.0 is printed as 1
	RawUnitSeparator bool // U+001F is printed with no escape
	RawBase64Newline bool // and so are the line breaks of a binary string's base64
	FirstKeyWins     bool // among an object's equal keys
}

// LoadDialect detects the dialect with a probe query.
func LoadDialect(q sqltext.Querier, isMariaDB bool) (Dialect, error) {
	if isMariaDB { // it keeps JSON as text, and so prints nothing
		return Dialect{FirstKeyWins: true}, nil
	}
	row, err := q.QueryRow(`SELECT JSON_ARRAY(1e0), JSON_ARRAY(_utf8mb4 x'1f'), JSON_ARRAY(CAST(REPEAT('a', 60) AS BINARY)), `+
		`JSON_EXTRACT('{"a": 1, "a": 2}', '$.a')`, 4)
	if err != nil {
		return Dialect{}, fmt.Errorf("detect the source's JSON dialect: %w", err)
	}
	return Dialect{
		BareWholeDoubles: string(row[0]) == "[1]",
		RawUnitSeparator: bytes.Contains(row[1], []byte{0x1F}),
		RawBase64Newline: bytes.Contains(row[2], []byte{'\n'}),
		FirstKeyWins:     string(row[3]) == "1",
	}, nil
}
