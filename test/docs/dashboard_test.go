package docs

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/replicatord/replicatord/test/testbed"
)

// dashboard is the part of a Grafana dashboard that has queries.
type dashboard struct {
	Templating struct {
		List []struct{ Type, Query string }
	}
	Panels []struct {
		Targets []struct{ Expr, LegendFormat string }
	}
}

// dashboardQuery is PromQL, and the labels that the dashboard reads from its result.
type dashboardQuery struct {
	expression string
	labels     []string
}

// listDashboardQueries returns the queries of the panels and the variables, with every variable set to All.
func listDashboardQueries(t *testing.T) (queries []dashboardQuery) {
	var parsed dashboard
	require.NoError(t, json.Unmarshal([]byte(readFile(t, repositoryRoot+"configs/grafana-dashboard.json")), &parsed))
	variables := strings.NewReplacer("$instance", ".*", "$target", ".*", "$space", ".*", "$__rate_interval", "5m", "$__range", "1h")
	for _, panel := range parsed.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			require.NotContains(t, variables.Replace(target.Expr), "$")
			queries = append(queries, dashboardQuery{expression: variables.Replace(target.Expr), labels: findCaptures(`{{(\w+)}}`, target.LegendFormat)})
		}
	}
	for _, variable := range parsed.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, dashboardQuery{expression: findCaptures(`^label_values\((\w+),`, variable.Query)[0], labels: findCaptures(`, (\w+)\)$`, variable.Query)})
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

// scrapeDaemon returns the /metrics of a daemon that has a ready and a stale space.
func scrapeDaemon(t *testing.T, source *testbed.MySQL, isTargetNamed bool) (page string) {
	endpoint, err := testbed.ReserveEndpoint()
	require.NoError(t, err)
	t.Cleanup(endpoint.ReleasePort)
	target := testbed.NewTarantool(t, testbed.TarantoolOptions{})
	text := fmt.Sprintf("http: {listen: %q}\n", endpoint.GetAddress()) +
		"mappings: [{database: app, table: t, space: a, columns: [id, v]}, {database: app, table: t, space: b, columns: [id, v]}]\n" +
		"spaces: {b: {indexes: {v: {parts: [v], unique: true}}}}"
	if isTargetNamed {
		text += testbed.FormatTargets(map[string]*testbed.Tarantool{"cache1": target})
	}
	daemon := testbed.NewDaemon(t, source, target, text)
	require.NoError(t, daemon.Start())
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := http.Get("http://" + endpoint.GetAddress() + "/metrics")
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		page = string(body)
		for _, pattern := range []string{`state="ready".*} 1\n`, `state="stale".*} 1\n`, `\nreplicatord_lag_seconds`} {
			assert.Regexp(t, pattern, page)
		}
	}, waitTimeout, pollInterval)
	return page
}

// convertToSeries returns promtool's input series for ten equal scrapes of page.
func convertToSeries(page string) (series []map[string]string) {
	for _, line := range findCaptures(`(?m)^(\w.*)`, page) {
		selector, value, _ := strings.CutLast(line, " ")
		name, labels, _ := strings.Cut(strings.TrimSuffix(selector, "}"), "{")
		series = append(series, map[string]string{"series": name + `{job="replicatord",instance="host",` + labels + "}", "values": value + "x10"})
	}
	return series
}

// buildExpressionTest returns promtool's test that query has a result, and that its labels are in all series of that.
func buildExpressionTest(query dashboardQuery) map[string]any {
	expression := query.expression
	var expectedLabels []string
	for _, label := range query.labels {
		expression = fmt.Sprintf(`label_replace(%s, "has_%[2]s", "yes", "%[2]s", ".+")`, expression, label)
		expectedLabels = append(expectedLabels, "has_"+label+`="yes"`)
	}
	grouping := strings.ReplaceAll(strings.Join(expectedLabels, ","), `="yes"`, "")
	return map[string]any{
		"expr":        fmt.Sprintf("group by (%s) (%s)", grouping, expression),
		"eval_time":   "10m",
		"exp_samples": []map[string]any{{"labels": "{" + strings.Join(expectedLabels, ",") + "}", "value": 1}},
	}
}

func TestDashboardQueriesMatchTheMetrics(t *testing.T) {
	t.Parallel()
	source := testbed.NewMySQL(t, testbed.MustGetDefaultSource(t), testbed.MySQLOptions{})
	source.MustExec(t, "CREATE DATABASE app", "CREATE TABLE app.t (id INT PRIMARY KEY, v INT)", "INSERT INTO app.t VALUES (1, 0), (2, 0)")
	promtool, err := testbed.FindProgram("promtool")
	require.NoError(t, err)
	for _, isTargetNamed := range []bool{false, true} {
		var expressionTests []map[string]any
		for _, query := range listDashboardQueries(t) {
			query.labels = slices.DeleteFunc(query.labels, func(label string) bool { return label == "target" && !isTargetNamed })
			expressionTests = append(expressionTests, buildExpressionTest(query))
		}
		series := convertToSeries(scrapeDaemon(t, source, isTargetNamed))
		document, err := yaml.Marshal(map[string]any{"tests": []map[string]any{{"interval": "1m", "input_series": series, "promql_expr_test": expressionTests}}})
		require.NoError(t, err)
		output, err := exec.CommandContext(t.Context(), promtool, "test", "rules", writeTempFile(t, "dashboard.yml", string(document))).CombinedOutput()
		assert.NoError(t, err, "%s", output)
	}
}
