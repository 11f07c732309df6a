package source

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Stream runs a statement and passes each row's cells, nil for NULL, to handleRow.
// The cells are valid only during the call.
func (c *Conn) Stream(statement string, handleRow func(cells [][]byte)) error {
	return c.streamResult(statement, nil, handleRow)
}

// streamResult is Stream that also passes each column definition packet to handleColumn, unless that is nil.
func (c *Conn) streamResult(statement string, handleColumn func(packet []byte), handleRow func(cells [][]byte)) error {
	err := c.startStatement(statement)
	if err == nil {
		err = c.readResult(handleColumn, handleRow)
	}
	c.hasFailed = c.hasFailed || err != nil && !IsServerError(err)
	return err
}

// readResult reads the result of the first unread statement.
func (c *Conn) readResult(handleColumn func(packet []byte), handleRow func(cells [][]byte)) error {
	// An EOF packet has a header and a count of warnings before its status flags.
	const eofStatusOffset = 3
	// A result is the column count, the columns, an EOF packet, the rows and another EOF packet.
	hasAllColumns := false
	for packetIndex := 0; ; packetIndex++ {
		packet, err := c.ReadPacket()
		if err == nil && packet == nil {
			packet, err = io.ReadAll(c.Packets)
		}
		switch {
		case err != nil:
			return err
		case packet[0] == mysql.ERR_HEADER:
			c.unreadStatements = nil
			return c.ParseServerError(packet)
		case packetIndex == 0 && packet[0] == mysql.OK_HEADER:
			// The affected row count and the last insert id precede the status flags.
			_, rest, _ := CutLength(packet[1:])
			_, statusFlags, _ := CutLength(rest)
			return c.finishResult(statusFlags)
		case packet[0] == mysql.EOF_HEADER && len(packet) < 9:
			if hasAllColumns {
				return c.finishResult(packet[min(eofStatusOffset, len(packet)):])
			}
			hasAllColumns = true
		case hasAllColumns:
			c.cells, err = splitRow(c.cells[:0], packet)
			if err != nil {
				return err
			}
			handleRow(c.cells)
		case packetIndex > 0 && handleColumn != nil:
			handleColumn(packet)
		}
	}
}

func splitRow(cells [][]byte, packet []byte) ([][]byte, error) {
	const null = 0xfb
	for len(packet) > 0 {
		if packet[0] == null {
			cells = append(cells, nil)
			packet = packet[1:]
			continue
		}
		size, rest, ok := CutLength(packet)
		if !ok || size > uint64(len(rest)) {
			return nil, mysql.ErrMalformPacket
		}
		cells = append(cells, rest[:size])
		packet = rest[size:]
	}
	return cells, nil
}

// CutLength parses the length-encoded integer at the start of data, and returns the remaining bytes.
func CutLength(data []byte) (length uint64, rest []byte, ok bool) {
	if len(data) == 0 {
		return 0, nil, false
	}
	var width int
	switch data[0] {
	case 0xfc:
		width = 2
	case 0xfd:
		width = 3
	case 0xfe:
		width = 8
	default:
		return uint64(data[0]), data[1:], true
	}
	if len(data) <= width {
		return 0, nil, false
	}
	return mysql.FixedLengthInt(data[1 : 1+width]), data[1+width:], true
}

// Query runs a statement and returns its whole result.
func (c *Conn) Query(statement string) ([][][]byte, error) {
	var rows [][][]byte
	err := c.Stream(statement, func(cells [][]byte) {
		row := make([][]byte, len(cells))
		for i, cell := range cells {
			row[i] = bytes.Clone(cell)
		}
		rows = append(rows, row)
	})
	return rows, err
}

// QueryRows runs a statement and returns its result as text, with "" for NULL.
func (c *Conn) QueryRows(statement string) ([][]string, error) {
	var rows [][]string
	err := c.Stream(statement, func(cells [][]byte) {
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = string(cell)
		}
		rows = append(rows, row)
	})
	return rows, err
}

// QueryRow runs a statement that returns one row.
func (c *Conn) QueryRow(statement string) ([]string, error) {
	rows, err := c.QueryRows(statement)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("%s returned no row", statement)
	}
	return rows[0], nil
}

// QueryVariables runs a SHOW statement that lists names and values.
func (c *Conn) QueryVariables(statement string) (map[string]string, error) {
	rows, err := c.QueryRows(statement)
	values := map[string]string{}
	for _, row := range rows {
		values[row[0]] = row[1]
	}
	return values, err
}

// QuoteString returns s as a hexadecimal SQL literal, which needs no escaping.
func QuoteString(s string) string { return "_utf8mb4 X'" + hex.EncodeToString([]byte(s)) + "'" }

func buildStatusQuery(name string) string { return "SHOW GLOBAL STATUS LIKE '" + name + "'" }

// GetStatusVariable reads a global status variable.
func (c *Conn) GetStatusVariable(name string) (uint64, error) {
	row, err := c.QueryRow(buildStatusQuery(name))
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(row[1], 10, 64)
}
