package state

import (
	"encoding/json"
	"fmt"

	"github.com/replicatord/replicatord/replicator/binlog"
	"github.com/replicatord/replicatord/sink"
)

// Checkpoint is where the stream resumes.
type Checkpoint struct {
	binlog.ResumePoint
	// AppliedChangeCount counts the changes of the next transaction that the target already has.
	AppliedChangeCount int `json:"Written,omitempty"`
	// DecoderFingerprint identifies the settings under which those changes were counted.
	DecoderFingerprint string `json:"Decoding,omitempty"`
	// IsRepointed is set on a checkpoint that `repoint` stored, until a session resumes from it.
	IsRepointed bool `json:"Repointed,omitempty"`
	// IsCrashUnsafe is set if a crash after the position may leave the source's tables and binlog inconsistent.
	IsCrashUnsafe bool `json:"CrashUnsafe,omitempty"`
}

// Encode returns the checkpoint as a batch stores it.
func (c Checkpoint) Encode() sink.Checkpoint {
	resume, _ := json.Marshal(c) // Strings and numbers always encode.
	return sink.Checkpoint{File: c.File, Offset: c.Offset, GTIDs: c.GetExactGTIDs(), Server: c.Server, Resume: string(resume)}
}

// DecodeCheckpoint is the inverse of Encode.
func DecodeCheckpoint(stored sink.Checkpoint) (checkpoint Checkpoint, err error) {
	if err := json.Unmarshal([]byte(stored.Resume), &checkpoint); err != nil {
		return checkpoint, fmt.Errorf("the checkpoint in ReplicationState is corrupt: %w", err)
	}
	return checkpoint, nil
}

// Cursor is a stream's cursor as the source of checkpoints.
type Cursor struct{ *binlog.Cursor }

// GetCheckpoint returns the checkpoint at the cursor, between two transactions.
func (c Cursor) GetCheckpoint() Checkpoint { return Checkpoint{ResumePoint: c.GetResumePoint()} }
