// Package fanout lets the pipelines of several targets share a feed.
//
// Every session starts with a feed of its own, as the only Subscriber of a Group. The Hub moves the
// subscribers of one group to another once their feeds are equivalent. A subscriber that falls behind
// is detached, which ends its session; the next one starts from its checkpoint.
package fanout

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/schema/change"
)

const (
	// The interval between attempts to merge groups doubles from minMergeInterval, after each new group.
	minMergeInterval = 10 * time.Millisecond
	maxMergeInterval = time.Second
	// maxMergeDistance is how many bytes of the binlog a group may be behind the one that it tries to join.
	maxMergeDistance = 32 << 20
)

// Hub merges the groups of one daemon.
type Hub struct {
	log *zap.Logger
	// mutex guards groups, and the mutable fields of every Group and Subscriber.
	mutex sync.Mutex
	// groups are the running ones, oldest first.
	groups      []*Group
	groupStarts chan struct{}
}

// NewHub returns a hub that merges nothing until Run.
func NewHub(log *zap.Logger) *Hub {
	return &Hub{log: log, groupStarts: make(chan struct{}, 1)}
}

// GetFeedCount returns the number of running feeds.
func (h *Hub) GetFeedCount() int {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return len(h.groups)
}

// Run merges groups until ctx ends.
func (h *Hub) Run(ctx context.Context) {
	interval := minMergeInterval
	for {
		var retry <-chan time.Time
		if h.GetFeedCount() > 1 {
			retry = time.After(interval)
		}
		select {
		case <-h.groupStarts:
			interval = minMergeInterval
		case <-retry:
			interval = min(2*interval, maxMergeInterval)
		case <-ctx.Done():
			return
		}
		if h.mergeGroups() {
			interval = minMergeInterval
		}
	}
}

// mergeGroups tries to merge each group with a larger or older one, and reports whether it merged any.
func (h *Hub) mergeGroups() (hasMerged bool) {
	var remaining []*Group
	for _, group := range h.listGroupsBySize() {
		isMerged := false
		for i := 0; i < len(remaining) && !isMerged; i++ {
			follower, leader := h.selectRoles(group, remaining[i])
			if follower == nil || !follower.feed.isCompatible(&leader.feed) {
				continue
			}
			failureReason := mergeGroup(follower, leader)
			if failureReason != "" {
				h.log.Debug("two feeds stay separate", zap.String("reason", failureReason))
				continue
			}
			remaining[i] = leader
			isMerged = true
		}
		if !isMerged {
			remaining = append(remaining, group)
		}
		hasMerged = hasMerged || isMerged
	}
	return hasMerged
}

// listGroupsBySize returns the groups, largest first, and starts a round of merges.
func (h *Hub) listGroupsBySize() []*Group {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	groups := slices.Clone(h.groups)
	for _, group := range groups {
		group.previousRoundPosition = group.roundPosition
		group.roundPosition = group.position
	}
	slices.SortStableFunc(groups, func(a, b *Group) int { return cmp.Compare(len(b.subscribers), len(a.subscribers)) })
	return groups
}

// selectRoles returns the group whose feed ends in a merge, and the one whose feed continues.
// It returns nil for groups that are far apart.
func (h *Hub) selectRoles(smaller, larger *Group) (follower, leader *Group) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	follower, leader = smaller, larger
	if !larger.position.IsAtOrAfter(smaller.previousRoundPosition) {
		follower, leader = larger, smaller
	}
	if !isNear(follower.position, leader.position) {
		return nil, nil
	}
	return follower, leader
}

func isNear(position, other change.Position) bool {
	return position.File == other.File && position.Offset+maxMergeDistance >= other.Offset
}
