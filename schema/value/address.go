package value

import (
	"encoding/binary"
	"net/netip"
	"strconv"
)

// newAddressConversion converts MariaDB's UUID, INET4 and INET6: text in a cell, and BINARY in an image.
func newAddressConversion(column Column, options Options) (conversion, error) {
	write := newStringWriter(options.Type)
	if column.Type == "uuid" && options.Type == typeUUID {
		write = writeUUIDText
	}
	if write == nil {
		return conversion{}, newLossyTypeError(options.Type, typeString)
	}
	size := 16
	appendText := appendInet6
	parse := parseAddress
	switch column.Type {
	case "inet4":
		size = 4
		appendText = appendInet4
	case "uuid":
		appendText = appendUUID
		parse = parseUUIDBytes
	}
	fromImage := printer(func(dst, src []byte) ([]byte, error) { return appendText(dst, src), nil }).encodeWith(write)
	return conversion{
		fieldType: typeString,
		fromText:  write,
		fromImage: requireMetadata(newCharMetadata(size), addZeroPadding(size, fromImage)),
		formatLiteral: func(cell []byte) (string, bool) {
			raw, ok := parse(cell)
			return "'" + string(cell) + "'", ok && len(raw) == size && string(appendText(nil, raw)) == string(cell)
		},
	}, nil
}

func parseAddress(cell []byte) ([]byte, bool) {
	address, err := netip.ParseAddr(string(cell))
	return address.AsSlice(), err == nil
}

func appendInet4(dst, raw []byte) []byte {
	return netip.AddrFrom4([4]byte(raw)).AppendTo(dst)
}

// appendInet6 differs from netip as MariaDB does: it shortens even a single
// zero group, and ends in dotted form after exactly six zero groups as well.
func appendInet6(dst, raw []byte) []byte {
	var groups [8]uint16
	gapStart := -1
	gapLength := 0
	zeroCount := 0
	for i := range groups {
		groups[i] = binary.BigEndian.Uint16(raw[2*i:])
		zeroCount++
		if groups[i] != 0 {
			zeroCount = 0
		}
		if zeroCount > gapLength {
			gapStart = i + 1 - zeroCount
			gapLength = zeroCount
		}
	}
	switch {
	case gapStart == 0 && gapLength == 6:
		return appendInet4(append(dst, "::"...), raw[12:])
	case gapStart == 0 && gapLength == 5 && groups[5] == 0xFFFF:
		return appendInet4(append(dst, "::ffff:"...), raw[12:])
	}
	for i := 0; i < len(groups); i++ {
		if i == gapStart {
			dst = append(dst, "::"...)
			i = i + gapLength - 1
			continue
		}
		if i > 0 && i != gapStart+gapLength {
			dst = append(dst, ':')
		}
		dst = strconv.AppendUint(dst, uint64(groups[i]), 16)
	}
	return dst
}
