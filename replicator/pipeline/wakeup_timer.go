package pipeline

import "time"

// wakeupTimer wakes the pipeline at the earliest of the deadlines that it is waiting for.
type wakeupTimer struct {
	timer *time.Timer
	// deadline is zero while the timer is stopped.
	deadline time.Time
}

func newWakeupTimer() *wakeupTimer {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return &wakeupTimer{timer: timer}
}

// checkDeadline reports whether deadline has passed. If not, it schedules a wakeup for then.
func (w *wakeupTimer) checkDeadline(deadline time.Time) bool {
	remaining := time.Until(deadline)
	if remaining > 0 && (w.deadline.IsZero() || deadline.Before(w.deadline)) {
		w.deadline = deadline
		w.timer.Reset(remaining)
	}
	return remaining <= 0
}
