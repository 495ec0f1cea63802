// Package spelling finds what a user probably meant to type.
package spelling

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxCompared is how many bytes of a word count, which bounds the time that a comparison takes.
const maxCompared = 200

// Nearest returns the first of the candidates that is closest to word, or nothing if there is none.
func Nearest[T ~string](word string, candidates []T) (nearest T) {
	best := -1
	for _, candidate := range candidates {
		if d := levenshtein.ComputeDistance(fold(word), fold(string(candidate))); best < 0 || d < best {
			best, nearest = d, candidate
		}
	}
	return nearest
}

func fold(word string) string { return strings.ToLower(word[:min(len(word), maxCompared)]) }
