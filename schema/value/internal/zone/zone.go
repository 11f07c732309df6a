// Package zone holds the source's time zone as the source itself describes it,
// so that neither the daemon's zone nor its copy of the tz database matters.
package zone

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/replicatord/replicatord/schema/value/internal/sqltext"
)

// Zone gives the offset from UTC at every instant that a TIMESTAMP can hold. It is immutable.
type Zone struct {
	transitions []int64 // the epochs at which the offset changes, ascending
	offsets     []int64 // offsets[i] holds before transitions[i], and the last one after them all
}

// UTC is the zone with no offset.
var UTC = &Zone{offsets: []int64{0}}

// GetOffset returns the seconds east of UTC at an epoch.
func (z *Zone) GetOffset(epoch int64) int64 {
	i, _ := slices.BinarySearch(z.transitions, epoch+1)
	return z.offsets[i]
}

// IsOffsetKnown reports whether the offset at epoch is known: the source was sampled up to 2038.
func (z *Zone) IsOffsetKnown(epoch int64) bool {
	return epoch <= math.MaxInt32 || len(z.transitions) == 0
}

// FindEpoch returns the instant with the local time wall, given as if it were UTC.
// In an overlap it is the earlier one; there and in a gap isExact is false.
func (z *Zone) FindEpoch(wall int64) (epoch int64, isExact bool) {
	const day = 24 * 3600
	early := wall - z.GetOffset(wall-day)
	late := wall - z.GetOffset(wall+day)
	isEarlyValid := early+z.GetOffset(early) == wall
	isLateValid := late+z.GetOffset(late) == wall
	if isLateValid && !isEarlyValid {
		return late, true
	}
	return early, isEarlyValid && (early == late || !isLateValid)
}

// FindFirstEpoch returns the first instant whose local time is at least wall. exists is false if the
// clocks skip wall.
func (z *Zone) FindFirstEpoch(wall int64) (epoch int64, exists bool) {
	epoch, _ = z.FindEpoch(wall)
	if epoch+z.GetOffset(epoch) == wall {
		return epoch, true
	}
	i, _ := slices.BinarySearch(z.transitions, epoch+1)
	return z.transitions[i-1], false
}

// ComputeSignature is equal for zones with equal offsets, whatever their names.
func (z *Zone) ComputeSignature() string {
	sum := sha256.Sum256(fmt.Append(nil, z.transitions, z.offsets))
	return fmt.Sprintf("zone:%x", sum[:8])
}

var fixedOffsetPattern = regexp.MustCompile(`^([+-])(\d\d?):([0-5]\d)$`)

// Load samples the offsets of the zone name from the source, with CONVERT_TZ.
func Load(q sqltext.Querier, name string) (*Zone, error) {
	if parts := fixedOffsetPattern.FindStringSubmatch(name); parts != nil {
		hours, _ := strconv.ParseInt(parts[1]+parts[2], 10, 64)
		minutes, _ := strconv.ParseInt(parts[1]+parts[3], 10, 64)
		return &Zone{offsets: []int64{hours*3600 + minutes*60}}, nil
	}
	// The first pass samples every three days; no zone has changed and changed back
	// as quickly as that. Each later pass splits the spans with a change into eight.
	const firstStep, parts = 1 << 18, 8
	offsets := map[int64]int64{}
	err := sampleOffsets(q, name, offsets, sqltext.NewSeries(0, firstStep*64, 129), sqltext.NewSeries(0, firstStep, 64))
	spans := findTransitionSpans(offsets, []int64{0}, firstStep, 128*64)
	for step := int64(firstStep / parts); step > 0 && len(spans) > 0 && err == nil; step /= parts {
		err = sampleOffsets(q, name, offsets, spans, sqltext.NewSeries(step, step, parts-1))
		spans = findTransitionSpans(offsets, spans, step, parts)
	}
	if err != nil {
		return nil, fmt.Errorf("load time zone %q: %w", name, err)
	}
	z := &Zone{offsets: []int64{offsets[0]}}
	for _, lastSecond := range spans {
		z.transitions = append(z.transitions, lastSecond+1)
		z.offsets = append(z.offsets, offsets[lastSecond+1])
	}
	return z, nil
}

// findTransitionSpans splits each span into count steps and lists the starts of those whose ends differ.
func findTransitionSpans(offsets map[int64]int64, spans []int64, step int64, count int) (starts []int64) {
	for _, span := range spans {
		for _, start := range sqltext.NewSeries(span, step, count) {
			if offsets[start] != offsets[start+step] {
				starts = append(starts, start)
			}
		}
	}
	return starts
}

// sampleOffsets adds the offset at every start plus every step to offsets.
func sampleOffsets(q sqltext.Querier, name string, offsets map[int64]int64, starts, steps []int64) error {
	// Outside TIMESTAMP's range CONVERT_TZ converts nothing, which would look like a change.
	const utc = "TIMESTAMP'1970-01-01 00:00:00' + INTERVAL LEAST(GREATEST(n, 1), 2147483647) SECOND"
	rows, err := q.QueryRows(fmt.Sprintf("SELECT n, TIMESTAMPDIFF(SECOND, %s, CONVERT_TZ(%[1]s, '+00:00', %s)) FROM %s",
		utc, sqltext.QuoteText("utf8mb4", []byte(name)), sqltext.BuildSumTable(starts, steps)), 2)
	if err != nil {
		return err
	}
	if len(rows) != len(starts)*len(steps) {
		return fmt.Errorf("the source sent %d of %d offsets; raise its sql_select_limit", len(rows), len(starts)*len(steps))
	}
	for _, row := range rows {
		epoch, epochErr := strconv.ParseInt(string(row[0]), 10, 64)
		offset, offsetErr := strconv.ParseInt(string(row[1]), 10, 64)
		if epochErr != nil || offsetErr != nil {
			return errUnknownZone
		}
		offsets[epoch] = offset
	}
	return nil
}

var errUnknownZone = errors.New("the source does not know it; load the zone tables there with mysql_tzinfo_to_sql, " +
	"or set mysql.time_zone to an offset such as +05:30")
