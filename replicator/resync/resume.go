package resync

// Resume describes how a space's stored tuples relate to a session's start position and mapping.
type Resume struct {
	// HasState is set if the target holds this daemon's state for the space.
	HasState bool
	IsEmpty  bool
	// PositionLostReason says why the stream cannot continue from the checkpoint, if it cannot.
	PositionLostReason string
	// IsExternalPosition is set for a checkpoint that another program stored.
	IsExternalPosition bool

	HasFilterChanged, HasMappingChanged, HasRootTableChanged bool
	// HasViewChanged is set if the space is derived in another way than before, or has begun or ceased to be.
	HasViewChanged bool
	// HasCallBeenRemoved is set if the daemon now makes writes that a *_call made before.
	HasCallBeenRemoved bool
}

// IsPositionContinuous reports whether the stream continues from the checkpoint that this daemon stored with the space.
func (r *Resume) IsPositionContinuous() bool {
	return r.HasState && r.PositionLostReason == "" && !r.IsExternalPosition
}

// Resume schedules the scan that resume calls for, and reports whether there is one. If so,
// the stored table versions are invalid, and discovery adds the tables to the scan.
func (s *State) Resume(resume Resume) (needsScan bool) {
	if !resume.HasState {
		*s = State{IsLoading: resume.IsEmpty || !resume.IsExternalPosition, StartedEmpty: resume.IsEmpty}
	}
	job := NewFullScan("", nil)
	switch {
	case !resume.HasState && resume.IsEmpty:
		job = Job{Cause: "the initial snapshot", IsFull: true}
	case !resume.HasState && !resume.IsExternalPosition:
		job.Cause = "the space held tuples before it was mapped"
		job.Guard = CountAndSuspendWrites
	case resume.HasViewChanged:
		// The space follows no change until its inputs are loaded.
		s.IsLoading = true
		job.Cause = "the definition changed"
		job.Guard = CountAndSuspendWrites
	case resume.PositionLostReason != "":
		job.Cause = "the position was lost (" + resume.PositionLostReason + ")"
		job.Guard = CountAndSuspendWrites
	case resume.IsExternalPosition:
		job.Cause = "the position was stored by another program"
		job.Guard = CountFirst
	case resume.HasMappingChanged && resume.HasRootTableChanged:
		job.Cause = "the mapping changed"
		job.Guard = CountAndSuspendWrites
	case resume.HasFilterChanged:
		// The tables are the same, so their changes are right under the new filter too.
		job.Cause = "the filter changed"
		job.Guard = CountFirst
	case resume.HasMappingChanged:
		job.Cause = "the mapping changed"
	case resume.HasCallBeenRemoved:
		job.Cause = "a *_call was removed"
	default:
		return false
	}
	if resume.HasCallBeenRemoved {
		// The function may have stored its rows elsewhere.
		s.IsLoading = true
	}
	s.Restart(job)
	return true
}
