// Package e2e tests the real replicatord binary between real servers.
//
// Each test has a fixture: its own database, Tarantool and daemon. The oracle is the test's own
// SELECT, never `verify`. Tests share one source of each version, unless they restart it, purge
// its binlog, or log an event that makes every reader of its binlog resync.
//
// The build tag heavy adds the cases that need gigabytes or minutes.
package e2e
