// Command demo replicates a dating site from a real MySQL into a real Tarantool,
// prints the replicated changes, and removes its files on exit.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	site "github.com/replicatord/replicatord/configs/demo"
	"github.com/replicatord/replicatord/test/testbed"
)

const maxTargetCount = 32

func main() {
	duration := flag.Duration("duration", 0, "how long to keep writing after startup; 0 means until Ctrl-C")
	targetCount := flag.Int("targets", 1, "the number of Tarantool instances, each with a copy")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A closed stdout, as with `| head`, must not prevent the cleanup.
	signal.Ignore(syscall.SIGPIPE)
	err := runDemo(ctx, os.Stdout, *duration, *targetCount)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// demo holds the processes and the output writer.
type demo struct {
	out    io.Writer
	source *testbed.MySQL
	daemon *testbed.Daemon
	// targets has an element for each copy.
	targets []*testbed.Tarantool
	// pageEndpoint is the daemon's http.listen.
	pageEndpoint testbed.Endpoint

	processes []io.Closer
}

func runDemo(ctx context.Context, out io.Writer, duration time.Duration, targetCount int) (err error) {
	if targetCount < 1 || targetCount > maxTargetCount {
		return fmt.Errorf("the number of targets is %d; give 1 to %d", targetCount, maxTargetCount)
	}
	d := &demo{out: out, targets: make([]*testbed.Tarantool, targetCount)}
	defer func() { err = errors.Join(err, d.closeProcesses()) }()
	steps := []func() error{d.startSource, d.startTargets, d.startDaemon, d.showChanges, d.showCard, d.showOutage, d.printConnectionCommands}
	for _, step := range steps {
		if err := step(); err != nil || ctx.Err() != nil {
			return err
		}
	}
	if duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, duration)
		defer cancel()
	}
	return d.generateLoad(ctx)
}

func (d *demo) printLine(format string, args ...any) { _, _ = fmt.Fprintf(d.out, format+"\n", args...) }

func (d *demo) startSource() error {
	source, err := testbed.GetDefaultSource()
	if err != nil {
		return err
	}
	d.printLine("Starting %s, with a dating site: 10 tables, %d members.", source, site.MemberCount)
	d.source, err = testbed.StartMySQL(source, testbed.MySQLOptions{MyCnf: site.MyCnf})
	if err != nil {
		return err
	}
	d.processes = append(d.processes, d.source)
	return d.source.Exec(testbed.SplitStatements(site.Schema + site.Members + site.Cards)...)
}

func (d *demo) startDaemon() (err error) {
	d.printLine("Building and starting replicatord, which maps 21 columns into the space `users`, and a query into `cards`.")
	d.pageEndpoint, err = testbed.ReserveEndpoint()
	if err != nil {
		return err
	}
	listenConfig := fmt.Sprintf("http: {listen: %q}", d.pageEndpoint.GetAddress())
	d.daemon, err = testbed.PrepareDaemon(d.source, d.targets[0], d.formatTargets()+listenConfig+site.GetConfig())
	if err != nil {
		return err
	}
	d.processes = append(d.processes, d.daemon)
	if err := d.daemon.Start(); err != nil {
		return err
	}
	return d.waitForSync()
}

// waitForSync waits until every transaction committed in MySQL is applied to Tarantool.
func (d *demo) waitForSync() error {
	if err := d.daemon.WaitForSync(time.Minute); err != nil {
		return fmt.Errorf("%w\n%s", err, d.daemon.ReadLogTail())
	}
	return nil
}

func (d *demo) printConnectionCommands() error {
	mysql := fmt.Sprintf("mysql --socket=%s --user=root dating", d.source.GetSocketPath())
	if client, err := d.source.BuildClientCommand("mysql", "dating"); err == nil {
		mysql = strings.Join(client.Args, " ")
	}
	console, err := testbed.FindProgram("tarantoolctl")
	if err != nil {
		console = "tt"
	}
	binary, err := testbed.BuildBinary()
	if err != nil {
		return err
	}
	d.printLine("\nTry it yourself, from another terminal:")
	d.printLine("  MySQL      %s", mysql)
	for i, target := range d.targets {
		d.printLine("  %-9s  %s connect %s", d.getTargetName(i, "Tarantool"), console, target.GetConsolePath())
	}
	d.printLine("  page       http://%s/", d.pageEndpoint.GetAddress())
	d.printLine("  status     %s status -c %s", binary, d.daemon.GetConfigPath())
	d.printLine("  log        tail -f %s", d.daemon.GetLogPath())
	return nil
}

func (d *demo) closeProcesses() (err error) {
	for i := len(d.processes) - 1; i >= 0; i-- {
		err = errors.Join(err, d.processes[i].Close())
	}
	d.pageEndpoint.ReleasePort()
	if err == nil && len(d.processes) > 0 {
		d.printLine("\nStopped everything and removed its files.")
	}
	return err
}
