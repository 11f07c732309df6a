// Package preflight compares the configuration with the source and the target. It reads what the
// planner needs, and reports every problem at once, each with its fix.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/replicator/state"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/sink"
)

// Input is what is to be checked.
type Input struct {
	Config *config.Config
	// Source is nil if it is unreachable.
	Source   *source.Conn
	Metadata *value.ServerMetadata
	// Target has no spaces if it is unreachable.
	Target  sink.Instance
	Records *state.Records
	// ForceTableChecks reads the tables even of spaces whose stored plan is current.
	ForceTableChecks bool
	// IsVerification plans a space that no daemon has replicated as an external writer maintains it, with no view.
	IsVerification bool
	// EstimatesMemory fills Report.MemoryEstimates, which reads some rows of each table.
	EstimatesMemory bool
	// ReadOnly is set when nothing will be written, so no write privilege is needed.
	ReadOnly bool
	// FallbackPlans holds plans, by space, to use while a table is missing.
	FallbackPlans map[string]state.Plan
	// SiblingLayouts holds layouts, by space, that other storages of the cluster have.
	SiblingLayouts map[string]mapping.TupleLayout
}

// Report is what the checks found.
type Report struct {
	// Problems prevent replication. ServerProblems, those of the server's settings, do not stop a daemon that is running.
	Problems, ServerProblems []error
	// LoggingError is the one of ServerProblems, if any, with which the binlog lacks changes.
	LoggingError    error
	Warnings        []string
	Settings        source.Settings
	MemoryEstimates map[*planner.Space]MemoryEstimate
	// Spaces are the configured spaces. AllSpaces has them, and then the hidden spaces of their views.
	Spaces, AllSpaces []*planner.Space
	// Expansion has the configuration that Spaces were planned from.
	Expansion planner.Expansion
}

// JoinProblems joins all the problems.
func (r *Report) JoinProblems() error {
	return errorclass.MarkPermanent(errors.Join(slices.Concat(r.ServerProblems, r.Problems)...))
}

func (r *Report) addWarning(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// DescribeTarget looks up the spaces and functions of cfg in target.
func DescribeTarget(ctx context.Context, cfg *config.Config, target sink.Target) (sink.Instance, error) {
	instance, err := target.Describe(ctx, planner.ListReferences(cfg), listCallFunctions(cfg))
	if err != nil || cfg.Tarantool.VShard == nil {
		return instance, err
	}
	storage, err := target.DescribeStorage(ctx, planner.ListReferences(cfg))
	if err == nil {
		instance.Storage = &storage
	}
	return instance, err
}

func listCallFunctions(cfg *config.Config) []string {
	var functions []string
	for _, spec := range cfg.Mappings {
		functions = append(functions, spec.InsertCall, spec.UpdateCall, spec.DeleteCall)
	}
	slices.Sort(functions)
	return slices.DeleteFunc(slices.Compact(functions), func(name string) bool { return name == "" })
}

// NewLeaseRequest returns the request with which holder acquires the lease on target.
func NewLeaseRequest(cfg *config.Config, target sink.Instance, holder string) sink.LeaseRequest {
	request := sink.LeaseRequest{Holder: holder, Engine: "memtx", Spaces: planner.ListReferences(cfg), ConfigPath: cfg.Path}
	if path, err := filepath.Abs(cfg.Path); err == nil {
		request.ConfigPath = path
	}
	for _, space := range target.Spaces {
		if space.ID != 0 {
			request.Engine = space.Engine
		}
	}
	for _, reference := range append(planner.ListReferences(cfg), cfg.Tarantool.PositionSpace) {
		if id, err := strconv.ParseUint(reference, 10, 32); err == nil {
			request.Reserved = append(request.Reserved, uint32(id))
		}
	}
	return request
}

// Run makes the checks. An error means that a connection failed.
func Run(input Input) (*Report, error) {
	c := &checker{Input: input, Report: new(Report)}
	if c.Source != nil {
		if err := c.checkServer(); err != nil {
			return nil, err
		}
	}
	c.Records.DiscardTruncationRequests(planner.ComputeConfigFingerprint(c.Config))
	c.Expansion = planner.ExpandRebuilds(c.Config, &c.Target, c.Records, c.IsVerification)
	c.Config = c.Expansion.Config
	c.Spaces = planner.NewSpaces(c.Config, c.Expansion.Infos, c.Records)
	if c.Source != nil {
		defer c.Source.ShareDescriptions()()
		c.expectTables()
	}
	for _, space := range c.Spaces {
		if layout, exists := c.SiblingLayouts[space.Reference]; exists {
			space.SiblingLayout = &layout
		}
		if err := c.planSpace(space); err != nil {
			return nil, err
		}
	}
	c.checkTarget()
	c.checkStorage()
	c.AllSpaces = planner.AddHiddenSpaces(c.Spaces, &c.Target, c.Records)
	c.checkMemory()
	return c.Report, nil
}

type checker struct {
	Input
	*Report
}

// addProblem adds each part of err, which may be nil, at its own line of the configuration file or else at line.
func (c *checker) addProblem(line int, err error) {
	if tableError, isTableError := errors.AsType[source.TableError](err); isTableError {
		err = tableError.Unwrap()
	}
	for _, part := range errorclass.Split(err) {
		located := &mapping.LineError{Line: line, Err: part}
		errors.As(part, &located)
		problem := fmt.Errorf("%s:%d: %w", c.Config.Path, located.Line, located.Err)
		if !slices.ContainsFunc(c.Problems, func(known error) bool { return known.Error() == problem.Error() }) {
			c.Problems = append(c.Problems, problem)
		}
	}
}
