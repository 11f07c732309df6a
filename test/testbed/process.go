package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// defaultTimeout limits the wait for a process to start or stop. It is long because it only has to
// distinguish a hang from a loaded machine.
const defaultTimeout = 2 * time.Minute

// Process is a program with a temporary directory and a log, which can be started again after it
// has exited.
type Process struct {
	// Dir is the temporary directory, and the program's working directory.
	Dir string

	name    string
	current atomic.Pointer[execution]
}

// execution is one run of a Process, from start to exit.
type execution struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

func newProcess(name string) (*Process, error) {
	dir, err := os.MkdirTemp("", "testbed-"+name+"-")
	return &Process{Dir: dir, name: name}, err
}

// newCommand prepares a program that is killed when the thread that starts it exits.
func newCommand(path string, args, env []string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Env = append(os.Environ(), env...)
	// A separate process group does not receive Ctrl-C, so the caller can stop processes in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	return cmd
}

func (p *Process) startCommand(cmd *exec.Cmd) error {
	if p.IsRunning() {
		return fmt.Errorf("%s is already running", p.name)
	}
	log, err := os.OpenFile(p.GetLogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd.Dir = p.Dir
	cmd.Stdout = log
	cmd.Stderr = log
	r := &execution{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the parent thread exits, so reserve this thread until the child
		// exits. A thread that is still locked exits with its goroutine, which would kill the
		// other children that it started.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(r.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // WaitForExit reports the exit code from cmd.ProcessState.
		}
	}()
	err = <-started
	if err == nil {
		p.current.Store(r)
	}
	return errors.Join(err, log.Close())
}

// waitUntilReady retries connect until it succeeds, the process exits, or defaultTimeout expires.
func (p *Process) waitUntilReady(connect func() error) error {
	for deadline := time.Now().Add(defaultTimeout); ; time.Sleep(20 * time.Millisecond) {
		err := connect()
		if err == nil {
			return nil
		}
		if !p.IsRunning() || time.Now().After(deadline) {
			p.Kill()
			return fmt.Errorf("%s did not start: %w\n%s", p.name, err, p.ReadLogTail())
		}
	}
}

// IsRunning reports whether the process has been started and has not exited.
func (p *Process) IsRunning() bool {
	r := p.current.Load()
	if r == nil {
		return false
	}
	select {
	case <-r.exited:
		return false
	default:
		return true
	}
}

// GetPID returns the id of the latest run, or 0 before the first.
func (p *Process) GetPID() int {
	if r := p.current.Load(); r != nil {
		return r.cmd.Process.Pid
	}
	return 0
}

// SendSignal sends sig, unless the process has exited.
func (p *Process) SendSignal(sig syscall.Signal) {
	if r := p.current.Load(); r != nil {
		_ = r.cmd.Process.Signal(sig) // For a child process, it fails only after the exit.
	}
}

// Suspend stops the process with SIGSTOP: its sockets stay open but unresponsive. Signal delivery
// is asynchronous, so it waits until every thread is stopped.
func (p *Process) Suspend() {
	p.SendSignal(syscall.SIGSTOP)
	for deadline := time.Now().Add(time.Second); p.hasRunningThread() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

func (p *Process) hasRunningThread() bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.GetPID()))
	return slices.ContainsFunc(threads, func(path string) bool {
		status, err := os.ReadFile(path)
		return err == nil && !strings.Contains(string(status), "State:\tT")
	})
}

// Resume continues a suspended process.
func (p *Process) Resume() { p.SendSignal(syscall.SIGCONT) }

// Kill sends SIGKILL and waits for the process to exit.
func (p *Process) Kill() {
	if r := p.current.Load(); r != nil {
		p.SendSignal(syscall.SIGKILL)
		<-r.exited
	}
}

// Stop sends SIGTERM, and fails unless the process exits with code 0.
// It does nothing to a process that has already exited.
func (p *Process) Stop() error {
	if !p.IsRunning() {
		return nil
	}
	p.SendSignal(syscall.SIGTERM)
	p.Resume()
	code, err := p.WaitForExit(defaultTimeout)
	if err != nil {
		p.Kill()
		return err
	}
	if code != 0 {
		return fmt.Errorf("%s exited with %d on SIGTERM\n%s", p.name, code, p.ReadLogTail())
	}
	return nil
}

// WaitForExit returns the exit code, which is -1 if a signal terminated the process.
func (p *Process) WaitForExit(timeout time.Duration) (int, error) {
	r := p.current.Load()
	if r == nil {
		return 0, fmt.Errorf("%s was never started", p.name)
	}
	select {
	case <-r.exited:
		return r.cmd.ProcessState.ExitCode(), nil
	case <-time.After(timeout):
		return 0, fmt.Errorf("%s is still running after %s\n%s", p.name, timeout, p.ReadLogTail())
	}
}

// GetLogPath returns the file that receives the output of every run.
func (p *Process) GetLogPath() string { return filepath.Join(p.Dir, "output.log") }

// ReadLog returns the output of every run so far.
func (p *Process) ReadLog() string {
	text, _ := os.ReadFile(p.GetLogPath()) // There is no file before the first run.
	return string(text)
}

// ReadLogTail returns the last lines of the log, for a failure message.
func (p *Process) ReadLogTail() string {
	const maxLines = 60
	lines := strings.SplitAfter(p.ReadLog(), "\n")
	return strings.Join(lines[max(0, len(lines)-maxLines):], "")
}

// ResourceUsage is the memory and CPU time that a run has consumed so far.
type ResourceUsage struct {
	PeakRSS int64         // bytes
	CPU     time.Duration // user and system, in steps of 10 ms
}

var peakRSSLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// MeasureUsage measures a running process. The rusage of an exited process is unusable: its peak
// RSS includes that of the process it was forked from.
func (p *Process) MeasureUsage() (ResourceUsage, error) {
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.GetPID()))
	stat, statErr := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.GetPID()))
	peak := peakRSSLine.FindSubmatch(status)
	if statusErr != nil || statErr != nil || peak == nil || !p.IsRunning() {
		return ResourceUsage{}, fmt.Errorf("%s is not running, so it cannot be measured", p.name)
	}
	// Fields are counted from the end of the name, which may hold spaces.
	const (
		userField   = 11
		systemField = 12
		tick        = 10 * time.Millisecond
	)
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	kilobytes, peakErr := strconv.ParseInt(string(peak[1]), 10, 64)
	user, userErr := strconv.Atoi(fields[userField])
	system, systemErr := strconv.Atoi(fields[systemField])
	return ResourceUsage{PeakRSS: kilobytes << 10, CPU: time.Duration(user+system) * tick}, errors.Join(peakErr, userErr, systemErr)
}

// killAndRemove kills the process and removes its directory.
func (p *Process) killAndRemove() error {
	p.Kill()
	return os.RemoveAll(p.Dir)
}
