// Package demo embeds the dating site's files, which `make demo`, docker-compose,
// the tests and the benchmark share. Every column but a table's key has a default.
package demo

import (
	_ "embed" // for the files beside this one
	"strings"
)

var (
	// Schema creates the database `dating` and its seven tables.
	//go:embed schema.sql
	Schema string

	// Members fills the tables with MemberCount members.
	//go:embed members.sql
	Members string

	// Cards creates and fills the tables that only the space `cards` reads. It runs after Members.
	//go:embed cards.sql
	Cards string

	// MyCnf is the source's option file.
	//go:embed my.cnf
	MyCnf string

	// TarantoolInit is the target's start-up script.
	//go:embed tarantool.lua
	TarantoolInit string

	//go:embed replicatord.yaml
	config string
)

// MemberCount is the number of users that Members inserts, with ids from 1.
const MemberCount = 10000

// GetConfig returns the daemon's configuration without its addresses and accounts.
func GetConfig() string {
	const heading = "\nmappings:"
	_, rest, _ := strings.Cut(config, heading)
	return heading + rest
}

// GetMappings returns the part of GetConfig that defines the space `users`, which needs only Schema.
func GetMappings() string {
	mappings, _, _ := strings.Cut(GetConfig(), "\n  cards:")
	return mappings
}

// GetCardQuery returns the query of the space `cards`, as it is indented in the configuration.
func GetCardQuery() string {
	_, query, _ := strings.Cut(config, "query: |\n")
	return strings.TrimRight(query, "\n")
}

// Select is the query that the space `users` equals.
const Select = `SELECT id, login, first_name, gender, birthday, status, headline, height_cm, interests,
	city, latitude, longitude, seeks, age_from, age_to, online, last_seen, likes_received, rating, plan, paid_until
FROM dating.users
	LEFT JOIN dating.profiles ON profiles.user_id = id
	LEFT JOIN dating.locations ON locations.user_id = id
	LEFT JOIN dating.preferences ON preferences.user_id = id
	LEFT JOIN dating.presence ON presence.user_id = id
	LEFT JOIN dating.counters ON counters.user_id = id
	LEFT JOIN dating.subscriptions ON subscriptions.user_id = id`
