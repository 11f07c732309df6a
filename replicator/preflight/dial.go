package preflight

import (
	"context"
	"fmt"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/sink/tarantool"
)

// DialTarget connects to the writable member of the replica set in settings, or with allowReadOnly to any member.
func DialTarget(ctx context.Context, settings config.Tarantool, allowReadOnly bool) (*tarantool.Conn, error) {
	return new(TargetDialer).Dial(ctx, settings, allowReadOnly)
}

// TargetDialer reconnects to the replica set of its first connection, and never to an unrelated instance.
type TargetDialer struct{ dialer tarantool.Dialer }

// Dial is DialTarget for a long-running process.
func (d *TargetDialer) Dial(ctx context.Context, settings config.Tarantool, allowReadOnly bool) (*tarantool.Conn, error) {
	target := newTargetConfig(settings)
	for _, endpoint := range settings.Endpoints {
		password, err := endpoint.ReadPassword()
		if err != nil {
			return nil, fmt.Errorf("connect to Tarantool at %s: %w", endpoint.Address, err)
		}
		target.Endpoints = append(target.Endpoints, tarantool.Endpoint{Address: endpoint.Address, User: endpoint.User, Password: password.GetPlaintext()})
	}
	return d.dialer.Dial(ctx, target, allowReadOnly)
}

// newTargetConfig returns the configuration for settings, without the endpoints.
func newTargetConfig(settings config.Tarantool) tarantool.Config {
	return tarantool.Config{PositionSpace: settings.PositionSpace, PositionKey: settings.PositionKey, SourceName: settings.SourceName}
}
