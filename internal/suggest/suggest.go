// Package suggest finds the known name that a misspelt one most likely meant.
package suggest

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// maxWordLength bounds the quadratic comparison; no MySQL identifier or configuration key is longer.
const maxWordLength = 256

// FindNearest returns the first of knownNames with the smallest edit distance to word,
// ignoring letter case, or "" if none is similar.
func FindNearest(word string, knownNames []string) string {
	if word == "" || len(word) > maxWordLength {
		return ""
	}
	word = strings.ToLower(word)
	length := utf8.RuneCountInString(word)
	// Two edits cover swapped letters, but at most half of a short word may differ.
	maxDistance := min(length/2, max(2, length/3))
	nearest := ""
	nearestDistance := maxDistance + 1
	for _, name := range knownNames {
		lowerName := strings.ToLower(name)
		distance := levenshtein.ComputeDistance(word, lowerName)
		if isAbbreviation(word, lowerName) || isAbbreviation(lowerName, word) {
			distance = min(distance, maxDistance)
		}
		if distance < nearestDistance {
			nearest = name
			nearestDistance = distance
		}
	}
	return nearest
}

func isAbbreviation(short, long string) bool {
	return len(short) >= 4 && strings.HasPrefix(long, short)
}

// FormatHint returns `; did you mean "x"?` to append to an error message, or "" if none of knownNames is similar to word.
func FormatHint(word string, knownNames []string) string {
	if name := FindNearest(word, knownNames); name != "" {
		return fmt.Sprintf("; did you mean %q?", name)
	}
	return ""
}
