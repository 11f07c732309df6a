package statuspage

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/test/testbed"
)

const (
	waitTimeout  = time.Minute
	pollInterval = 200 * time.Millisecond
	desktopWidth = 1280
	phoneWidth   = 360
)

// recordErrors runs before the page's scripts.
const recordErrors = `window.pageErrors = [];
	for (const type of ['error', 'unhandledrejection', 'securitypolicyviolation']) {
		addEventListener(type, (event) => pageErrors.push(type + ': ' + (event.message ?? event.reason ?? event.blockedURI)), true);
	}`

// browser is a Chromium with one tab.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// openPage loads url at desktop width. A script error or a violation of the Content-Security-Policy fails the test.
func openPage(t *testing.T, url string) *browser {
	testbed.SkipIfShort(t)
	path, err := testbed.FindProgram("chromium")
	require.NoError(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(waitTimeout),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE "+testbed.Host))
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)

	b := &browser{t: t, ctx: ctx}
	b.runActions(chromedp.EmulateViewport(desktopWidth, 800))
	_, err = chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: recordErrors})
	require.NoError(t, err)
	b.runActions(chromedp.Navigate(url))
	t.Cleanup(func() { assert.Empty(t, evaluateScript[[]string](b, "pageErrors")) })
	return b
}

func (b *browser) runActions(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, actions...))
}

func evaluateScript[Result any](b *browser, script string) Result {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[Result](script))
	require.NoError(b.t, err, script)
	return result
}

func (b *browser) countElements(selector string) int {
	b.t.Helper()
	return evaluateScript[int](b, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
}

// waitForText waits until the visible text of the element selector, with single spaces, matches pattern.
func (b *browser) waitForText(selector, pattern string) {
	b.t.Helper()
	script := fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText).join(' ').replace(/\s+/g, ' ')`, selector)
	require.EventuallyWithT(b.t, func(t *assert.CollectT) {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](script))
		require.NoError(t, err)
		assert.Regexp(t, pattern, text)
	}, waitTimeout, pollInterval, selector)
}

// checkLayouts requires that the page needs no horizontal scrolling at phone and desktop width, in both color schemes.
func (b *browser) checkLayouts(screenshotName string) {
	b.t.Helper()
	for _, width := range []int64{phoneWidth, desktopWidth} {
		b.runActions(chromedp.EmulateViewport(width, 800))
		var backgrounds []string
		for _, scheme := range []string{"dark", "light"} {
			features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
			require.NoError(b.t, err)
			assert.LessOrEqual(b.t, evaluateScript[int64](b, "document.documentElement.scrollWidth"), width)
			backgrounds = append(backgrounds, evaluateScript[string](b, "getComputedStyle(document.body).backgroundColor"))
			b.saveScreenshot(fmt.Sprintf("%s-%d-%s.png", screenshotName, width, scheme))
		}
		assert.NotEqual(b.t, backgrounds[0], backgrounds[1])
	}
}

func (b *browser) saveScreenshot(fileName string) {
	directory := os.Getenv("REPLICATORD_SCREENSHOTS")
	if directory == "" {
		return
	}
	image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	require.NoError(b.t, err)
	require.NoError(b.t, os.WriteFile(filepath.Join(directory, fileName), image, 0o600))
}
