// Package statuspage serves the read-only status page: embedded assets, and the JSON that they poll.
package statuspage

import (
	"embed"
	"encoding/json"
	"net/http"
	"time"

	"github.com/replicatord/replicatord/internal/metrics"
)

// contentSecurityPolicy allows only the embedded assets, and no conversion of text to markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed assets
var assets embed.FS

// assetByPattern has the file that each ServeMux pattern serves.
var assetByPattern = map[string]string{
	"GET /{$}":      "assets/index.html",
	"GET /page.css": "assets/page.css",
	"GET /page.js":  "assets/page.js",
	"GET /plot.js":  "assets/plot.js",
	"GET /dom.js":   "assets/dom.js",
	"GET /icon.svg": "assets/icon.svg",
}

// Page is the status page of one daemon.
type Page struct {
	Version   string
	GetStatus func() metrics.DaemonStatus
	Events    *EventLog
	history   history
}

// NewServeMux returns a mux with the page's paths.
func (p *Page) NewServeMux() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, path := range assetByPattern {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) {
			setHeaders(w.Header())
			http.ServeFileFS(w, request, assets, path)
		})
	}
	mux.HandleFunc("GET /page.json", p.serveData)
	return mux
}

func setHeaders(header http.Header) {
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
}

// serveData summarizes every target, and adds the spaces and the history of the one that the parameter `target` names.
func (p *Page) serveData(w http.ResponseWriter, request *http.Request) {
	data := buildPageData(p.GetStatus(), request.URL.Query().Get("target"))
	data.Version = p.Version
	data.Now = time.Now().Unix()
	data.Samples = p.history.listSamples(data.Targets[data.SelectedIndex].Name)
	data.Events = p.Events.listEvents()
	setHeaders(w.Header())
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(data) // It fails only if the client has disconnected.
}
