package testbed

import (
	"database/sql"
	"fmt"
	"strings"
	"sync"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

// Conn is an SQL connection with the character set utf8mb4. It is safe for concurrent use.
type Conn struct {
	mu   sync.Mutex
	conn *client.Conn
}

// Row holds each column's bytes exactly as the server's text protocol sent them.
type Row []sql.NullString

// ConvertToStrings returns the row with "NULL" for each NULL.
func (r Row) ConvertToStrings() []string {
	texts := make([]string, len(r))
	for i, value := range r {
		texts[i] = value.String
		if !value.Valid {
			texts[i] = "NULL"
		}
	}
	return texts
}

// Connect logs in at host:port, or at the path of a Unix socket.
func Connect(addr, user, password string, options ...client.Option) (*Conn, error) {
	conn, err := client.Connect(addr, user, password, "", options...)
	if err != nil {
		return nil, err
	}
	c := &Conn{conn: conn}
	if err := c.Exec("SET NAMES utf8mb4"); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close drops the connection, and so interrupts a statement that is waiting.
func (c *Conn) Close() { _ = c.conn.Conn.Conn.Close() }

// Exec runs the statements in order, up to the first that fails.
func (c *Conn) Exec(statements ...string) error {
	for _, statement := range statements {
		if _, err := c.Query(statement); err != nil {
			return err
		}
	}
	return nil
}

// Query returns all the rows of a result.
func (c *Conn) Query(query string) ([]Row, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	result, err := c.conn.Execute(query)
	if err != nil {
		return nil, fmt.Errorf("%.300s: %w", query, err)
	}
	defer result.Close()
	if !result.HasResultset() {
		return nil, nil
	}
	rows := make([]Row, len(result.RowDatas))
	for i, data := range result.RowDatas {
		rows[i] = make(Row, len(result.Fields))
		for column := range rows[i] {
			text, isNull, size, err := mysql.LengthEncodedString(data)
			if err != nil {
				return nil, err
			}
			rows[i][column] = sql.NullString{String: string(text), Valid: !isNull}
			data = data[size:]
		}
	}
	return rows, nil
}

// QueryCells is Query with each cell as bytes, and nil for NULL.
func (c *Conn) QueryCells(query string) ([][][]byte, error) {
	rows, err := c.Query(query)
	cells := make([][][]byte, len(rows))
	for i, row := range rows {
		cells[i] = make([][]byte, len(row))
		for j, cell := range row {
			if cell.Valid {
				cells[i][j] = []byte(cell.String)
			}
		}
	}
	return cells, err
}

// QueryValue returns the first column of a query's only row, with "NULL" for NULL.
func (c *Conn) QueryValue(query string) (string, error) {
	rows, err := c.Query(query)
	if err != nil {
		return "", err
	}
	if len(rows) != 1 {
		return "", fmt.Errorf("%.300s: expected 1 row, got %d", query, len(rows))
	}
	return rows[0].ConvertToStrings()[0], nil
}

// SplitStatements splits a script at each semicolon that ends a line.
func SplitStatements(script string) []string {
	return strings.Split(strings.TrimSuffix(strings.TrimSpace(script), ";"), ";\n")
}
