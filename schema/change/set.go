package change

// Set holds what a feed made of one block of binlog events. It is immutable once it is in a Queue.
type Set struct {
	Buffer
	// Steps divide Changes: each step's changes follow those of the step before it.
	Steps []Step
}

// StepKind says what a Step stands for.
type StepKind uint8

const (
	// Transaction is a source transaction, or the end of a large one. It moves the position to End.
	Transaction StepKind = iota
	// Fragment is a part of a transaction that is too large to apply atomically.
	Fragment
	// Notification has only effects, and lies between two transactions.
	Notification
)

// Step is the unit that a pipeline never splits between two batches, except for a Fragment.
type Step struct {
	Kind        StepKind
	ChangeCount int
	// Effects are applied before the step's changes, in the same batch.
	Effects []Effect
	End     Boundary
}

// changeOverhead is the approximate size of a Change, without its key and values.
const changeOverhead = 64

// GetMemorySize estimates the bytes that the buffer's changes occupy.
func (b *Buffer) GetMemorySize() int { return b.GetByteCount() + changeOverhead*len(b.Changes) }

// AppendCopies appends changes with their own copies of the keys and values.
func (b *Buffer) AppendCopies(changes []Change) {
	for _, copied := range changes {
		copied.Key = CopyToArena(&b.Arena, copied.Key)
		copied.Values = CopyToArena(&b.Arena, copied.Values)
		b.Changes = append(b.Changes, copied)
	}
}
