package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/internal/logging"
	"github.com/replicatord/replicatord/internal/metrics"
	"github.com/replicatord/replicatord/internal/statuspage"
	"github.com/replicatord/replicatord/replicator"
	"github.com/replicatord/replicatord/sink"
)

// runCommand connects a daemon to its process: the log, the pid file, signals and systemd.
type runCommand struct {
	logPath, pidPath string
	showUsage        bool
	targetNames      []string

	log     *zap.Logger
	logFile *logging.File
	bar     *progressBar
	daemon  *replicator.Daemon
}

func newRunCommand() *cobra.Command {
	r := new(runCommand)
	cmd := &cobra.Command{Use: "run", Short: "Replicate until stopped", Args: cobra.NoArgs, RunE: r.run}
	cmd.Flags().StringVarP(&r.logPath, "log", "l", "", "append the log to this `file`, not to standard error; SIGHUP reopens it")
	cmd.Flags().StringVarP(&r.pidPath, "pid-file", "i", "", "write the process id to this `file`")
	cmd.Flags().BoolVarP(&r.showUsage, "usage", "p", false, "print the usage, and exit with 1")
	return cmd
}

func (r *runCommand) run(cmd *cobra.Command, _ []string) error {
	if r.showUsage {
		cmd.PrintErrln(cmd.UsageString())
		return errReported
	}
	sighupSignals := make(chan os.Signal, 1)
	signal.Notify(sighupSignals, syscall.SIGHUP)
	r.targetNames = getTargetNames(cmd)
	cfg, err := loadConfig(cmd, config.Load)
	if err == nil && cfg.Tarantool.VShard != nil && len(r.targetNames) > 0 {
		err = errors.New("buckets move between all the storages of tarantool.vshard, so one daemon must feed them all; remove --target")
	}
	logSettings := config.Log{Level: "info"}
	if err == nil {
		logSettings = cfg.Log
	}
	if err := r.openLog(logSettings); err != nil {
		return err
	}
	if err == nil {
		err = r.runDaemon(cmd.Context(), cfg, sighupSignals)
	}
	r.bar.clearProgress()
	// main prints the error to standard error, which suffices for a text log there.
	if err == nil || r.logFile == nil && logSettings.Format != "json" {
		return err
	}
	for _, part := range errorclass.Split(err) {
		r.log.Error("cannot replicate", zap.Error(part))
	}
	if r.logFile == nil {
		return errReported
	}
	return err
}

func (r *runCommand) openLog(settings config.Log) (err error) {
	r.bar = newProgressBar()
	if r.logPath == "" {
		r.log = logging.New(settings, r.bar)
		return nil
	}
	r.logFile, err = logging.Open(r.logPath)
	r.log = logging.New(settings, r.logFile)
	return err
}

func (r *runCommand) runDaemon(ctx context.Context, cfg *config.Config, sighupSignals <-chan os.Signal) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server := metrics.New()
	events := new(statuspage.EventLog)
	r.log = r.log.WithOptions(zap.WrapCore(events.WrapCore))
	r.daemon = replicator.New(cfg, replicator.Options{Log: r.log, Version: getVersion(), TargetNames: r.targetNames, NewBatchObserver: server.NewBatchObserver})
	server.GetStatus = r.daemon.GetStatus
	if cfg.HTTP.Listen != "" {
		page := &statuspage.Page{Version: getVersion(), GetStatus: r.daemon.GetStatus, Events: events}
		err := server.Serve(ctx, cfg.HTTP.Listen, page.NewServeMux(), func(err error) { r.log.Error("the HTTP server has stopped", zap.Error(err)) })
		if err != nil {
			return err
		}
		go page.RecordHistory(ctx)
	}
	if r.pidPath != "" {
		if err := os.WriteFile(r.pidPath, fmt.Appendln(nil, os.Getpid()), 0o644); err != nil {
			return fmt.Errorf("%w; give -i a file that can be written", err)
		}
		defer os.Remove(r.pidPath)
	}
	r.log.Info("starting", zap.String("version", getVersion()), zap.String("file", cfg.Path))
	go r.handleSIGHUP(ctx, sighupSignals)
	if os.Getenv("NOTIFY_SOCKET") != "" || r.bar.isEnabled {
		go r.publishStatus(ctx)
	}
	return r.daemon.Run(ctx)
}

func (r *runCommand) handleSIGHUP(ctx context.Context, signals <-chan os.Signal) {
	for {
		select {
		case <-signals:
		case <-ctx.Done():
			return
		}
		if r.logFile != nil {
			if err := r.logFile.Reopen(); err != nil {
				r.log.Error("the log is not reopened", zap.Error(err))
			}
		}
		r.daemon.Reload(ctx)
	}
}

// publishStatus updates systemd and the progress bar until ctx ends. The unit is ready once any
// target is neither starting nor halted, so one that is waiting for a server has not failed.
func (r *runCommand) publishStatus(ctx context.Context) {
	const startupTimeout = 20 * time.Second
	const maxHeartbeatAge = sink.RequestTimeout + 2*time.Second
	startedAt := time.Now()
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping)
			return
		}
		var states []string
		isReady := time.Since(startedAt) > startupTimeout
		isAlive := false
		for _, target := range r.daemon.GetStatus().Targets {
			r.bar.showScans(target.Name, &target.Status)
			states = append(states, string(target.State))
			isReady = isReady || target.State != sink.Starting && target.State != sink.Halted
			isAlive = isAlive || time.Since(target.LastHeartbeatAt) < maxHeartbeatAge
		}
		slices.Sort(states)
		message := "STATUS=" + strings.Join(slices.Compact(states), ", ")
		if isReady {
			message += "\n" + daemon.SdNotifyReady
		}
		if isAlive {
			message += "\n" + daemon.SdNotifyWatchdog
		}
		_, _ = daemon.SdNotify(false, message)
	}
}
