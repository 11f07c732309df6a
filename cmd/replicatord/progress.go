package main

import (
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/replicatord/replicatord/sink"
)

// progressBar draws on standard error, if that is a terminal. Log lines that
// are written through it appear above the bar.
type progressBar struct {
	isEnabled bool
	mutex     sync.Mutex
	bar       *progressbar.ProgressBar
	label     string

	scanMutex      sync.Mutex
	spacesByTarget map[string]map[string]sink.SpaceStatus
}

func newProgressBar() *progressBar {
	return &progressBar{isEnabled: term.IsTerminal(int(os.Stderr.Fd())), spacesByTarget: map[string]map[string]sink.SpaceStatus{}}
}

func (p *progressBar) setProgress(label string, done, total uint64) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if !p.isEnabled {
		return
	}
	if p.bar == nil || label != p.label {
		p.eraseLine()
		p.label = label
		p.bar = progressbar.NewOptions64(int64(total), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(label),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetWidth(20))
	}
	p.bar.ChangeMax64(int64(total))
	_ = p.bar.Set64(int64(done)) // A failure to draw must not stop the command.
}

// showScans shows the combined progress of all scans, in status and in the last statuses of the other targets.
func (p *progressBar) showScans(targetName string, status *sink.Status) {
	p.scanMutex.Lock()
	defer p.scanMutex.Unlock()
	p.spacesByTarget[targetName] = maps.Clone(status.Spaces)
	var names []string
	var done, total uint64
	for _, spaces := range p.spacesByTarget {
		for name, space := range spaces {
			if space.Total > 0 {
				names = append(names, name)
				done += space.Scanned
				total += space.Total
			}
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	switch {
	case names == nil:
		p.clearProgress()
	case len(names) > 2:
		p.setProgress("scanning "+names[0]+" and others", done, total)
	default:
		p.setProgress("scanning "+strings.Join(names, ", "), done, total)
	}
}

func (p *progressBar) clearProgress() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.eraseLine()
	p.bar = nil
}

func (p *progressBar) eraseLine() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

func (p *progressBar) Write(line []byte) (int, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.eraseLine()
	return os.Stderr.Write(line)
}

func (p *progressBar) Sync() error { return nil }
