package config

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// Verify holds the settings of continuous verification.
type Verify struct {
	Interval      time.Duration // 0 if disabled
	RowsPerSecond int           // 0 for no limit
}

// GetDuration returns the time that rowCount rows take at the rate limit.
func (v Verify) GetDuration(rowCount int) time.Duration {
	if v.RowsPerSecond == 0 {
		return 0
	}
	return time.Duration(rowCount) * time.Second / time.Duration(v.RowsPerSecond)
}

type verifySettings struct {
	Interval      verifyInterval `key:"interval"`
	RowsPerSecond rateLimit      `key:"rows_per_second"`
}

type verifyInterval time.Duration

// parseVerifyInterval reads off, a number of seconds, or a duration with its own unit.
func parseVerifyInterval(text string) (time.Duration, error) {
	const minInterval, maxInterval = 100 * time.Millisecond, 365 * 24 * time.Hour
	if strings.EqualFold(text, "off") {
		return 0, nil
	}
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	interval, err := time.ParseDuration(text)
	if err != nil || interval < minInterval || interval > maxInterval {
		return 0, errors.New("is not a duration from 100ms to 8760h; write it as in 30m, 24h or 168h, or write off to disable verification")
	}
	return interval, nil
}
