package clock

import (
	"time"

	"golang.org/x/time/rate"
)

// Budget limits the time that may be spent on something.
type Budget struct{ microseconds *rate.Limiter }

// NewBudget returns a budget that allows fraction of any period, and burst more.
func NewBudget(fraction float64, burst time.Duration) Budget {
	return Budget{rate.NewLimiter(rate.Limit(fraction*float64(time.Second/time.Microsecond)), int(burst.Microseconds()))}
}

// Spend subtracts duration, or returns false if less remains. One call subtracts at most half of the
// burst, so that a stall of the whole process does not exhaust the budget.
func (b Budget) Spend(duration time.Duration) bool {
	return b.microseconds.AllowN(time.Now(), min(int(duration.Microseconds()), b.microseconds.Burst()/2))
}
