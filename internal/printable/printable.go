// Package printable escapes the characters with which a user's text could forge a line or control a terminal.
package printable

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape replaces each control character, line separator and bidirectional control in text with \uXXXX,
// which is also valid in a JSON string, and each byte that is not UTF-8 with \xXX.
func Escape(text string) string {
	var escaped strings.Builder
	for len(text) > 0 {
		character, size := utf8.DecodeRuneInString(text)
		switch {
		case character == utf8.RuneError && size == 1:
			fmt.Fprintf(&escaped, `\x%02x`, text[0])
		case unicode.In(character, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control):
			fmt.Fprintf(&escaped, `\u%04x`, character)
		default:
			escaped.WriteRune(character)
		}
		text = text[size:]
	}
	return escaped.String()
}

// LineWriter escapes each write as one line, except for its final newline.
type LineWriter struct{ Output io.Writer }

func (w LineWriter) Write(line []byte) (int, error) {
	text := strings.TrimSuffix(string(line), "\n")
	if _, err := io.WriteString(w.Output, Escape(text)+string(line[len(text):])); err != nil {
		return 0, err
	}
	return len(line), nil
}
