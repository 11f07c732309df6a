package preflight

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/replicatord/replicatord/replicator/planner"
	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema"
	"github.com/replicatord/replicatord/schema/mapping"
	"github.com/replicatord/replicatord/schema/view"
)

// expectTables lets the source describe the tables of many spaces together.
func (c *checker) expectTables() {
	for _, space := range c.Spaces {
		if space.CanResume() && !c.ForceTableChecks {
			continue
		}
		for _, spec := range space.Specs {
			c.Source.ExpectNamedTable(spec.Pattern)
		}
	}
}

// planSpace reads the tables of space if the planner needs them, and has it planned.
func (c *checker) planSpace(space *planner.Space) error {
	stored := space.Stored.Plan
	// The tables need not fit the old settings of a space that is being rebuilt.
	isBeingReplaced := slices.Contains(c.Expansion.OldNames, space.Reference) && !c.IsVerification
	canResume := space.CanResume() && (!c.ForceTableChecks || isBeingReplaced)
	if canResume {
		c.addProblem(space.Line, space.UsePlan(stored))
		if space.Space == nil || !stored.DependsOnCatalog(space.Space) {
			return nil
		}
	}
	problemCount := len(c.Problems)
	planFromCatalog := c.planMappings
	if space.IsQuery() {
		planFromCatalog = c.planQuery
	}
	space.Plan.Compiled = nil
	space.Plan.ViewFingerprint = ""
	space.Hidden = nil
	isRead, err := planFromCatalog(space)
	if err != nil {
		return err
	}
	if isRead && len(c.Problems) == problemCount {
		c.addProblem(space.Line, space.ResolveFieldTypes(c.Config.FormatCommand("rebuild", mapping.RemoveStagingPrefixes(space.Reference))))
		if !canResume || len(c.Problems) == problemCount {
			return nil
		}
	}
	c.explainMissingColumns(space, c.Problems[problemCount:])
	space.Tables = nil
	space.Hidden = nil
	// A space that has been running becomes stale for its table's problems, and the others continue.
	fallback := c.FallbackPlans[space.Reference]
	switch {
	case canResume:
		for _, problem := range c.Problems[problemCount:] {
			c.addWarning("space %s keeps its stored plan: %v", space.Reference, problem)
		}
		c.Problems = c.Problems[:problemCount]
		c.addProblem(space.Line, space.UsePlan(stored))
	case space.IsPlanCurrent(&fallback):
		c.Problems = c.Problems[:problemCount]
		c.addProblem(space.Line, space.UsePlan(&fallback))
	case space.IsPlanCurrent(stored):
		c.addProblem(space.Line, space.UsePlan(stored))
	}
	return nil
}

// planMappings plans a space that mappings define, and reports whether it has read the tables.
func (c *checker) planMappings(space *planner.Space) (isRead bool, err error) {
	problemCount := len(c.Problems)
	versions, err := c.readTableVersions(space)
	if versions == nil {
		return false, err
	}
	var tables []*schema.Table
	versionsByPattern := map[schema.Pattern][]schema.TableVersion{}
	for i, matched := range versions {
		tables = append(tables, &matched[0].Table)
		versionsByPattern[space.Specs[i].Pattern] = matched
	}
	layout, err := space.PlanLayout(tables)
	isExternal := err == nil && c.IsVerification && space.Stored.Plan == nil && layout.CanExpireDirectly(space.Specs, tables[0])
	if err == nil && !isExternal && view.IsNeeded(layout, space.Specs, tables) {
		return true, c.compileSpace(space, layout, versionsByPattern, func(layout mapping.TupleLayout) (*view.Plan, error) {
			return view.CompileMappings(layout, space.Specs, tables)
		})
	}
	if err == nil {
		err = space.SetLayout(layout)
	}
	c.addProblem(space.Line, err)
	if len(c.Problems) > problemCount {
		return true, nil
	}
	space.JoinsByBytes = isExternal
	return true, c.bindTables(space, versions)
}

// readTableVersions describes each mapping's tables. It returns nil if any mapping has none,
// which for a wildcard is a problem unless the space has a plan.
func (c *checker) readTableVersions(space *planner.Space) ([][]schema.TableVersion, error) {
	var versions [][]schema.TableVersion
	for _, spec := range space.Specs {
		if err := spec.CheckFilter(); err != nil {
			c.addProblem(spec.Line, fmt.Errorf("where: %w", err))
		}
		if c.Source == nil {
			continue
		}
		matched, err := c.readMatchedTables(&spec)
		switch {
		case source.IsTableError(err):
			c.addProblem(spec.Line, err)
		case err != nil:
			return nil, err
		case matched != nil:
			versions = append(versions, matched)
		case !space.IsPlanCurrent(space.Stored.Plan):
			c.addProblem(spec.Line, fmt.Errorf("no readable table matches %s; fix the pattern, or grant SELECT to %s", spec.Pattern, c.Source.GetAccount()))
		}
	}
	if len(versions) < len(space.Specs) {
		return nil, nil
	}
	return versions, nil
}

func (c *checker) readMatchedTables(spec *mapping.Spec) ([]schema.TableVersion, error) {
	names, err := c.Source.ListTables(spec.Pattern)
	if err != nil {
		return nil, err
	}
	if spec.HasWildcard() {
		c.Source.ExpectTables(names)
	}
	var versions []schema.TableVersion
	for _, name := range names {
		version, err := c.Source.ReadTableVersion(name)
		if err != nil {
			return nil, err
		}
		c.addProblem(spec.Line, c.Source.CheckDatabasesAreLogged(&version))
		versions = append(versions, version)
	}
	return versions, nil
}

func (c *checker) bindTables(space *planner.Space, versions [][]schema.TableVersion) error {
	for _, tableMapping := range space.Mappings {
		for _, version := range versions[tableMapping.Index] {
			bound, err := c.Source.BindTable(tableMapping, uint32(len(space.Tables)+1), tableMapping.ProjectColumns(version), c.Metadata)
			if space.ReleaseFieldType(err) {
				space.Tables = nil
				return c.bindTables(space, versions)
			}
			if source.IsTableError(err) {
				// One table of a wildcard stands for the rest.
				c.addProblem(tableMapping.Line, err)
				break
			} else if err != nil {
				return err
			}
			space.Tables = append(space.Tables, bound)
			for _, warning := range bound.ListRereadWarnings() {
				if !slices.Contains(c.Warnings, warning) {
					c.Warnings = append(c.Warnings, warning)
				}
			}
			c.checkScanOrder(bound)
		}
	}
	c.addProblem(space.Line, mapping.CheckJoin(space.Tables))
	return nil
}

// checkScanOrder warns about a large table whose scan takes quadratic time.
func (c *checker) checkScanOrder(table *mapping.BoundTable) {
	const minRowCount = 50_000
	if table.ScanOrder.Method == mapping.ScanByDigestRange && table.Version.Table.RowCount >= minRowCount {
		c.addWarning("no unique index of %s returns its rows in order, so a scan reads the whole table for each chunk; "+
			"add a unique B-tree index on whole NOT NULL columns, such as an AUTO_INCREMENT id", table.FormatName())
	}
}

// explainMissingColumns replaces each of problems that is for a renamed column by the daemon's error, which has the new name.
func (c *checker) explainMissingColumns(space *planner.Space, problems []error) {
	for i, problem := range problems {
		missing, isMissing := errors.AsType[*schema.MissingColumnError](problem)
		if isMissing && space.Stored.Resync != nil && strings.Contains(space.Stored.Resync.SchemaError, fmt.Sprintf("no column %q,", missing.Column)) {
			problems[i] = errors.New(strings.Replace(problem.Error(), missing.Error(), space.Stored.Resync.SchemaError, 1))
		}
	}
}
