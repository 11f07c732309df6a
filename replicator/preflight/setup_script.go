package preflight

import (
	"context"
	"errors"
	"fmt"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/sink"
	"github.com/replicatord/replicatord/sink/tarantool"
)

// FormatSetupScript returns the script of `replicatord ddl`. It connects only to the source, since the
// account in Tarantool may have no privilege yet, and so plans each space as a new one.
func FormatSetupScript(ctx context.Context, cfg *config.Config) (string, error) {
	inspection := &Inspection{Input: Input{Config: cfg.ListTargets()[0], Records: new(state.Records), ForceTableChecks: true}}
	if err := inspection.openSource(ctx); err != nil {
		return "", err
	}
	defer inspection.Close()
	report, err := Run(inspection.Input)
	if err != nil {
		return "", err
	}
	if err := errors.Join(report.Problems...); err != nil {
		return "", err
	}
	var script string
	for _, target := range cfg.ListTargets() {
		targetScript, err := newSetup(target, report).FormatScript()
		if err != nil {
			return "", err
		}
		if script != "" && script != targetScript {
			return "", fmt.Errorf("the targets in %s have different users, so each needs its own script; select one with --target", cfg.Path)
		}
		script = targetScript
	}
	return script, nil
}

func newSetup(cfg *config.Config, report *Report) *tarantool.Setup {
	setup := &tarantool.Setup{
		Config:  newTargetConfig(cfg.Tarantool),
		Request: NewLeaseRequest(cfg, sink.Instance{}, ""),
		Calls:   listCallFunctions(cfg),
	}
	for _, endpoint := range cfg.Tarantool.Endpoints {
		setup.Config.Endpoints = append(setup.Config.Endpoints, tarantool.Endpoint{User: endpoint.User})
	}
	for _, space := range report.Spaces {
		setup.Spaces = append(setup.Spaces, tarantool.SetupSpace{Space: space.Space, Fields: space.Plan.Fields, Indexes: space.Options.Indexes})
	}
	return setup
}
