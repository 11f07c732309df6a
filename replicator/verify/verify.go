// Package verify compares a space with its source while both are being written, whoever writes the
// space. It runs the scan of a resync and compares each chunk instead of writing it. That finds
// candidate keys; a confirmation, bracketed by the binlog, drops those that were only in flight.
package verify

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/replicatord/replicatord/internal/clock"
	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/preflight"
	"github.com/replicatord/replicatord/replicator/resync"
	"github.com/replicatord/replicatord/replicator/snapshot"
	"github.com/replicatord/replicatord/schema/change"
	"github.com/replicatord/replicatord/schema/timewindow"
	"github.com/replicatord/replicatord/sink"
)

const (
	// maxCandidateKeys is how many keys accumulate before they are confirmed.
	maxCandidateKeys = 2000
	// maxComparedRows keeps a comparison on Tarantool's thread no longer than a batch.
	maxComparedRows = 800
	// chunkCount lets Tarantool compare one chunk while the source sends the next of each job.
	chunkCount = 3
)

// CompareSpace compares space, one of inspection's, and passes its progress to reportProgress. It writes nothing.
func CompareSpace(ctx context.Context, inspection *preflight.Inspection, space *planner.Space, reportProgress func(done, total uint64)) (*Result, error) {
	scope, err := newBucketScope(ctx, inspection, space.Space)
	if err != nil {
		return nil, err
	}
	if space.View != nil {
		return compareView(ctx, scope, space, reportProgress)
	}
	cutoffs, err := readCutoffs(inspection.Source, space)
	if err != nil {
		return nil, err
	}
	// Each job has a connection, so that the source and Tarantool work at the same time.
	jobs := listJobs(space)
	cfg := *inspection.Config
	cfg.Scan.ConnectionCount = len(jobs)
	group, groupCtx := errgroup.WithContext(ctx)
	scanner := spaceScanner{
		reader:       snapshot.NewChunkReader(&cfg, inspection.Source.Server, unorderedReader{inspection.Sink}),
		settings:     cfg.Scan,
		space:        space,
		cutoffs:      cutoffs,
		freeChunks:   make(chan *snapshot.Chunk, chunkCount),
		readRequests: make(chan *snapshot.Request, chunkCount),
	}
	defer scanner.reader.Close()
	for range chunkCount {
		scanner.freeChunks <- new(snapshot.Chunk)
	}
	var unfinishedJobs sync.WaitGroup
	for _, job := range jobs {
		unfinishedJobs.Add(1)
		group.Go(func() error {
			defer unfinishedJobs.Done()
			return scanner.runJob(groupCtx, job)
		})
	}
	go func() {
		unfinishedJobs.Wait()
		close(scanner.readRequests)
	}()
	confirmer := newConfirmer(scope, space, cutoffs)
	group.Go(func() error {
		var doneCount uint64
		for request := range scanner.readRequests {
			if err := compareChunk(groupCtx, confirmer, request); err != nil {
				return err
			}
			scanner.freeChunks <- request.Chunk
			doneCount += uint64(request.RowCount)
			reportProgress(doneCount, max(doneCount+1, 2*space.Info.TupleCount))
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return confirmer.result, confirmer.confirmMismatches(ctx)
}

// listJobs returns the two halves of a full scan: the source's rows, and the tuples that have none.
func listJobs(space *planner.Space) []resync.Job {
	var rowsJob resync.Job
	for _, table := range space.Tables {
		rowsJob.TableIDs = append(rowsJob.TableIDs, table.ID)
	}
	return []resync.Job{rowsJob, {Orphans: resync.OrphanScope{IsWholeSpace: true}}}
}

// spaceScanner reads a space into the chunks from freeChunks, and sends each completed request to readRequests.
type spaceScanner struct {
	reader       *snapshot.ChunkReader
	settings     config.Scan
	space        *planner.Space
	cutoffs      timewindow.Cutoffs
	freeChunks   chan *snapshot.Chunk
	readRequests chan *snapshot.Request
}

func (s *spaceScanner) runJob(ctx context.Context, job resync.Job) error {
	var sizers snapshot.ChunkSizers
	job.AdvancePhase()
	for !job.IsDone() {
		request := &snapshot.Request{Space: s.space.Space, SpaceID: s.space.Info.ID, Tables: s.space.Tables, Job: new(job), Cutoffs: s.cutoffs}
		sizers.SetRowLimit(request, s.settings)
		select {
		case request.Chunk = <-s.freeChunks:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err := readWhenIdle(ctx, s.reader, request); err != nil {
			return err
		}
		job = *request.Job
		s.readRequests <- request
	}
	return nil
}

func readWhenIdle(ctx context.Context, reader *snapshot.ChunkReader, request *snapshot.Request) error {
	for {
		if err := reader.ReadChunk(ctx, request); !errors.As(err, new(snapshot.BusyError)) {
			return err
		}
		if err := clock.Sleep(ctx, snapshot.LoadCheckInterval); err != nil {
			return err
		}
	}
}

// unorderedReader pages through a space with an iterator, because verify cannot add an ordered index to it.
type unorderedReader struct{ sink.Reader }

func (r unorderedReader) ReadPage(ctx context.Context, spaceID uint32, afterKey string, limit int) (sink.Page, error) {
	page, err := r.IterateTuples(ctx, spaceID, afterKey == "", limit)
	if len(page.Tuples) > 0 {
		page.LastKey = "the iterator's position"
	}
	return page, err
}

// compareChunk makes candidates of the keys whose tuples would change if the chunk of request were written.
func compareChunk(ctx context.Context, confirmer *confirmer, request *snapshot.Request) error {
	confirmer.result.RowCount += uint64(request.RootRowCount)
	if request.Chunk.KeyError != "" {
		confirmer.result.add(Difference{Cause: Unconvertible, Detail: request.Chunk.KeyError})
	}
	for entries := range slices.Chunk(confirmer.scope.selectEntries(request.Chunk.Entries), maxComparedRows) {
		for i := range entries {
			for index, part := range entries[i].Parts {
				if part.Kind == change.ConversionError {
					entries[i].Parts[index].Kind = change.Delete
					confirmer.candidateKeys[string(entries[i].Key)] = true
				}
			}
		}
		mismatches, err := confirmer.inspection.Sink.FindMismatches(ctx, request.SpaceID, entries)
		if err != nil {
			return err
		}
		for _, index := range mismatches {
			confirmer.candidateKeys[string(entries[index].Key)] = true
		}
	}
	if len(confirmer.candidateKeys) < maxCandidateKeys {
		return nil
	}
	return confirmer.confirmMismatches(ctx)
}
