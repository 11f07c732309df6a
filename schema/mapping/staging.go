package mapping

import "regexp"

// A rebuild loads staging spaces: one for the configured space, and one for each of its hidden spaces. The name
// of each is a prefix that identifies the rebuild, followed by the final name, which the swap gives it.
var stagingPrefixPattern = regexp.MustCompile(`ReplicationAuxiliary_\d+_rebuild_[0-9a-f]+_`)

// FormatStagingPrefix returns the prefix for the rebuild that hexDigest identifies.
func FormatStagingPrefix(auxiliaryPrefix, hexDigest string) string {
	return auxiliaryPrefix + "rebuild_" + hexDigest + "_"
}

// GetStagingPrefix returns the prefix of spaceName, or "" if that is not the name of a staging space.
func GetStagingPrefix(spaceName string) string { return stagingPrefixPattern.FindString(spaceName) }

// RemoveStagingPrefixes replaces each name of a staging space in text by its final name.
func RemoveStagingPrefixes(text string) string {
	return stagingPrefixPattern.ReplaceAllString(text, "")
}

// IsStaging reports whether a rebuild is loading the space.
func (s *Space) IsStaging() bool { return GetStagingPrefix(s.Name) != "" }

// GetFinalName returns the name that the space has after the swap of its rebuild, or else its name.
func (s *Space) GetFinalName() string { return RemoveStagingPrefixes(s.Name) }
