package resync

import "github.com/replicatord/replicatord/sink"

// IsSwapBlocked reports whether the deletion guard keeps a loaded staging space from replacing a much larger space.
func IsSwapBlocked(rebuild *sink.RebuildStatus) bool {
	missingCount := rebuild.GuardedTuples - min(rebuild.GuardedTuples, rebuild.Tuples)
	return rebuild.IsLoaded() && ExceedsDeletionLimit(missingCount, rebuild.GuardedTuples)
}
