package printable

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEscapeKeepsOnlyPrintableText(t *testing.T) {
	assert.Equal(t, `Éva 表 \ "x"`, Escape(`Éva 表 \ "x"`))
	assert.Equal(t, `a\u000ab\u001b[2J\u007f\u009b\u2028\u202e\xff`, Escape("a\nb\x1b[2J\x7f\u009b\u2028\u202e\xff"))
}

func TestLineWriterKeepsOnlyTheFinalNewline(t *testing.T) {
	var output strings.Builder
	fmt.Fprintln(LineWriter{Output: &output}, "a\nb")
	assert.Equal(t, "a\\u000ab\n", output.String())
}
