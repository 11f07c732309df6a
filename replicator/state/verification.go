package state

import (
	"time"

	"github.com/replicatord/replicatord/replicator/resync"
)

// Verification is the stored form of a resync.Verification. Times are in milliseconds since the Unix epoch, and 0 is none.
type Verification struct {
	Job           *Job   `msgpack:"Job"`
	VerifiedAt    int64  `msgpack:"VerifiedAt"`
	IntervalStart int64  `msgpack:"IntervalStart"`
	RepairCount   uint64 `msgpack:"RepairCount"`
}

func encodeVerification(v *resync.Verification) *Verification {
	stored := Verification{Job: encodeJob(v.Job), VerifiedAt: encodeTime(v.VerifiedAt), IntervalStart: encodeTime(v.IntervalStart), RepairCount: v.RepairCount}
	if stored == (Verification{}) {
		return nil
	}
	return &stored
}

func (v *Verification) decode() resync.Verification {
	if v == nil {
		return resync.Verification{}
	}
	job := v.Job.decode()
	if job != nil {
		job.IsVerification = true
	}
	return resync.Verification{Job: job, VerifiedAt: decodeTime(v.VerifiedAt), IntervalStart: decodeTime(v.IntervalStart), RepairCount: v.RepairCount}
}

func encodeTime(instant time.Time) int64 {
	if instant.IsZero() {
		return 0
	}
	return instant.UnixMilli()
}

func decodeTime(milliseconds int64) time.Time {
	if milliseconds == 0 {
		return time.Time{}
	}
	return time.UnixMilli(milliseconds)
}
