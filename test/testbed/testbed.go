// Package testbed starts real servers, and the daemon itself, on free loopback
// ports in temporary directories. Tests, the demo and the benchmark all use it.
//
// The Start functions return errors and leave Close to the caller; the New
// functions in testing.go wrap them for tests. A server that is not closed is killed
// when its parent exits. The package works on Linux only.
//
// These environment variables configure it:
//
//	REPLICATORD_CACHE    where scripts/install put the servers (~/.cache/replicatord)
//	REPLICATORD_SOURCES  the sources to use, such as 8.4,mariadb (all)
//	REPLICATORD_BINARY   the daemon to run (built from ./cmd/replicatord)
//	TARANTOOL            the Tarantool binary (from PATH, else from the cache)
//	CI                   if true, a source that is not installed is an error
package testbed

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

const (
	// Host is the only address that the testbed listens on.
	Host = "127.0.0.1"
	// User is the daemon's account on every source and target.
	User = "replicatord"
	// Password is the password of User.
	Password = "testbed-secret"
)

// GetCacheDirectory returns the directory of installed programs and data templates.
func GetCacheDirectory() string {
	if dir := os.Getenv("REPLICATORD_CACHE"); dir != "" {
		return dir
	}
	base, err := os.UserCacheDir()
	if err != nil {
		base = os.TempDir()
	}
	return filepath.Join(base, "replicatord")
}

// FindProgram finds a program, such as pt-online-schema-change, on PATH or among
// those that scripts/install put in the cache.
func FindProgram(name string) (string, error) {
	if path := findFirstProgram(name, filepath.Join(GetCacheDirectory(), "bin", name)); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("%s is not installed; run `make setup`", name)
}

func findFirstProgram(candidates ...string) string {
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}

// runWithCacheLock runs action while no other process holds the lock of that name.
func runWithCacheLock(name string, action func() error) error {
	dir := filepath.Join(GetCacheDirectory(), "locks")
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	lock, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	return errors.Join(func() error {
		if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
			return err
		}
		return action()
	}(), lock.Close())
}

// Endpoint is a loopback port that no other testbed will pick until it is
// released, so a server can restart on it after a crash.
type Endpoint struct {
	Port     int
	portLock net.Listener
}

// ReserveEndpoint picks a free port. It stays below the kernel's ephemeral
// range, where an outgoing connection could take it while its server is down.
func ReserveEndpoint() (Endpoint, error) {
	const (
		minPort     = 10000
		portCount   = 20000
		maxAttempts = 100
	)
	var err error
	for range maxAttempts {
		e := Endpoint{Port: minPort + rand.IntN(portCount)}
		// An abstract socket is a machine-wide lock that is released when its process exits.
		e.portLock, err = net.Listen("unix", "@replicatord-testbed-"+e.GetAddress())
		if err != nil {
			continue
		}
		var probe net.Listener
		probe, err = net.Listen("tcp", e.GetAddress())
		if err == nil {
			return e, probe.Close()
		}
		e.ReleasePort()
	}
	return Endpoint{}, fmt.Errorf("find a free port: %w", err)
}

// GetAddress returns the endpoint as host:port.
func (e Endpoint) GetAddress() string { return net.JoinHostPort(Host, strconv.Itoa(e.Port)) }

// ReleasePort lets others pick the port.
func (e Endpoint) ReleasePort() {
	if e.portLock != nil {
		_ = e.portLock.Close()
	}
}
