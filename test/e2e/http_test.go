package e2e

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/replicatord/replicatord/test/testbed"
)

// httpEndpoint is the daemon's http.listen address.
type httpEndpoint struct {
	f       *fixture
	address string
}

func (f *fixture) reserveHTTPEndpoint() httpEndpoint {
	f.t.Helper()
	endpoint, err := testbed.ReserveEndpoint()
	f.requireNoError(err)
	f.t.Cleanup(endpoint.ReleasePort)
	return httpEndpoint{f: f, address: endpoint.GetAddress()}
}

// buildConfig returns the configuration line that makes the daemon listen on e.
func (e httpEndpoint) buildConfig() string { return "\nhttp: {listen: '" + e.address + "'}\n" }

func (e httpEndpoint) getPath(path string) (code int, body string) {
	e.f.t.Helper()
	request, err := http.NewRequestWithContext(e.f.t.Context(), http.MethodGet, "http://"+e.address+path, nil)
	e.f.requireNoError(err)
	response, err := http.DefaultClient.Do(request)
	e.f.requireNoError(err)
	text, err := io.ReadAll(response.Body)
	e.f.requireNoError(errors.Join(err, response.Body.Close()))
	return response.StatusCode, string(text)
}

// getMetric returns the value of the first sample of the metric name.
func (e httpEndpoint) getMetric(name string) float64 {
	e.f.t.Helper()
	_, body := e.getPath("/metrics")
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, name) {
			_, text, _ := strings.CutLast(strings.TrimSpace(line), " ")
			value, err := strconv.ParseFloat(text, 64)
			e.f.requireNoError(err)
			return value
		}
	}
	e.f.t.Fatalf("/metrics has no %s:\n%s", name, body)
	return 0
}
