// Package docs runs the examples in configs/examples, and the manual's snippets, against real
// servers. Only the addresses and accounts in them are replaced.
//
// A snippet's language determines its test: yaml must pass `check`; sql, lua and go are run on the
// example named app; the commands in sh must exist. Snippets in text and php are not tested.
package docs
