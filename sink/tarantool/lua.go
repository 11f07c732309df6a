package tarantool

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"strings"

	"github.com/tarantool/go-iproto"
	"github.com/tarantool/go-tarantool/v3"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// luaModules lists each Lua module after those that it uses. compiled_X is a second copy of X.
var luaModules = []string{
	// The modules up to api are also the body of the stored functions. They only read.
	"elevation", "printable", "tuple_reader", "stored_state", "shared_spaces", "external_changes",
	"bucket_watcher", "bucket_state", "space_state",
	"daemon_status", "status_api", "binlog_points", "wait_api", "get_api",
	"record_cache", "readable_api",
	"sources_api",
	"api",

	"errors", "schema_guard", "stored_applier",
	"raw", "compiled_raw", "source_range", "source_latches", "records", "state",
	"bucket_tracker", "bucket_scans", "bucket_log",
	"path_index", "collated", "cascades", "rows", "repairs", "calls", "functions", "ddl",
	"summaries", "view_reader", "view_changes", "view_writer", "fan_out", "view_pages", "views",
	"expiry", "synchro", "ownership", "ordering", "managed", "describe", "removal", "spaces", "identity", "shared_audit", "audit", "sharing",
	"leases", "storage", "bucket_handover", "prepare", "heartbeat", "batch", "read",
	"leftovers", "staging", "rebuilds", "handover", "swap",
	"member", "provision",
}

// luaGlobal, the global that holds the modules, depends only on their source, so
// different versions of the daemon can share an instance.
var luaSources, luaGlobal = loadLuaModules()

// storedApplier is the function that the script of `replicatord ddl` creates, which holds the same modules.
var storedApplier = "replicatord.applier." + strings.TrimPrefix(luaGlobal, "_replicatord_")

// installTemplate takes the code of lua/install.lua, and runs it once for each version.
const installTemplate = `local name = ...
rawset(_G, name, rawget(_G, name) or (function(...)
%s
end)(...))`

func readLuaFile(name string) string {
	source, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(source)
}

func loadLuaModules() (sources map[string]string, global string) {
	sources = map[string]string{}
	hash := sha256.New()
	for _, name := range luaModules {
		sources[name] = readLuaFile(strings.TrimPrefix(name, "compiled_"))
		hash.Write([]byte(sources[name]))
	}
	hash.Write([]byte(readLuaFile("install") + strings.Join(listEntryPoints(), " ")))
	return sources, fmt.Sprintf("_replicatord_%x", hash.Sum(nil)[:4])
}

// memberInfo is the result of member.lua.
type memberInfo struct {
	// WriteError is a predicate, such as "is read-only", or empty if the instance is writable.
	WriteError string `msgpack:"write_error"`
	Identity   `msgpack:",inline"`
}

// Identity distinguishes instances.
type Identity struct {
	ReplicaSetID string `msgpack:"replica_set_id"`
	InstanceID   string `msgpack:"instance_id"`
	// ProcessID is random, and changes when the instance restarts.
	ProcessID string `msgpack:"process_id"`
}

// installModules evaluates the modules, or uses the stored applier if the account may not evaluate Lua.
func (c *Conn) installModules(ctx context.Context) (memberInfo, error) {
	request := tarantool.NewEvalRequest(fmt.Sprintf(installTemplate, readLuaFile("install"))).Args([]any{luaGlobal, luaModules, luaSources})
	_, err := c.client.Do(request.Context(ctx)).Get()
	reply, _ := errors.AsType[tarantool.ServerError](err)
	c.usesStoredApplier = reply.Code == iproto.ER_ACCESS_DENIED
	if err != nil && !c.usesStoredApplier {
		return memberInfo{}, c.classifyError(err)
	}
	return call[memberInfo](ctx, c, "member.describe_member")
}

// call calls a function of the Lua modules, and decodes its result. function must be a string literal in this package; see listEntryPoints.
func call[Result any](ctx context.Context, c *Conn, function string, args ...any) (Result, error) {
	name := luaGlobal + "." + function
	if c.usesStoredApplier {
		name = storedApplier
		args = append([]any{function}, args...)
	}
	return doRequest[Result](c, tarantool.NewCallRequest(name).Args(copyAsArray(args)).Context(ctx))
}

// doRequest returns the first result of request, or the zero value if there is none.
func doRequest[Result any](c *Conn, request tarantool.Request) (Result, error) {
	var results []Result
	err := c.client.Do(request).GetTyped(&results)
	if err != nil || len(results) == 0 {
		var zero Result
		return zero, c.classifyError(err)
	}
	return results[0], nil
}
