package torture

import (
	"fmt"
	"slices"
	"strings"
)

// spaceKey identifies a row of a space.
type spaceKey struct{ space, key string }

type keySet map[spaceKey]bool

// record is the source's content when its binlog ended at end.
type record struct {
	end    position
	cause  string
	spaces map[string]content
	// isConcurrent is set if several connections wrote concurrently since the previous record.
	isConcurrent bool
	// removedKeys were absent at some point within the transaction.
	removedKeys keySet
	// addsMember is set if the statement renamed a table, with its rows, into a wildcard mapping.
	addsMember bool
}

// retainsKey reports whether the record has k, and k was not removed since the previous record.
func (r *record) retainsKey(k spaceKey) bool {
	return r.spaces[k.space].hasKey(k.key) && !r.isConcurrent && !r.removedKeys[k]
}

// history has a record for every statement that was logged, in order.
type history struct {
	spaces  []space
	records []record

	// readyIndexBySpace has the index of the last record at which a space was ready in the
	// Tarantool process targetPID. Another process may have recovered an older state.
	readyIndexBySpace map[string]int
	targetPID         int64
	// readyCount and refreshingCount count the checked samples of a space in that state.
	readyCount, refreshingCount int
	// hasUniqueLogin is set if the space users has a unique secondary index.
	hasUniqueLogin bool
	// buckets is nil unless the target is a vshard storage.
	buckets *bucketHistory
}

func (h *history) getLastRecord() record { return h.records[len(h.records)-1] }

// checkSample compares the ready and the refreshing spaces of s with the source. It must be called
// in the order of the samples.
func (h *history) checkSample(s sample) error {
	if s.targetPID != h.targetPID {
		h.targetPID = s.targetPID
		clear(h.readyIndexBySpace)
	}
	if h.buckets != nil {
		h.buckets.recordSample(s)
	}
	index, isExact := slices.BinarySearchFunc(h.records, s.position, func(r record, p position) int { return r.end.compareTo(p) })
	if !isExact {
		if h.records[index].isConcurrent {
			return nil
		}
		index--
	}
	for _, space := range h.spaces {
		var err error
		switch s.spaces[space.name].state {
		case ready:
			h.readyCount++
			h.readyIndexBySpace[space.name] = index
			h.buckets.recordReadySpace(s, space.name, index)
			err = h.checkReadySpace(s, space.name, index)
		case refreshing:
			h.refreshingCount++
			err = h.checkRefreshingSpace(s, space, index)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkReadySpace requires the space name to equal the source. index is the last record that s has reached.
//
// One statement can log several transactions, of which at most one changes a given space. So
// between two records a space may equal either; at a record, only that one.
func (h *history) checkReadySpace(s sample, name string, index int) error {
	if index < 0 {
		return fmt.Errorf("space %s is ready at a position from before the daemon's first start: %s", name, s)
	}
	actual := s.spaces[name]
	expected := h.records[index]
	differences := actual.rows.formatDifferences(actual.selectReadable(expected.spaces[name]))
	if differences != "" && expected.end != s.position {
		expected = h.records[index+1]
		differences = actual.rows.formatDifferences(actual.selectReadable(expected.spaces[name]))
	}
	if differences == "" {
		return nil
	}
	return fmt.Errorf("space %s is ready but inconsistent at %s\nagainst the source at %s, after %.300s\n%s",
		name, s, expected.end, expected.cause, differences)
}

// checkRefreshingSpace requires checkedSpace to have every required key. index is the last record that s has reached.
func (h *history) checkRefreshingSpace(s sample, checkedSpace space, index int) error {
	name := checkedSpace.name
	if index < 0 {
		return fmt.Errorf("space %s is refreshing at a position from before the daemon's first start: %s", name, s)
	}
	// An outdated tuple is deleted if a newer row needs its unique value.
	if name == "users" && h.hasUniqueLogin || checkedSpace.mayLackRowsWhileRefreshing {
		return nil
	}
	// The daemon cannot know of a RENAME in the part of the binlog that it has lost.
	followsRenames := !strings.Contains(s.spaces[name].reason, "the position was lost")
	var missingKeys []string
	actual := s.spaces[name]
	for key := range actual.selectReadable(h.records[index].spaces[name]).rows {
		if actual.rows.hasKey(key) {
			continue
		}
		hasMoved := actual.readableBuckets != nil && !h.buckets.stationaryBuckets[spaceBucket{name, computeBucket(key)}]
		if hasMoved && h.isMovedKeyRequired(spaceKey{name, key}, s) || !hasMoved && h.isKeyRequired(spaceKey{name, key}, index, followsRenames) {
			missingKeys = append(missingKeys, key)
		}
	}
	if missingKeys == nil {
		return nil
	}
	slices.Sort(missingKeys)
	return fmt.Errorf("space %s is refreshing but lacks the keys %.700q at %s\nit was last ready at %s; the source is at %s, after %.300s",
		name, missingKeys, s, h.records[h.readyIndexBySpace[name]].end, h.records[index].end, h.records[index].cause)
}

// isKeyRequired reports whether a refreshing space must have k at the record index.
//
// It must if the source has had k without interruption since the space was last ready, or with
// followsRenames since a RENAME added k's table. Any other row is a recent write, which a refreshing space may not reflect yet.
func (h *history) isKeyRequired(k spaceKey, index int, followsRenames bool) bool {
	// The space may already have a part of the next statement or large transaction.
	if index+1 < len(h.records) && !h.records[index+1].retainsKey(k) {
		return false
	}
	for ; index > h.readyIndexBySpace[k.space]; index-- {
		current := &h.records[index]
		if !current.retainsKey(k) {
			return false
		}
		if followsRenames && current.addsMember && !h.records[index-1].spaces[k.space].hasKey(k.key) {
			return true
		}
	}
	return h.records[index].spaces[k.space].hasKey(k.key)
}

// listSpacesNotReadySince returns the spaces that no checked sample has shown ready at or after the record index.
func (h *history) listSpacesNotReadySince(index int) (names []string) {
	for _, space := range h.spaces {
		if h.readyIndexBySpace[space.name] < index {
			names = append(names, space.name)
		}
	}
	return names
}
