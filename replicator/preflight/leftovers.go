package preflight

import (
	"context"

	"github.com/replicatord/replicatord/replicator/planner"
)

// checkLeftovers warns about the data that remains of each space that is no longer mapped.
func (i *Inspection) checkLeftovers(ctx context.Context) {
	leftovers, err := i.Sink.ListLeftovers(ctx, planner.ListReferences(i.Config))
	if err != nil {
		i.addWarning("cannot list what remains of unmapped spaces: %v", err)
	}
	for _, leftover := range leftovers {
		i.addWarning("space %s is no longer mapped, and has left behind %s; %s removes them",
			leftover.GetReference(), leftover.FormatContents(), i.Config.FormatCommand("drop", leftover.GetReference()))
	}
}
