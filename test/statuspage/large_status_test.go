package statuspage

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/metrics"
	"github.com/replicatord/replicatord/internal/statuspage"
	"github.com/replicatord/replicatord/sink"
)

// buildLargeStatus returns 32 targets with 1,000 spaces each. Only cache07 is unhealthy.
func buildLargeStatus() (status metrics.DaemonStatus) {
	verification := sink.VerificationStatus{VerifiedAt: time.Now().Add(-5 * time.Hour).Unix()}
	for i := range 32 {
		target := metrics.TargetStatus{Name: fmt.Sprintf("cache%02d", i), State: sink.Streaming}
		target.Status.Report = sink.Report{State: sink.Streaming, Lag: new(0.2), Rates: sink.Rates{Transactions: 4100, Rows: 12500}}
		target.Status.Spaces = map[string]sink.SpaceStatus{}
		for j := range 1000 {
			target.Status.Spaces[fmt.Sprintf("orders_%03d", j)] = sink.SpaceStatus{State: sink.Ready, Tuples: uint64(j) * 1_234_567, VerificationStatus: verification}
		}
		status.Targets = append(status.Targets, target)
	}
	verification.Repairs = 3
	verification.VerifyScanned = 25
	verification.VerifyTotal = 100
	verification.VerifyWaitReason = "the source is busy"
	spaces := status.Targets[7].Status.Spaces
	spaces["orders_000"] = sink.SpaceStatus{State: sink.Ready, VerificationStatus: verification}
	spaces["orders_900"] = sink.SpaceStatus{State: sink.Loading, Reason: "the initial snapshot", ScanProgress: sink.ScanProgress{Scanned: 41e5, Total: 1e7, ETA: 190}}
	spaces["orders_950"] = sink.SpaceStatus{State: sink.Stale, Reason: "table <b>" + strings.Repeat("x", 128) + "</b> does not exist"}
	return status
}

func TestPageIsUsableWithManyTargetsAndSpaces(t *testing.T) {
	t.Parallel()
	status := buildLargeStatus()
	page := &statuspage.Page{Version: "1.2.3", GetStatus: func() metrics.DaemonStatus { return status }, Events: new(statuspage.EventLog)}
	zap.NewNop().WithOptions(zap.WrapCore(page.Events.WrapCore)).Info("space is ready", zap.String("space", "<b>orders</b>"))
	server := httptest.NewServer(page.NewServeMux())
	t.Cleanup(server.Close)

	b := openPage(t, server.URL)
	b.waitForText("#health", "^1 of 32 targets not healthy$")
	b.waitForText("#target h2", "^cache07$")
	b.waitForText("#spaces", `^orders_950 stale .*<b>x+</b> does not exist orders_900 loading .* 41% of about 10,000,000 rows · 3 min left `+
		`orders_000 ready 0 5 h ago · 3 repaired next one 25% done paused: the source is busy orders_001`)
	b.waitForText("#events", "<b>orders</b> space is ready")
	assert.Zero(t, b.countElements("b"))
	assert.Equal(t, 32, b.countElements("#targets a"))
	assert.Equal(t, 50, b.countElements("#spaces tr"))
	b.checkLayouts("large")

	// An hour of samples, in which the lag is unknown for five minutes.
	plot, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`import('./plot.js').then(({createPlot}) => {
		const samples = Array.from({length: 720}, (_, i) => ({time: 5 * i, lag: i >= 300 && i < 360 ? null : i % 30}));
		const [, plot] = createPlot({title: 'Lag', labelByKey: {lag: 'peak'}, formatValue: String}, samples, 3600);
		return plot.outerHTML;
	})`, chromedp.EvalAwaitPromise))
	require.NoError(t, err)
	assert.Regexp(t, `>40<.*class="line" d="M0\.0,100\.0[^M]*M500\.0,100\.0[^M]*L998\.6,27\.5h0".*>60 min ago<`, plot)

	b.runActions(chromedp.EmulateViewport(phoneWidth, 800), chromedp.Click(chromedp.CSS("#all-spaces")))
	assert.Equal(t, 1000, b.countElements("#spaces tr"))
	b.runActions(chromedp.SendKeys(chromedp.CSS("#filter"), "_950"))
	b.waitForText("#spaces", "^orders_950 stale [^_]*$")
	b.runActions(chromedp.Click(chromedp.CSS(`a[href="#target=cache31"]`)))
	b.waitForText("#target h2", "^cache31$")
	b.waitForText("#spaces", "^orders_950 ready [^_]*$")
}
