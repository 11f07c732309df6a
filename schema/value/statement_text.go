package value

import (
	"slices"
	"unicode/utf8"

	"github.com/replicatord/replicatord/schema/value/internal/charset"
	"github.com/replicatord/replicatord/schema/value/internal/sqltext"
)

// LoadCharacterDecoder returns a function that converts one non-ASCII character of the character
// set charsetName as the source does. The function returns U+FFFD for an unassigned code.
func LoadCharacterDecoder(q Querier, charsetName string) (func(character string) rune, error) {
	if err := (Column{Charset: charsetName}).checkNames(); err != nil {
		return nil, err
	}
	set, err := charset.Load(sqltext.Querier(q), charsetName)
	if err != nil {
		return nil, err
	}
	return func(character string) rune {
		text, _ := set.Decode(nil, []byte(character), false)
		decoded, _ := utf8.DecodeRune(text)
		if decoded == '?' {
			return utf8.RuneError
		}
		return decoded
	}, nil
}

// MayHaveSameLabels compares the labels of a and b, except those that the source has not revealed.
func MayHaveSameLabels(a, b Column) bool {
	return slices.EqualFunc(a.Labels, b.Labels, func(x, y string) bool { return x == y || isUnknownLabel(x) || isUnknownLabel(y) })
}
