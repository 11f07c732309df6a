package torture

import (
	"cmp"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// feature is a kind of schema or operation that only some seeds have. All fields but name are optional.
type feature struct {
	name string
	// tables are InnoDB tables that take random writes, each parent before its children.
	tables []table
	// replaceableTables are those of tables that schema changes may truncate, swap and drop.
	replaceableTables []table
	// columnAlterations change the type or the values of a column that a space reads.
	columnAlterations []string
	// setupStatements run once, after the tables are created.
	setupStatements []string
	// mappings are items of the configuration's list, and spaces their expected contents.
	mappings []string
	spaces   []space
	// timeZone is the source's default time zone.
	timeZone string
	// targetInit is Lua that runs at every start of Tarantool.
	targetInit string

	// operation is a small schema change or job. It occurs at random in the workload, and at a fixed
	// interval while the spaces must become ready. No transaction is open when it starts.
	operation func(*runner)
	// scenario runs once in a seed, between the faults.
	scenario func(*runner)
	// largeTable gets enough rows in loadUnderWorkload that its load outlasts the interval of operation.
	largeTable *table
}

type featureList []feature

func listFeatures() featureList {
	return slices.Concat(listSchemaFeatures(), listCascadeFeatures(), listOperationFeatures(), listQueryFeatures())
}

// seedsPerGroup is the number of consecutive seeds that have every feature once between them.
const seedsPerGroup = 5

// selectFeatures returns those that TORTURE_FEATURES names, or else a random subset for seed.
func selectFeatures(t *testing.T, seed int) (selected featureList) {
	features := listFeatures()
	if names := os.Getenv("TORTURE_FEATURES"); names != "" {
		for name := range strings.SplitSeq(names, ",") {
			index := slices.IndexFunc(features, func(f feature) bool { return f.name == name })
			require.GreaterOrEqual(t, index, 0, "TORTURE_FEATURES names %q; choose from %s", name, features)
			selected = append(selected, features[index])
		}
		return selected
	}
	group := (seed - 1) / seedsPerGroup
	for i, index := range rand.New(rand.NewPCG(uint64(group), 1)).Perm(len(features)) {
		if i%seedsPerGroup == seed%seedsPerGroup {
			selected = append(selected, features[index])
		}
	}
	return selected
}

func (features featureList) String() string {
	var names []string
	for _, f := range features {
		names = append(names, f.name)
	}
	return strings.Join(names, ",")
}

func (features featureList) hasFeature(name string) bool {
	return slices.ContainsFunc(features, func(f feature) bool { return f.name == name })
}

func (features featureList) listTables() (tables []table) {
	for _, f := range features {
		tables = append(tables, f.tables...)
	}
	return tables
}

func (features featureList) listReplaceableTables() (tables []table) {
	for _, f := range features {
		tables = append(tables, f.replaceableTables...)
	}
	return tables
}

func (features featureList) listColumnAlterations() (statements []string) {
	for _, f := range features {
		statements = append(statements, f.columnAlterations...)
	}
	return statements
}

func (features featureList) listSpaces() (spaces []space) {
	for _, f := range features {
		spaces = append(spaces, f.spaces...)
	}
	return spaces
}

func (features featureList) listOperations() (steps []step) {
	const weight = 4
	for _, f := range features {
		if f.operation != nil {
			steps = append(steps, step{"operation of " + f.name, weight, f.operation})
		}
	}
	return steps
}

func (features featureList) getTimeZone() (timeZone string) {
	for _, f := range features {
		timeZone = cmp.Or(timeZone, f.timeZone)
	}
	return cmp.Or(timeZone, "SYSTEM")
}

func (features featureList) buildTargetInit() (lua string) {
	for _, f := range features {
		lua += f.targetInit + "\n"
	}
	return lua
}

// listFeatureSteps returns the steps that the seed's features add to its faults.
func (r *runner) listFeatureSteps() (steps []step) {
	for _, f := range r.setup.Features {
		if f.scenario != nil {
			steps = append(steps, step{name: "scenario of " + f.name, action: f.scenario})
		}
	}
	return steps
}

// newSpace returns a space whose key is the first column of query.
func newSpace(name, query string) space {
	return space{name: name, keyWidth: 1, buildQuery: newConstantQuery(query)}
}
