package tarantool

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/tarantool/go-tarantool/v3"
	"github.com/tinylib/msgp/msgp"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/replicatord/replicatord/sink"
)

// maxDirectBytes is the size of the largest batch that SendDirect writes itself. It fits a socket's
// default send buffer, so the write does not block.
const maxDirectBytes = 8 << 10

const applyEntryPoint = "batch.apply_batch"

var applyFunction = luaGlobal + "." + applyEntryPoint

// getApplyFunction returns the name by which the connection applies a batch.
func (c *Conn) getApplyFunction() string {
	if c.usesStoredApplier {
		return storedApplier
	}
	return applyFunction
}

// NewBatch returns an empty batch for spaceCount spaces.
func (l *Lease) NewBatch(spaceCount int) *sink.Batch {
	return sink.NewBatch(l.slot, spaceCount)
}

// Send starts the transaction that writes batch and checkpoint, and empties batch.
func (l *Lease) Send(batch *sink.Batch, checkpoint sink.Checkpoint) sink.InFlightBatch {
	return l.enqueueBatch(l.encodeArguments(batch, checkpoint))
}

// SendDirect implements sink.DirectWriter.
func (l *Lease) SendDirect(batch *sink.Batch, checkpoint sink.Checkpoint, onDone func()) sink.InFlightBatch {
	arguments := l.encodeArguments(batch, checkpoint)
	if len(arguments.prefix)+len(arguments.data) <= maxDirectBytes {
		l.prefix = append(l.prefix, arguments.data...)
		if call := l.conn.direct.tryCall(l.conn.getApplyFunction(), l.prefix, onDone); call != nil {
			return directBatch{call: call, conn: l.conn}
		}
	}
	sent := l.enqueueBatch(arguments)
	go func() {
		<-sent.Done()
		onDone()
	}()
	return sent
}

// enqueueBatch passes a batch to the goroutine of the client library that writes to the socket.
func (l *Lease) enqueueBatch(arguments batchArguments) sink.InFlightBatch {
	request := tarantool.NewCallRequest(l.conn.getApplyFunction()).Args(arguments)
	return inFlightBatch{future: l.conn.client.Do(request), conn: l.conn}
}

// encodeArguments empties batch, and gives it the next sequence number. The result's prefix is l.prefix.
func (l *Lease) encodeArguments(batch *sink.Batch, checkpoint sink.Checkpoint) batchArguments {
	const argumentCount = 7
	const integersPerOperation = 4
	operationCount, headers, data := batch.Finish()
	l.sequence++
	prefix := l.prefix[:0]
	if l.conn.usesStoredApplier {
		prefix = msgp.AppendString(msgp.AppendArrayHeader(prefix, 1+argumentCount), applyEntryPoint)
	} else {
		prefix = msgp.AppendArrayHeader(prefix, argumentCount)
	}
	prefix = msgp.AppendUint64(prefix, l.slot)
	prefix = msgp.AppendString(prefix, l.epoch)
	prefix = msgp.AppendUint64(prefix, l.sequence)
	l.tuple = l.appendPositionPrefix(l.tuple[:0], checkpoint)
	prefix = msgp.AppendStringFromBytes(prefix, l.tuple)
	l.tuple = l.appendLogTuple(l.tuple[:0], checkpoint)
	prefix = msgp.AppendStringFromBytes(prefix, l.tuple)
	prefix = msgp.AppendArrayHeader(prefix, uint32(integersPerOperation*operationCount))
	prefix = append(prefix, headers...)
	l.prefix = binary.BigEndian.AppendUint32(append(prefix, msgpcode.Str32), uint32(len(data)))
	return batchArguments{prefix: l.prefix, data: data}
}

// appendLogTuple appends the tuple of ReplicationLog.
func (l *Lease) appendLogTuple(buffer []byte, checkpoint sink.Checkpoint) []byte {
	buffer = msgp.AppendArrayHeader(buffer, 3)
	buffer = msgp.AppendUint64(buffer, l.slot)
	buffer = msgp.AppendString(buffer, checkpoint.File)
	return msgp.AppendUint64(buffer, checkpoint.Offset)
}

// appendPositionPrefix appends the position record without its last field, the spaces' lengths, which the applier adds.
func (l *Lease) appendPositionPrefix(buffer []byte, checkpoint sink.Checkpoint) []byte {
	buffer = msgp.AppendArrayHeader(buffer, 8)
	buffer = msgp.AppendUint64(buffer, l.slot)
	buffer = msgp.AppendString(buffer, "position")
	buffer = msgp.AppendUint(buffer, 0)
	buffer = msgp.AppendString(buffer, "")
	buffer = l.appendCheckpoint(buffer, checkpoint)
	buffer = msgp.AppendString(buffer, l.epoch)
	return msgp.AppendUint64(buffer, l.sequence)
}

func (l *Lease) appendCheckpoint(buffer []byte, checkpoint sink.Checkpoint) []byte {
	if checkpoint.GTIDs == "" {
		buffer = msgp.AppendMapHeader(buffer, 5)
	} else {
		buffer = msgp.AppendMapHeader(buffer, 6)
		buffer = msgp.AppendString(msgp.AppendString(buffer, "gtid"), checkpoint.GTIDs)
	}
	buffer = msgp.AppendUint32(msgp.AppendString(buffer, "log"), l.logID)
	buffer = msgp.AppendString(msgp.AppendString(buffer, "file"), checkpoint.File)
	buffer = msgp.AppendUint64(msgp.AppendString(buffer, "position"), checkpoint.Offset)
	buffer = msgp.AppendString(msgp.AppendString(buffer, "server"), checkpoint.Server)
	return msgp.AppendString(msgp.AppendString(buffer, "resume"), checkpoint.Resume)
}

// batchArguments writes a batch into the request with no intermediate copy.
type batchArguments struct {
	prefix, data []byte
}

func (a batchArguments) EncodeMsgpack(encoder *msgpack.Encoder) error {
	_, prefixErr := encoder.Writer().Write(a.prefix)
	_, dataErr := encoder.Writer().Write(a.data)
	return errors.Join(prefixErr, dataErr)
}

type inFlightBatch struct {
	future tarantool.Future
	conn   *Conn
}

// Done closes when AwaitResult no longer blocks.
func (b inFlightBatch) Done() <-chan struct{} { return b.future.WaitChan() }

// AwaitResult waits for the batch. After an error it may or may not have been committed.
func (b inFlightBatch) AwaitResult() (sink.BatchResult, error) {
	var reply batchReply
	if err := b.future.GetTyped(&reply); err != nil {
		return sink.BatchResult{}, b.conn.wrapWriteError(b.conn.classifyError(err))
	}
	return sink.BatchResult(reply), nil
}

// directBatch is an inFlightBatch whose future exists only once it is done.
type directBatch struct {
	call *directCall
	conn *Conn
}

// Done closes when AwaitResult no longer blocks.
func (b directBatch) Done() <-chan struct{} { return b.call.done }

// AwaitResult waits for the batch.
func (b directBatch) AwaitResult() (sink.BatchResult, error) {
	<-b.call.done
	return inFlightBatch{future: b.call.future, conn: b.conn}.AwaitResult()
}

// batchReply decodes the results of apply_batch: the duration in seconds, and the events.
type batchReply sink.BatchResult

func (r *batchReply) DecodeMsgpack(decoder *msgpack.Decoder) error {
	_, resultsErr := decoder.DecodeArrayLen()
	_, fieldsErr := decoder.DecodeArrayLen()
	seconds, durationErr := decoder.DecodeFloat64()
	r.ApplyDuration = time.Duration(seconds * float64(time.Second))
	return errors.Join(resultsErr, fieldsErr, durationErr, decoder.Decode(&r.Events))
}
