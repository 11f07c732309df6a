package change

import "slices"

// CopyToArena appends data to arena, and returns the copy.
func CopyToArena(arena *[]byte, data []byte) []byte {
	start := len(*arena)
	*arena = append(GrowArena(*arena, len(data)), data...)
	return slices.Clip((*arena)[start:])
}

// GrowArena doubles a full arena. Slices keep each previous array alive, so
// append's small steps would add up to several times the size.
func GrowArena[T any](arena []T, count int) []T {
	if cap(arena)-len(arena) >= count {
		return arena
	}
	return slices.Grow(arena, max(count, cap(arena)))
}
