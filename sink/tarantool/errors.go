package tarantool

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tarantool/go-iproto"
	"github.com/tarantool/go-tarantool/v3"

	"github.com/replicatord/replicatord/internal/errorclass"
	"github.com/replicatord/replicatord/sink"
)

// The error codes of lua/errors.lua.
const (
	codeStandby          iproto.Error = 30001
	codeFenced           iproto.Error = 30002
	codePositionModified iproto.Error = 30003
	codeCoalescingUnsafe iproto.Error = 30004
	codeIndexViolated    iproto.Error = 30005
	codePermanent        iproto.Error = 30006
	codeSpaceChanged     iproto.Error = 30007
	codeOtherSpaces      iproto.Error = 30008
	codeNotWritable      iproto.Error = 30009
)

// connectionError wraps an error after which the daemon must reconnect.
type connectionError struct{ error }

func (e connectionError) Unwrap() error { return e.error }

// codedError has the message of a Lua error, and matches the sentinel for its code.
type codedError struct {
	message  string
	sentinel error
}

func (e codedError) Error() string { return e.message }
func (e codedError) Unwrap() error { return e.sentinel }

// classifyError converts an error of the client library into one of package sink, with a hint for the fix.
func (c *Conn) classifyError(err error) error {
	if err == nil {
		return nil
	}
	reply, isReply := errors.AsType[tarantool.ServerError](err)
	if !isReply {
		return connectionError{err}
	}
	if reply.Code == iproto.ER_ACCESS_DENIED || sink.IsOwnerDenial(reply.Msg) {
		return c.newDenialError(reply.Msg)
	}
	switch reply.Code {
	case codeStandby:
		return sink.ErrStandby
	case codeFenced:
		return sink.ErrFenced
	case codePositionModified:
		return sink.ErrPositionModified
	case codeCoalescingUnsafe:
		return sink.ErrCoalescingUnsafe
	case codeIndexViolated:
		return sink.NewServerError(fmt.Errorf("%s; %w", reply.Msg, sink.ErrIndex))
	case codePermanent:
		return errorclass.MarkPermanent(errors.New(reply.Msg))
	case codeSpaceChanged:
		return codedError{message: reply.Msg, sentinel: sink.ErrSpaceChanged}
	case codeOtherSpaces:
		return sink.NewServerError(codedError{message: reply.Msg, sentinel: sink.ErrOtherSpaces})
	case codeNotWritable:
		return connectionError{errors.New("it " + reply.Msg)}
	case iproto.ER_SYNC_QUORUM_TIMEOUT, iproto.ER_SYNC_ROLLBACK, iproto.ER_SYNC_MASTER_MISMATCH,
		iproto.ER_NOT_LEADER, iproto.ER_SYNC_QUEUE_UNCLAIMED, iproto.ER_SYNC_QUEUE_FOREIGN:
		// Another member may be the leader now.
		return connectionError{fmt.Errorf("%s; check the leader and the quorum of the replica set", reply.Msg)}
	case iproto.ER_CREDS_MISMATCH, iproto.ER_NO_SUCH_USER:
		return errorclass.MarkPermanent(connectionError{fmt.Errorf("%s; check tarantool.user and tarantool.password", reply.Msg)})
	case iproto.ER_READONLY, iproto.ER_NO_SUCH_PROC, iproto.ER_LOADING:
		return connectionError{errors.New(reply.Msg)}
	case iproto.ER_MEMORY_ISSUE:
		return sink.NewServerError(fmt.Errorf("%s; raise memtx_memory", reply.Msg))
	}
	return sink.NewServerError(errors.New(reply.Msg))
}

func (c *Conn) newDenialError(denial string) error {
	err := errors.New(sink.ExplainDenial(denial, c.user))
	if !c.usesStoredApplier && strings.HasPrefix(denial, "Execute access") {
		// The next connection tries the stored applier.
		return connectionError{err}
	}
	return errorclass.MarkPermanent(sink.NewServerError(err))
}

func (c *Conn) wrapWriteError(err error) error {
	return fmt.Errorf("write to Tarantool at %s: %w", c.Address, err)
}
