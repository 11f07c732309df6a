package testbed

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// BuildBinary returns the daemon's path. It builds ./cmd/replicatord once per process, with the
// race detector if this process has it enabled.
func BuildBinary() (string, error) { return buildOnce() }

var buildOnce = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("REPLICATORD_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	root, err := FindModuleRoot()
	if err != nil {
		return "", err
	}
	// The path is the same each time, so Go links again only after a change.
	race := fmt.Sprintf("-race=%t", isRaceDetectorEnabled)
	name := fmt.Sprintf("daemon-%.6x", sha256.Sum256([]byte(root+race)))
	path := filepath.Join(GetCacheDirectory(), "builds", name, "replicatord")
	return path, runWithCacheLock(name, func() error {
		build := newCommand("go", []string{"build", "-C", root, race, "-buildvcs=false", "-o", path, "./cmd/replicatord"}, nil)
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build the daemon: %w\n%s", err, output)
		}
		return nil
	})
})

// FindModuleRoot returns the root of the module that contains the working directory.
func FindModuleRoot() (string, error) {
	goMod, err := newCommand("go", []string{"env", "GOMOD"}, nil).Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(goMod))), nil
}

// Daemon is the real replicatord binary with a configuration file.
type Daemon struct {
	*Process
	// Env has additional environment variables for Start and RunSubcommand.
	Env []string
	// BinaryPath is the executable that Start and RunSubcommand run; BuildBinary's by default.
	BinaryPath string

	source               *MySQL
	target               *Tarantool
	subcommandRaceReport atomic.Pointer[string]
}

// PrepareDaemon writes the configuration file from partial (see BuildConfig). It does not start
// the daemon.
func PrepareDaemon(source *MySQL, target *Tarantool, partial string) (*Daemon, error) {
	binary, err := BuildBinary()
	if err != nil {
		return nil, err
	}
	process, err := newProcess("replicatord")
	if err != nil {
		return nil, err
	}
	d := &Daemon{Process: process, BinaryPath: binary, source: source, target: target}
	if err := d.Configure(partial); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// GetConfigPath returns the path of the configuration file.
func (d *Daemon) GetConfigPath() string { return filepath.Join(d.Dir, "replicatord.yaml") }

// Configure rewrites the configuration file from partial (see BuildConfig).
func (d *Daemon) Configure(partial string) error {
	text, err := BuildConfig(d.source, d.target, partial)
	if err != nil {
		return err
	}
	return d.WriteConfig(text)
}

// WriteConfig writes text to the configuration file unchanged.
func (d *Daemon) WriteConfig(text string) error {
	return os.WriteFile(d.GetConfigPath(), []byte(text), 0o600)
}

func (d *Daemon) buildCommand(args []string) *exec.Cmd {
	cmd := newCommand(d.BinaryPath, args, append([]string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"}, d.Env...))
	cmd.Dir = d.Dir
	return cmd
}

// Start runs `replicatord -c FILE flags…` and returns without waiting for it.
func (d *Daemon) Start(flags ...string) error {
	return d.startCommand(d.buildCommand(append([]string{"-c", d.GetConfigPath()}, flags...)))
}

// CommandResult is the output and exit code of a subcommand.
type CommandResult struct {
	Stdout, Stderr string
	ExitCode       int
}

// String formats the result for a failure message.
func (r CommandResult) String() string {
	return fmt.Sprintf("exit %d\n%s%s", r.ExitCode, r.Stdout, r.Stderr)
}

// RunSubcommand runs `replicatord subcommand -c FILE args…` to completion. A non-zero exit is not an error.
func (d *Daemon) RunSubcommand(subcommand string, args ...string) (CommandResult, error) {
	var stdout, stderr bytes.Buffer
	cmd := d.buildCommand(append([]string{subcommand, "-c", d.GetConfigPath()}, args...))
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return CommandResult{}, err
	}
	result := CommandResult{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
	if strings.Contains(result.Stderr, raceReportMarker) {
		d.subcommandRaceReport.Store(&result.Stderr)
	}
	return result, nil
}

// WaitForSync waits until every committed transaction is applied and every space is ready.
func (d *Daemon) WaitForSync(timeout time.Duration) error {
	result, err := d.RunSubcommand("wait", "--timeout", timeout.String())
	if err == nil && result.ExitCode != 0 {
		return fmt.Errorf("replicatord wait: %s", result)
	}
	return err
}

const raceReportMarker = "WARNING: DATA RACE"

// Close kills the daemon and removes its directory. It fails if the race detector
// reported anything, in any run or subcommand.
func (d *Daemon) Close() error {
	d.Kill()
	output := d.ReadLog()
	if stderr := d.subcommandRaceReport.Load(); stderr != nil {
		output += *stderr
	}
	var race error
	if _, report, found := strings.Cut(output, raceReportMarker); found {
		race = fmt.Errorf("the daemon has a data race:%s", report)
	}
	return errors.Join(race, d.killAndRemove())
}

// StartSubcommand starts `replicatord subcommand -c FILE args…` as the daemon's process and
// returns without waiting for it, so that MeasureUsage can measure it.
func (d *Daemon) StartSubcommand(subcommand string, args ...string) error {
	return d.startCommand(d.buildCommand(append([]string{subcommand, "-c", d.GetConfigPath()}, args...)))
}
