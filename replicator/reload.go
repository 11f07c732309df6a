package replicator

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/preflight"
)

const reloadRejected = "the configuration file is not reloaded"

var errReloaded = errors.New("the configuration file has changed")

// Reload reads the configuration file again. It restarts the sessions whose settings have changed,
// and adds and removes targets. A file with any error changes nothing.
func (d *Daemon) Reload(ctx context.Context) {
	d.reloadMutex.Lock()
	defer d.reloadMutex.Unlock()
	cfg, err := config.Load(d.config.Path)
	if err == nil {
		cfg, err = cfg.SelectTargets(d.options.TargetNames)
	}
	var plan reloadPlan
	if err == nil {
		plan = d.planReload(cfg)
		err = d.checkReload(ctx, &plan)
	}
	for _, s := range d.listSupervisors() {
		s.leaseKeeper.ReportReload(err)
	}
	if err != nil {
		for _, problem := range errorclass.Split(err) {
			d.options.Log.Error(reloadRejected, zap.Error(problem))
		}
		return
	}
	if plan.changed == nil && plan.removed == nil {
		return
	}
	if cfg.HTTP != d.config.HTTP || cfg.Log != d.config.Log {
		d.options.Log.Warn("changes to http and log take effect at the next start")
	}
	d.options.Log.Info("reloading", zap.String("file", cfg.Path))
	d.config = cfg
	d.shared.cluster.SetStorageNames(listStorageNames(cfg))
	d.applyReload(&plan)
}

// reloadPlan is the difference between a configuration and the running targets.
type reloadPlan struct {
	// changed has the configurations of the targets that are new, or need a new session.
	changed        []*config.Config
	unchangedNames []string
	removed        []*supervisor
	// kept has the supervisors of the other running targets, by name.
	kept map[string]*supervisor
}

func (d *Daemon) planReload(cfg *config.Config) reloadPlan {
	plan := reloadPlan{kept: map[string]*supervisor{}}
	targets := cfg.ListTargets()
	for _, s := range d.listSupervisors() {
		if slices.ContainsFunc(targets, func(target *config.Config) bool { return target.Tarantool.TargetName == s.targetName }) {
			plan.kept[s.targetName] = s
		} else {
			plan.removed = append(plan.removed, s)
		}
	}
	for _, target := range targets {
		s := plan.kept[target.Tarantool.TargetName]
		if s != nil && s.hasConfig(target) {
			plan.unchangedNames = append(plan.unchangedNames, s.targetName)
		} else {
			plan.changed = append(plan.changed, target)
		}
	}
	return plan
}

// checkReload runs the preflight for the changed targets. A named target need not be reachable.
func (d *Daemon) checkReload(ctx context.Context, plan *reloadPlan) error {
	var inputs []preflight.Input
	for _, target := range plan.changed {
		input := preflight.Input{Config: target}
		if s := plan.kept[target.Tarantool.TargetName]; s != nil {
			_, input.FallbackPlans = s.getConfig()
		}
		inputs = append(inputs, input)
	}
	var problems []error
	for _, inspection := range preflight.InspectTargets(ctx, inputs, d.shared.identities.CopyTargets(plan.unchangedNames)) {
		isOutage := inspection.Sink == nil && inspection.Config.HasNamedTargets() && !errorclass.IsPermanent(inspection.TargetError)
		for _, problem := range errorclass.Split(inspection.JoinProblems()) {
			if !isOutage || !errors.Is(problem, inspection.TargetError) {
				problems = append(problems, inspection.Config.WrapTargetError(problem))
			}
		}
	}
	return errors.Join(problems...)
}

func (d *Daemon) applyReload(plan *reloadPlan) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	var stopping []chan struct{}
	for _, s := range plan.removed {
		if s.stopped != nil {
			s.stop()
			stopping = append(stopping, s.stopped)
		}
	}
	var added []*supervisor
	for _, target := range plan.changed {
		if s := plan.kept[target.Tarantool.TargetName]; s != nil {
			s.setConfig(target)
			continue
		}
		s := d.newSupervisor(target)
		s.predecessors = stopping
		plan.kept[s.targetName] = s
		added = append(added, s)
	}
	d.supervisors = nil
	for _, target := range d.config.ListTargets() {
		d.supervisors = append(d.supervisors, plan.kept[target.Tarantool.TargetName])
	}
	d.startSupervisors(added)
}
