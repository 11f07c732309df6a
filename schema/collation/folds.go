package collation

import (
	"slices"
	"unicode/utf8"
)

// lastWeighedRune ends the two planes that hold all characters with tailored weights.
const lastWeighedRune = 0x1FFFF

// Folds describes a collation as a replacement of characters, for a program that has no weight
// tables. Texts are equal if they are identical after the replacement. Contractions, such as the
// Czech "ch", are not described.
type Folds struct {
	// Replacements maps a character to the lowest code points with the same weights. It omits the
	// characters that map to themselves.
	Replacements map[rune][]rune
	// AreSupplementaryEqual is set if all characters above U+FFFF equal U+FFFD.
	AreSupplementaryEqual bool
	// IsPadded is set if trailing spaces are ignored.
	IsPadded bool
}

// GetFolds returns the collation's character replacements. The caller must not modify them.
func (c *Collation) GetFolds() Folds { return c.getFolds() }

func (c *Collation) computeFolds() Folds {
	folds := Folds{Replacements: map[rune][]rune{}, IsPadded: len(c.padding) > 0}
	emojiWeights, hasEmoji := c.getRuneWeights('😀')
	replacementWeights, _ := c.getRuneWeights(utf8.RuneError)
	folds.AreSupplementaryEqual = hasEmoji && emojiWeights == replacementWeights
	lastRune := rune(lastWeighedRune)
	if folds.AreSupplementaryEqual {
		lastRune = 0xFFFF
	}
	weightsByRune := map[rune]string{}
	lowestRunes := map[string]rune{}
	for r := lastRune; r >= 0; r-- {
		weights, isValid := c.getRuneWeights(r)
		if isValid {
			weightsByRune[r] = weights
			lowestRunes[weights] = r
		}
	}
	unitSize := len(weightsByRune['a'])
	for r, weights := range weightsByRune {
		replacement := expandWeights(weights, unitSize, lowestRunes)
		if !slices.Equal(replacement, []rune{r}) {
			folds.Replacements[r] = replacement
		}
	}
	return folds
}

func (c *Collation) getRuneWeights(r rune) (weights string, isValid bool) {
	encoded, isValid := c.weigh(nil, utf8.AppendRune(nil, r))
	return string(encoded), isValid && utf8.ValidRune(r)
}

// expandWeights returns one character for each unit of weights, as "ss" for "ß". If a unit has no
// character of its own, it returns the one character that has all of weights.
func expandWeights(weights string, unitSize int, lowestRunes map[string]rune) []rune {
	var expansion []rune
	for unit := range slices.Chunk([]byte(weights), unitSize) {
		r, exists := lowestRunes[string(unit)]
		if !exists {
			return []rune{lowestRunes[weights]}
		}
		expansion = append(expansion, r)
	}
	return expansion
}
