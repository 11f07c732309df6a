package pipeline

import (
	"slices"

	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/sink"
)

// preparedSet stores what each prepared XA transaction affects, for a commit whose changes the feed no longer has.
type preparedSet struct {
	batch   *batchWriter
	spaces  *spaceList
	records map[string]state.Prepared
}

func (p *preparedSet) add(prepared change.XAPrepared) {
	record := state.Prepared{AffectsAllSpaces: prepared.AffectsAllSpaces, Keys: map[uint32][]string{}}
	for _, s := range p.spaces.all {
		if s.state.HasPartialTransaction || slices.Contains(prepared.Spaces, s.Space) {
			record.SpaceIDs = append(record.SpaceIDs, s.info.ID)
		} else if keys := prepared.Keys[s.Space]; keys != nil {
			record.Keys[s.info.ID] = keys
		}
	}
	p.records[prepared.XID] = record
	p.batch.PutRecord(sink.KindPrepared, 0, prepared.XID, record)
}

func (p *preparedSet) finish(finished change.XAFinished) {
	record, isKnown := p.records[finished.XID]
	delete(p.records, finished.XID)
	p.batch.DeleteRecord(sink.KindPrepared, 0, finished.XID)
	if !finished.NeedsResync {
		return
	}
	for _, s := range p.spaces.all {
		if !isKnown || record.AffectsAllSpaces || slices.Contains(record.SpaceIDs, s.info.ID) {
			s.enqueueFullScan("an XA transaction committed whose rows were not buffered")
			continue
		}
		for _, key := range record.Keys[s.info.ID] {
			s.invalidateKey([]byte(key))
		}
	}
}

// clear makes every xid unknown, so that its commit invalidates every space.
func (p *preparedSet) clear() {
	clear(p.records)
	p.batch.DeleteRecords(sink.KindPrepared, 0)
}
