package main

import (
	"errors"
	"fmt"

	"github.com/replicatord/replicatord/test/testbed"
)

// deployment is one build of the daemon with its own Tarantool. Builds cannot share a target,
// because an older one may reject the state that a newer one has stored.
type deployment struct {
	name    string
	target  *target
	daemon  *testbed.Daemon
	metrics testbed.Endpoint
}

// startDeployment starts a target, prepares its daemon, and appends both to b.deployments, even
// on an error, so that they are closed.
func (b *benchmarkRun) startDeployment(name string) (d *deployment, err error) {
	d = &deployment{name: name}
	b.deployments = append(b.deployments, d)
	d.target, err = startTarget()
	if err != nil {
		return nil, err
	}
	d.metrics, err = testbed.ReserveEndpoint()
	if err != nil {
		return nil, err
	}
	d.daemon, err = testbed.PrepareDaemon(b.source, d.target.Tarantool, b.buildConfig(d))
	return d, err
}

func (b *benchmarkRun) buildConfig(d *deployment) string {
	return fmt.Sprintf("mysql: {port: %d}\nhttp: {listen: %q}\n%s", b.sourceEndpoint.Port, d.metrics.GetAddress(), b.data.config)
}

func (d *deployment) startAndSync() error {
	if err := d.daemon.Start(); err != nil {
		return err
	}
	return d.daemon.WaitForSync(runTimeout)
}

func (d *deployment) checkDaemonRunning() error {
	if !d.daemon.IsRunning() {
		return errors.New("the daemon exited unexpectedly")
	}
	return nil
}

func (d *deployment) close() (err error) {
	if d.daemon != nil {
		err = d.daemon.Close()
	}
	d.metrics.ReleasePort()
	if d.target != nil {
		err = errors.Join(err, d.target.close())
	}
	return err
}
