package jsondoc

import (
	"encoding/binary"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
)

// The type bytes of MySQL's binary JSON.
const (
	tagSmallObject = iota
	tagLargeObject
	tagSmallArray
	tagLargeArray
	tagLiteral
	tagInt16
	tagUint16
	tagInt32
	tagUint32
	tagInt64
	tagUint64
	tagDouble
	tagString
	tagOpaque = 15
)

// node is a value of a binary document. Its data may extend past the value's end.
type node struct {
	tag  byte
	data []byte
}

func (n node) isObject() bool { return n.tag == tagSmallObject || n.tag == tagLargeObject }
func (n node) isArray() bool  { return n.tag == tagSmallArray || n.tag == tagLargeArray }

// container is an object or array: a count, a size, a table of keys, a table of values, and their data.
type container struct {
	data             []byte
	count            int
	wordSize         int // bytes in a count or an offset
	valueTableOffset int // where the table of values starts
}

func (n node) parseContainer() (c container, ok bool) {
	c = container{data: n.data, wordSize: 2}
	if n.tag == tagLargeObject || n.tag == tagLargeArray {
		c.wordSize = 4
	}
	if len(c.data) < 2*c.wordSize {
		return c, false
	}
	c.count = c.readWord(0)
	c.valueTableOffset = 2 * c.wordSize
	if n.isObject() {
		c.valueTableOffset += c.count * (c.wordSize + 2)
	}
	return c, c.valueTableOffset+c.count*(c.wordSize+1) <= len(c.data)
}

func (c container) readWord(offset int) int {
	return int(binaryformat.ReadLittleEndian(c.data[offset : offset+c.wordSize]))
}

func (c container) getKey(i int) (key []byte, ok bool) {
	entry := 2*c.wordSize + i*(c.wordSize+2)
	start := c.readWord(entry)
	end := start + int(binary.LittleEndian.Uint16(c.data[entry+c.wordSize:]))
	if end > len(c.data) {
		return nil, false
	}
	return c.data[start:end], true
}

// getValue has no data if its offset is out of range, which its reader then reports.
func (c container) getValue(i int) node {
	entry := c.valueTableOffset + i*(c.wordSize+1)
	tag := c.data[entry]
	if tag >= tagLiteral && tag <= tagUint16 || c.wordSize == 4 && (tag == tagInt32 || tag == tagUint32) {
		return node{tag, c.data[entry+1:]}
	}
	return node{tag, c.data[min(c.readWord(entry+1), len(c.data)):]}
}

// findChild follows one step of a path.
func (n node) findChild(s pathStep) (child node, found bool, err error) {
	if s.key == "" && !n.isArray() {
		return n, s.index == 0, nil
	}
	if s.key != "" && !n.isObject() {
		return n, false, nil
	}
	c, ok := n.parseContainer()
	for ; ok && s.key != "" && s.index < c.count; s.index++ {
		var key []byte
		key, ok = c.getKey(s.index)
		if string(key) == s.key {
			break
		}
	}
	if !ok {
		return n, false, ErrInvalid
	}
	if s.index >= c.count {
		return n, false, nil
	}
	return c.getValue(s.index), true, nil
}

// readLengthPrefixed returns the bytes after a variable-length size prefix.
func readLengthPrefixed(data []byte) (body []byte, ok bool) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil, false
	}
	return data[n : n+int(size)], true
}
