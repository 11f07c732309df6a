package tarantool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/replicatord/replicatord/internal/errorclass"
)

// otherMembersTimeout is how long the other members may take to reply once the writable one has.
const otherMembersTimeout = 500 * time.Millisecond

// Dialer connects to one replica set, and remembers it so that it never fails over to an unrelated instance.
type Dialer struct {
	// address and replicaSetID are those of the last connection.
	address      string
	replicaSetID string
}

// Dial connects once, as a new Dialer does.
func Dial(ctx context.Context, config Config, allowReadOnly bool) (*Conn, error) {
	return new(Dialer).Dial(ctx, config, allowReadOnly)
}

// Dial connects to the first writable member of the replica set. With allowReadOnly it falls back to any member.
func (d *Dialer) Dial(ctx context.Context, config Config, allowReadOnly bool) (*Conn, error) {
	if !slices.ContainsFunc(config.Endpoints, func(endpoint Endpoint) bool { return endpoint.Address == d.address }) {
		// The configuration may name another replica set now.
		d.replicaSetID = ""
	}
	results := d.dialEndpoints(ctx, config)
	conn, err := d.selectMember(results, allowReadOnly)
	for _, result := range results {
		if result.conn != conn {
			result.conn.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	d.address = conn.Address
	d.replicaSetID = conn.member.ReplicaSetID
	return conn, nil
}

// readOnlyError is the failure of a Dial that has reached only members which are not writable.
type readOnlyError struct {
	error
	identity Identity
}

// FindIdentity returns the identity of the instance that a Dial with the results conn and err has reached, if any.
func FindIdentity(conn *Conn, err error) (identity Identity, isReached bool) {
	if conn != nil {
		return conn.member.Identity, true
	}
	failure, isReached := errors.AsType[readOnlyError](err)
	return failure.identity, isReached
}

// dialResult has either a connection or an error.
type dialResult struct {
	address string
	conn    *Conn
	err     error
}

// dialEndpoints dials all endpoints concurrently, and returns the results in their order.
func (d *Dialer) dialEndpoints(ctx context.Context, config Config) []dialResult {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var channels []chan dialResult
	for _, endpoint := range config.Endpoints {
		channel := make(chan dialResult, 1)
		channels = append(channels, channel)
		go func() {
			conn, err := dialEndpoint(ctx, config, endpoint)
			channel <- dialResult{address: endpoint.Address, conn: conn, err: err}
		}()
	}
	var results []dialResult
	for _, channel := range channels {
		result := <-channel
		results = append(results, result)
		if result.err == nil && !result.conn.ReadOnly && (d.replicaSetID == "" || d.replicaSetID == result.conn.member.ReplicaSetID) {
			time.AfterFunc(otherMembersTimeout, cancel)
		}
	}
	return results
}

// selectReplicaSet returns the id of the replica set that the connection must belong to.
func (d *Dialer) selectReplicaSet(conns []*Conn) (string, error) {
	if d.replicaSetID == "" {
		return getCommonReplicaSet(conns)
	}
	if slices.ContainsFunc(conns, func(c *Conn) bool { return c.member.ReplicaSetID == d.replicaSetID }) {
		return d.replicaSetID, nil
	}
	// An instance that restarts with no data starts a new replica set.
	if index := slices.IndexFunc(conns, func(c *Conn) bool { return c.Address == d.address }); index >= 0 {
		return conns[index].member.ReplicaSetID, nil
	}
	return d.replicaSetID, nil
}

func getCommonReplicaSet(conns []*Conn) (string, error) {
	if len(conns) == 0 {
		return "", nil
	}
	first := conns[0]
	for _, other := range conns[1:] {
		if other.member.ReplicaSetID != first.member.ReplicaSetID {
			return "", errorclass.MarkPermanent(fmt.Errorf(
				"the instances at %s and %s belong to different replica sets (%s and %s); list only the members of one in tarantool.host",
				first.Address, other.Address, first.member.ReplicaSetID, other.member.ReplicaSetID))
		}
	}
	return first.member.ReplicaSetID, nil
}

func (d *Dialer) selectMember(results []dialResult, allowReadOnly bool) (*Conn, error) {
	var conns []*Conn
	for _, result := range results {
		if result.err == nil {
			conns = append(conns, result.conn)
		}
	}
	replicaSetID, err := d.selectReplicaSet(conns)
	if err != nil {
		return nil, err
	}
	var readOnlyFallback *Conn
	var failures []string
	isPermanent := true
	for _, result := range results {
		failure := result.err
		switch {
		case failure != nil:
		case result.conn.member.ReplicaSetID != replicaSetID:
			failure = fmt.Errorf("it is not a member of replica set %s; remove it from tarantool.host", replicaSetID)
		case !result.conn.ReadOnly:
			return result.conn, nil
		default:
			failure = errors.New("it " + result.conn.member.WriteError)
			readOnlyFallback = cmp.Or(readOnlyFallback, result.conn)
		}
		isPermanent = isPermanent && errorclass.IsPermanent(failure)
		failures = append(failures, fmt.Sprintf("connect to Tarantool at %s: %v", result.address, failure))
	}
	if allowReadOnly && readOnlyFallback != nil {
		return readOnlyFallback, nil
	}
	err = errors.New(strings.Join(failures, "; "))
	if readOnlyFallback != nil {
		return nil, readOnlyError{error: err, identity: readOnlyFallback.member.Identity}
	}
	if isPermanent {
		return nil, errorclass.MarkPermanent(err)
	}
	return nil, err
}
