package preflight

import (
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/sizing"
	"github.com/replicatord/replicatord/schema/cascade"
	"github.com/replicatord/replicatord/schema/ddl"
)

// maxGrowthFactor bounds how much larger a table, even a compressed one, is in memtx.
const maxGrowthFactor = 8

// MemoryEstimate is the size of a configured space, and of its auxiliary spaces, with their indexes.
type MemoryEstimate struct {
	TupleCount, SpaceBytes, HiddenBytes uint64
	// unloadedBytes is the part of both that the target does not hold yet.
	unloadedBytes uint64
}

// checkMemory compares the free part of memtx_memory with an estimate of the data that is not loaded yet.
// It samples the tables only if they may not fit, or if the caller prints the estimates.
func (c *checker) checkMemory() {
	freeBytes := c.Target.Memory - min(c.Target.Memory, c.Target.Used)
	var sourceBytes uint64
	for _, space := range c.AllSpaces {
		if space.Tables != nil && (space.Stored.Resync == nil || !space.IsHidden()) {
			for _, table := range space.Tables {
				sourceBytes += uint64(table.Version.Table.ByteCount)
			}
		}
	}
	if !c.EstimatesMemory && (c.Target.Memory == 0 || sourceBytes*maxGrowthFactor < freeBytes) {
		return
	}
	c.MemoryEstimates = map[*planner.Space]MemoryEstimate{}
	var neededBytes uint64
	for _, space := range c.Spaces {
		if space.Tables == nil && (space.Hidden == nil || space.Hidden[len(space.Hidden)-1].Tables == nil) {
			continue
		}
		isLoaded := space.Stored.Resync != nil && !space.Stored.Resync.IsLoading && !space.NeedsTruncation
		if isLoaded && !c.EstimatesMemory {
			continue
		}
		estimate := c.estimateMemory(space)
		c.MemoryEstimates[space] = estimate
		if space.Info.Engine != "vinyl" {
			neededBytes += estimate.unloadedBytes
		}
	}
	if c.Target.Memory > 0 && neededBytes > freeBytes {
		c.addWarning("the data needs about %s more, and memtx_memory has %s left; in Tarantool, run box.cfg{memtx_memory = %d}",
			humanize.IBytes(neededBytes), humanize.IBytes(freeBytes), (c.Target.Used+neededBytes)*5/4)
	}
}

func (c *checker) estimateMemory(visible *planner.Space) (estimate MemoryEstimate) {
	spaces := append([]*planner.Space{visible}, visible.Hidden...)
	var cascadeTables []cascade.Table
	if !c.Settings.LogsCascades() {
		cascadeTables = planner.ListCascadeTables(spaces)
	}
	cascadePlan := cascade.NewPlan(cascadeTables, planner.FormatAuxiliaryPrefix(c.Config))
	replicatedCount := len(spaces)
	spaces = planner.AddAuxiliarySpaces(spaces, cascadePlan, &c.Target, c.Records)
	for _, auxiliary := range spaces[replicatedCount:] {
		c.bindAuxiliaryTables(auxiliary, cascadeTables)
	}

	estimator := sizing.NewEstimator(c.Source, c.Target.Version, spaces)
	for _, space := range spaces {
		size := estimator.EstimateSize(space, cascadePlan.ListLookupFields(space.Space))
		share := c.getBucketShare(space)
		loadedFraction := min(1, float64(space.Info.ByteCount)/max(share*size.DataBytes, 1))
		estimate.unloadedBytes += uint64((1 - loadedFraction) * share * (size.TotalBytes + size.AuxiliaryBytes))
		estimate.HiddenBytes += uint64(share * size.AuxiliaryBytes)
		if space == visible {
			estimate.TupleCount = uint64(share*size.TupleCount + 0.5)
			estimate.SpaceBytes = uint64(share * size.TotalBytes)
		} else {
			estimate.HiddenBytes += uint64(share * size.TotalBytes)
		}
	}
	for _, err := range estimator.Errors {
		c.addWarning("%v", err)
	}
	return estimate
}

// bindAuxiliaryTables sets the Tables of a space that serves the cascades to tables.
func (c *checker) bindAuxiliaryTables(auxiliary *planner.Space, tables []cascade.Table) {
	tableMapping := auxiliary.Mappings[0]
	names := []ddl.Name{{Database: tableMapping.Database, Table: tableMapping.Table}}
	if tableMapping.HasWildcard() {
		names = nil
		for _, table := range tables {
			if table.Mapping.Pattern == tableMapping.Pattern && !slices.Contains(names, table.Version.Table.Name) {
				names = append(names, table.Version.Table.Name)
			}
		}
	}
	for i, name := range names {
		table, err := c.Source.ReadBoundTable(tableMapping, uint32(i+1), name, c.Metadata)
		if err != nil {
			c.addWarning("cannot estimate the size of an auxiliary space: %v", err)
			continue
		}
		auxiliary.Tables = append(auxiliary.Tables, table)
	}
}
