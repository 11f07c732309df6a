package resync

// MaxPendingKeys is the number of pending keys past which the whole space is scanned instead.
const MaxPendingKeys = 20_000

// ReadID identifies a read of the source. Zero is no read.
type ReadID uint64

// PendingKeys is the set of keys whose rows must be read from the source.
type PendingKeys struct {
	// readers gives the read that is assigned to each key. A read that started before the key's
	// latest invalidation cannot clear it.
	readers map[string]ReadID
}

// GetKeyCount returns the number of pending keys.
func (p *PendingKeys) GetKeyCount() int { return len(p.readers) }

// Contains reports whether key is pending.
func (p *PendingKeys) Contains(key string) bool {
	_, isPending := p.readers[key]
	return isPending
}

// Add makes key pending, and detaches it from any read in progress.
func (p *PendingKeys) Add(key string) {
	if p.readers == nil {
		p.readers = map[string]ReadID{}
	}
	p.readers[key] = 0
}

// Assign gives up to limit unassigned keys to the read id, and returns them.
func (p *PendingKeys) Assign(id ReadID, limit int) [][]byte {
	var keys [][]byte
	for key, reader := range p.readers {
		if len(keys) == limit {
			break
		}
		if reader == 0 {
			p.readers[key] = id
			keys = append(keys, []byte(key))
		}
	}
	return keys
}

// Release frees those of keys that the read id did not clear.
func (p *PendingKeys) Release(id ReadID, keys [][]byte) {
	for _, key := range keys {
		if p.readers[string(key)] == id {
			p.readers[string(key)] = 0
		}
	}
}

// Clear removes key and returns true, unless it was invalidated again after the read id started.
func (p *PendingKeys) Clear(id ReadID, key []byte) bool {
	if p.readers[string(key)] != id {
		return false
	}
	delete(p.readers, string(key))
	return true
}
