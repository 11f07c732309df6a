package admin

import (
	"errors"
	"sync"

	"github.com/replicatord/replicatord/internal/config"
)

// forEachTarget calls run for all targets of cfg concurrently, and joins the errors with the targets' names.
func forEachTarget(cfg *config.Config, run func(index int, target *config.Config) error) error {
	targets := cfg.ListTargets()
	errs := make([]error, len(targets))
	var group sync.WaitGroup
	for index, target := range targets {
		group.Go(func() { errs[index] = target.WrapTargetError(run(index, target)) })
	}
	group.Wait()
	return errors.Join(errs...)
}
