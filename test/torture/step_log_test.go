package torture

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// timeFormat matches the precision of the daemon's log, so that the two can be correlated.
const timeFormat = "15:04:05.000"

// stepLog records the steps and statements of a seed, for the failure report.
type stepLog struct {
	steps, details strings.Builder
	depth          int
}

func (l *stepLog) formatLine(text string) string {
	return time.Now().Format(timeFormat) + " " + strings.Repeat("  ", l.depth) + text + "\n"
}

func (l *stepLog) beginStep(step string) {
	l.steps.WriteString(l.formatLine(step))
	l.addDetail("== %s", step)
	l.depth++
}

func (l *stepLog) endStep() { l.depth-- }

func (l *stepLog) addDetail(format string, args ...any) {
	l.details.WriteString(l.formatLine(fmt.Sprintf(format, args...)))
}

// writeReport writes every statement and logs to a temporary file, and returns the list of steps
// with the file's path.
func (l *stepLog) writeReport(seed int, logs ...string) string {
	steps := "steps:\n" + l.steps.String()
	file, err := os.CreateTemp("", fmt.Sprintf("torture-%d-*.log", seed))
	if err != nil {
		return steps + err.Error()
	}
	defer func() { _ = file.Close() }()
	if _, err := file.WriteString(l.details.String() + "\n---- log\n" + strings.Join(logs, "\n---- log\n")); err != nil {
		return steps + err.Error()
	}
	return steps + "every statement and the whole logs are in " + file.Name()
}
