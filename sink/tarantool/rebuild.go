package tarantool

import (
	"context"

	"github.com/replicatord/replicatord/sink"
)

// PreviewRebuild checks that rebuild can replace the space spaceID. It changes nothing.
func (c *Conn) PreviewRebuild(ctx context.Context, spaceID uint32, rebuild sink.Rebuild) (sink.StagingPreview, error) {
	return call[sink.StagingPreview](ctx, c, "rebuilds.preview_rebuild", c.config.PositionKey, spaceID, rebuild)
}

// StoreRebuilds stores rebuilds, which are keyed by the id of the old space, in one transaction.
func (c *Conn) StoreRebuilds(ctx context.Context, rebuilds map[uint32]sink.Rebuild) error {
	_, err := call[bool](ctx, c, "rebuilds.store_rebuilds", c.config.PositionKey, rebuilds)
	return err
}

// EnsureStagingSpace creates the staging space for the space spaceID, unless it exists.
func (l *Lease) EnsureStagingSpace(ctx context.Context, spaceID uint32) error {
	_, err := call[bool](ctx, l.conn, "rebuilds.ensure_staging_space", l.slot, l.epoch, spaceID, l.reservedIDs)
	return err
}

// AbandonRebuild deletes the record of the rebuild of the space spaceID, if it still has stagingName.
func (l *Lease) AbandonRebuild(ctx context.Context, spaceID uint32, stagingName string) error {
	_, err := call[bool](ctx, l.conn, "rebuilds.abandon_rebuild", l.slot, l.epoch, spaceID, stagingName)
	return err
}

// SwapSpace replaces the space name by stagingName, if that is complete.
func (l *Lease) SwapSpace(ctx context.Context, name, stagingName string) (isSwapped bool, err error) {
	return call[bool](ctx, l.conn, "swap.swap_space", l.slot, l.epoch, name, stagingName)
}

// StoreSwapError stores message in the record of the rebuild of the space name, if it still has stagingName.
func (l *Lease) StoreSwapError(ctx context.Context, name, stagingName, message string) error {
	_, err := call[bool](ctx, l.conn, "rebuilds.store_swap_error", l.slot, name, stagingName, message)
	return err
}

// ListLeftovers lists what the instance holds for the spaces that are not among references.
func (c *Conn) ListLeftovers(ctx context.Context, references []string) ([]sink.Leftover, error) {
	return call[[]sink.Leftover](ctx, c, "leftovers.list_leftovers", c.config.PositionKey, parseReferences(references))
}

// DropLeftover drops the spaces and deletes the records of leftover, unless a live daemon replicates it.
func (c *Conn) DropLeftover(ctx context.Context, leftover sink.Leftover) error {
	_, err := call[bool](ctx, c, "leftovers.drop_leftover", c.config.PositionKey, leftover.ID)
	return err
}
