package testbed

import (
	"cmp"
	"context"
	_ "embed" // for the start-up script
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/tarantool/go-tarantool/v3"
	"github.com/vmihailenco/msgpack/v5"
)

//go:embed tarantool.lua
var tarantoolScript []byte

// TarantoolOptions override a target's defaults.
type TarantoolOptions struct {
	NoWAL  bool       // wal_mode = 'none': a restart recovers the last WriteSnapshot
	Memory int64      // memtx_memory in bytes; 256 MB if 0
	Init   string     // Lua that runs as admin at every start, before the server listens
	Leader *Tarantool // makes this a read-only replica of Leader
}

// Tarantool is a running target. User has the privileges that the daemon needs and
// no more; admin has the same password.
type Tarantool struct {
	*Process
	Endpoint
	// Options are read again by each Start.
	Options TarantoolOptions

	admin atomic.Pointer[tarantool.Connection]
}

// StartTarantool starts an empty server.
func StartTarantool(options TarantoolOptions) (*Tarantool, error) {
	process, err := newProcess("tarantool")
	if err != nil {
		return nil, err
	}
	t := &Tarantool{Process: process, Options: options}
	t.Endpoint, err = ReserveEndpoint()
	if err == nil {
		err = t.Start()
	}
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// Start starts the server again after Stop, Kill or DeleteData, on the same port.
func (t *Tarantool) Start() error {
	binary, err := FindProgram(cmp.Or(os.Getenv("TARANTOOL"), "tarantool"))
	if err != nil {
		return err
	}
	settings, err := t.encodeSettings()
	if err != nil {
		return err
	}
	script := filepath.Join(t.Dir, "testbed.lua")
	if err := errors.Join(os.MkdirAll(t.GetDataDirectory(), 0o750), os.WriteFile(script, tarantoolScript, 0o600)); err != nil {
		return err
	}
	if err := t.startCommand(newCommand(binary, []string{script}, []string{"TESTBED_SETTINGS=" + string(settings)})); err != nil {
		return err
	}
	return t.waitUntilReady(t.Reconnect)
}

// Reconnect replaces the connection that Eval uses, which does not survive a restart or a long Suspend.
func (t *Tarantool) Reconnect() error {
	conn, err := t.Connect("admin", Password)
	if err != nil {
		return err
	}
	if old := t.admin.Swap(conn); old != nil {
		_ = old.Close() // It may be closed already.
	}
	return nil
}

func (t *Tarantool) encodeSettings() ([]byte, error) {
	const defaultMemory = 256 << 20
	settings := map[string]any{
		"listen": t.GetAddress(), "console": t.GetConsolePath(), "user": User, "password": Password,
		"no_wal": t.Options.NoWAL, "memory": cmp.Or(t.Options.Memory, defaultMemory), "init": t.Options.Init,
	}
	if leader := t.Options.Leader; leader != nil {
		snapshots, _ := filepath.Glob(filepath.Join(t.GetDataDirectory(), "*.snap"))
		settings["leader"] = leader.getAdminURI()
		settings["joined"] = len(snapshots) > 0
	}
	return json.Marshal(settings)
}

func (t *Tarantool) getAdminURI() string { return "admin:" + Password + "@" + t.GetAddress() }

// Restart stops the server cleanly, if it runs, and starts it again.
func (t *Tarantool) Restart() error {
	if err := t.Stop(); err != nil {
		return err
	}
	return t.Start()
}

// DeleteData kills the server and deletes its data, so that the next Start bootstraps an empty instance.
func (t *Tarantool) DeleteData() error {
	t.Kill()
	return os.RemoveAll(t.GetDataDirectory())
}

// Close kills the server and removes its directory.
func (t *Tarantool) Close() error {
	defer t.ReleasePort()
	if conn := t.admin.Load(); conn != nil {
		_ = conn.Close() // The server may have exited already.
	}
	return t.killAndRemove()
}

// GetDataDirectory returns the directory of the snapshots and the WAL.
func (t *Tarantool) GetDataDirectory() string { return filepath.Join(t.Dir, "data") }

// GetConsolePath returns the path of the admin console's Unix socket.
func (t *Tarantool) GetConsolePath() string { return filepath.Join(t.Dir, "console.sock") }

// Connect opens another connection, which the caller closes. Its requests keep
// their order, and must name spaces by id.
func (t *Tarantool) Connect(user, password string) (*tarantool.Connection, error) {
	ctx, cancel := context.WithTimeout(context.Background(), defaultTimeout)
	defer cancel()
	conn, err := tarantool.Connect(ctx, tarantool.NetDialer{Address: t.GetAddress(), User: user, Password: password},
		tarantool.Opts{SkipSchema: true, Concurrency: 1, Timeout: defaultTimeout})
	if err == nil {
		conn.Addr() // It takes the library's lock, for the same reason as in package sink.
	}
	return conn, err
}

// Eval runs Lua as admin, with args as `...`, and returns its results as DecodeMsgpack does.
func (t *Tarantool) Eval(lua string, args ...any) ([]any, error) {
	var results []msgpack.RawMessage
	request := tarantool.NewEvalRequest(lua).Args(append([]any{}, args...))
	if err := t.admin.Load().Do(request).GetTyped(&results); err != nil {
		return nil, fmt.Errorf("%.300s: %w", lua, err)
	}
	return decodeValues[any](results)
}

// WriteSnapshot writes a checkpoint.
func (t *Tarantool) WriteSnapshot() error {
	_, err := t.Eval("box.snapshot()")
	return err
}

// StartReplicationFrom makes t a read-only replica of another member of its replica set.
func (t *Tarantool) StartReplicationFrom(leader *Tarantool) error {
	t.Options.Leader = leader
	_, err := t.Eval("box.cfg{read_only = true} box.cfg{replication = ...}", leader.getAdminURI())
	return err
}

// PromoteToLeader stops t's replication at its current position, and makes it writable.
func (t *Tarantool) PromoteToLeader() error {
	t.Options.Leader = nil
	_, err := t.Eval("box.cfg{replication = {}} box.cfg{read_only = false}")
	return err
}

// SelectRawTuples returns the stored bytes of a space's tuples, in the order of its
// primary index. space is a name, or an id in decimal.
func (t *Tarantool) SelectRawTuples(space string) ([]msgpack.RawMessage, error) {
	const findSpace = `local name = ...
		return assert(box.space[name] or box.space[tonumber(name)], 'there is no space ' .. name).id`
	var ids []uint32
	if err := t.admin.Load().Do(tarantool.NewEvalRequest(findSpace).Args([]string{space})).GetTyped(&ids); err != nil {
		return nil, err
	}
	var tuples []msgpack.RawMessage
	err := t.admin.Load().Do(tarantool.NewSelectRequest(ids[0]).Index(0).Iterator(tarantool.IterAll)).GetTyped(&tuples)
	return tuples, err
}

// SelectTuples is SelectRawTuples with each tuple decoded by DecodeMsgpack.
func (t *Tarantool) SelectTuples(space string) ([][]any, error) {
	raw, err := t.SelectRawTuples(space)
	if err != nil {
		return nil, err
	}
	return decodeValues[[]any](raw)
}
