// Package collation compares text as the source does. It computes weight strings, which are equal
// exactly for the texts that a collation considers equal.
package collation

import (
	"bytes"
	"strings"
	"sync"

	"vitess.io/vitess/go/mysql/collations"
	"vitess.io/vitess/go/mysql/collations/charset"
	"vitess.io/vitess/go/mysql/collations/colldata"
)

// Collation is one of the source's collations. It is safe for concurrent use.
type Collation struct {
	// Name is the source's name for the collation.
	Name string

	weigh weightFunction
	// padding is the weight of a space in a PAD SPACE collation, and empty in a NO PAD one.
	padding  []byte
	getFolds func() Folds
}

// weightFunction appends the weights of UTF-8 text to dst. isValid is false if the collation's
// character set lacks a character of text.
type weightFunction func(dst, text []byte) (weights []byte, isValid bool)

// cache maps a name to its *Collation. A name has the same weights on every server.
var cache sync.Map

// Lookup returns the named collation, or nil if it is neither built in nor loaded by Load.
func Lookup(name string) *Collation {
	cached, isCached := cache.Load(name)
	if isCached {
		return cached.(*Collation)
	}
	weigh := findBuiltIn(name)
	if weigh == nil {
		return nil
	}
	return register(name, weigh)
}

// IsPadded reports whether the named collation is PAD SPACE, which ignores trailing spaces.
func IsPadded(name string) bool {
	return !strings.Contains(name, "_0900_") && !strings.Contains(name, "_nopad_")
}

func register(name string, weigh weightFunction) *Collation {
	c := &Collation{Name: name, weigh: weigh}
	if IsPadded(name) {
		c.padding, _ = weigh(nil, []byte(" "))
	}
	c.getFolds = sync.OnceValue(c.computeFolds)
	cached, _ := cache.LoadOrStore(name, c)
	return cached.(*Collation)
}

func findBuiltIn(name string) weightFunction {
	if strings.HasSuffix(name, "_bin") {
		return func(dst, text []byte) ([]byte, bool) { return append(dst, text...), true }
	}
	// MariaDB's NO PAD collations have the weights of their PAD SPACE counterparts.
	id := collations.MySQL8().LookupByName(strings.Replace(name, "_nopad_", "_", 1))
	builtIn := colldata.Lookup(id)
	if builtIn == nil {
		return nil
	}
	return func(dst, text []byte) ([]byte, bool) {
		encoded, err := charset.ConvertFromUTF8(nil, builtIn.Charset(), text)
		return builtIn.WeightString(dst, encoded, 0), err == nil
	}
}

// GetPadding returns the weight of a space if the collation is PAD SPACE. The caller must not modify it.
func (c *Collation) GetPadding() []byte { return c.padding }

// AppendUntrimmedWeights appends the weights of UTF-8 text, with its trailing spaces. They have the collation's
// order, except in _bin of a character set other than Unicode. isValid is false if a character has no known weight.
func (c *Collation) AppendUntrimmedWeights(dst, text []byte) (weights []byte, isValid bool) {
	return c.weigh(dst, text)
}

// AppendWeights appends the weight string of UTF-8 text to dst. In a PAD SPACE collation it omits
// trailing spaces. Weight strings are for equality: their order is not always the collation's.
func (c *Collation) AppendWeights(dst, text []byte) []byte {
	start := len(dst)
	dst, _ = c.weigh(dst, text)
	for len(c.padding) > 0 && bytes.HasSuffix(dst[start:], c.padding) {
		dst = dst[:len(dst)-len(c.padding)]
	}
	return dst
}
