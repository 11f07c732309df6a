package main

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/tarantool/go-tarantool/v3"
	"github.com/tinylib/msgp/msgp"
	"github.com/vmihailenco/msgpack/v5"
)

// digest is an order-independent checksum of rows, since the two servers sort text differently.
type digest struct {
	rowCount int
	sum      uint64
}

var digestSeed = maphash.MakeSeed()

// addRow adds a row from either server. It distinguishes numbers from text, but not text from
// bytes.
func (d *digest) addRow(row []any) error {
	text := make([]byte, 0, 256)
	for _, value := range row {
		switch v := value.(type) {
		case int64:
			text = strconv.AppendInt(text, v, 10)
		case uint64:
			text = strconv.AppendUint(text, v, 10)
		case string:
			text = append(append(text, '"'), v...)
		case []byte:
			text = append(append(text, '"'), v...)
		default: // NULL, a double or a document
			encoded, err := json.Marshal(v)
			if err != nil {
				return err
			}
			text = append(text, encoded...)
		}
		text = append(text, 0)
	}
	d.rowCount++
	d.sum += maphash.Bytes(digestSeed, text)
	return nil
}

// digestSource runs each space's SELECT.
func digestSource(address string, spaces []space) ([]digest, error) {
	conn, err := connectToSource(address)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	digests := make([]digest, len(spaces))
	for i, s := range spaces {
		var result mysql.Result
		var row []any
		err := conn.ExecuteSelectStreaming(s.query, &result, func(cells []mysql.FieldValue) error {
			row = row[:0]
			for column := range cells {
				value, err := convertCell(&cells[column], result.Fields[column])
				if err != nil {
					return err
				}
				row = append(row, value)
			}
			return digests[i].addRow(row)
		}, nil)
		if err != nil {
			return nil, fmt.Errorf("%.200s: %w", s.query, err)
		}
	}
	return digests, nil
}

// convertCell returns the value that a tuple has for cell.
func convertCell(cell *mysql.FieldValue, field *mysql.Field) (value any, err error) {
	switch {
	case cell.Type == mysql.FieldValueTypeNull:
		return nil, nil
	case field.Type == mysql.MYSQL_TYPE_JSON:
		err = json.Unmarshal(cell.AsString(), &value)
		return value, err
	case field.Type == mysql.MYSQL_TYPE_NEWDECIMAL && field.Decimal == 0 && len(field.OrgTable) == 0:
		// A SUM of integers.
		return strconv.ParseInt(string(cell.AsString()), 10, 64)
	}
	return cell.Value(), nil
}

// checkDigests fails unless the digest of every space equals the one in expected.
func (t *target) checkDigests(spaces []space, expected []digest) error {
	for i, s := range spaces {
		actual, err := t.digestSpace(s.name)
		if err != nil {
			return fmt.Errorf("read space %s: %w", s.name, err)
		}
		if actual != expected[i] {
			return fmt.Errorf("WRONG DATA: the %d tuples of space %s differ from the %d rows of its SELECT; "+
				"to see the keys, use -hold, run the daemon and then `replicatord verify`", actual.rowCount, s.name, expected[i].rowCount)
		}
	}
	return nil
}

func (t *target) digestSpace(name string) (d digest, err error) {
	const pageSize = 1000
	var layout struct {
		ID  uint32
		Key []int
	}
	if err := t.callFunction(&layout, "describe_space", name); err != nil {
		return d, err
	}
	var after []any
	for {
		var tuples []msgpack.RawMessage
		request := tarantool.NewSelectRequest(layout.ID).Index(0).Iterator(tarantool.IterGt).Key(append([]any{}, after...)).Limit(pageSize)
		if err := t.conn.Do(request).GetTyped(&tuples); err != nil || len(tuples) == 0 {
			return d, err
		}
		var row []any
		for _, tuple := range tuples {
			value, _, err := msgp.ReadIntfBytes(tuple)
			if err != nil {
				return d, err
			}
			row, _ = value.([]any)
			if err := d.addRow(row); err != nil {
				return d, err
			}
		}
		after = after[:0]
		for _, field := range layout.Key {
			// Only an int is sent in its shortest form, and Tarantool 2.6 misreads a key in any other.
			switch number := row[field].(type) {
			case int64:
				row[field] = int(number)
			case uint64:
				row[field] = int(number)
			}
			after = append(after, row[field])
		}
	}
}
