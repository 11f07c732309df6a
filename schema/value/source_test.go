package value_test

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"github.com/replicatord/replicatord/schema/value"
	"github.com/replicatord/replicatord/test/testbed"
)

// source is a real server, read through the daemon's own account and session settings.
type source struct {
	*testbed.MySQL
	reader     *testbed.Conn
	env        *value.ServerMetadata
	tableCount int
}

func newSource(t *testing.T, kind testbed.Source) *source {
	server := testbed.NewMySQL(t, kind, testbed.MySQLOptions{Env: []string{"TZ=CET-1CEST,M3.5.0,M10.5.0/3"}})
	server.MustExec(t, "CREATE DATABASE d CHARACTER SET utf8mb4", "USE d", "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'")
	reader, err := testbed.Connect(server.GetAddress(), testbed.User, testbed.Password)
	require.NoError(t, err)
	t.Cleanup(reader.Close)
	require.NoError(t, reader.Exec("SET character_set_results = NULL, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES'"))
	return &source{MySQL: server, reader: reader, env: value.NewServerMetadata(kind.MariaDB, "SYSTEM")}
}

func (s *source) mustQuery(t *testing.T, format string, args ...any) [][][]byte {
	t.Helper()
	sql := fmt.Sprintf(format, args...)
	rows, err := s.reader.QueryCells(sql)
	require.NoError(t, err, "%.600s", sql)
	return rows
}

// table is a filled table with its row images. Column i holds its values in rows 0, 1, …, and NULL below them.
type table struct {
	name     string
	columns  []value.Column
	metadata []value.ColumnMetadata
	images   [][][]byte // by column, then row
}

func (s *source) createTable(t *testing.T, samples []sample) *table {
	s.tableCount++
	table := &table{name: fmt.Sprintf("`d`.`t%d`", s.tableCount)}
	definitions := []string{"id INT PRIMARY KEY"}
	rowCount := 0
	for i, c := range samples {
		definitions = append(definitions, fmt.Sprintf("c%d %s NULL", i, c.definition))
		if c.isKey {
			definitions = append(definitions, fmt.Sprintf("KEY (c%d)", i))
		}
		rowCount = max(rowCount, len(c.values))
	}
	rows := make([]string, rowCount)
	for id := range rows {
		rows[id] = fmt.Sprint("(", id)
		for _, c := range samples {
			if id < len(c.values) {
				rows[id] += "," + c.values[id]
			} else {
				rows[id] += ",NULL"
			}
		}
		rows[id] += ")"
	}
	s.MustExec(t, "CREATE TABLE "+table.name+" ("+strings.Join(definitions, ",")+")")
	start, err := s.GetPosition()
	require.NoError(t, err)
	s.MustExec(t, "INSERT INTO "+table.name+" VALUES "+strings.Join(rows, ","))

	for _, row := range s.mustQuery(t, "SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME FROM information_schema.COLUMNS "+
		"WHERE TABLE_SCHEMA = 'd' AND TABLE_NAME = 't%d' ORDER BY ORDINAL_POSITION", s.tableCount) {
		column := value.Column{Name: string(row[0]), Type: string(row[1]), Definition: string(row[2]), Charset: string(row[3]), Collation: string(row[4])}
		if i := len(table.columns) - 1; i >= 0 && samples[i].definition == "JSON" {
			column.Type = "json"
		}
		require.NoError(t, s.env.LoadMetadata(s.reader.QueryCells, table.name, &column))
		table.columns = append(table.columns, column)
	}
	table.images = make([][][]byte, len(table.columns))
	parser := replication.NewBinlogParser()
	parser.SetRawMode(true)
	require.NoError(t, parser.ParseFile(filepath.Join(s.GetDataDirectory(), start.File), int64(start.Offset), func(e *replication.BinlogEvent) error {
		return table.readEvent(e)
	}))
	table.columns = table.columns[1:]
	table.metadata = table.metadata[1:]
	table.images = table.images[1:]
	return table
}

func (table *table) readEvent(e *replication.BinlogEvent) (err error) {
	const tableIDAndFlags, checksum = 8, 4
	body := e.RawData[replication.EventHeaderSize : len(e.RawData)-checksum]
	count := len(table.columns)
	switch e.Header.EventType {
	case replication.TABLE_MAP_EVENT:
		body = body[tableIDAndFlags:]
		body = body[body[0]+2:]
		body = body[body[0]+2+1:]
		metadata, _, _, _ := mysql.LengthEncodedString(body[count:])
		table.metadata, err = value.ParseColumnMetadata(body[:count], metadata)
		for i := range table.metadata {
			table.metadata[i] = table.metadata[i].ResolveSize(table.columns[i])
		}
	case replication.WRITE_ROWS_EVENTv1:
		table.readRows(body[tableIDAndFlags+1+(count+7)/8:])
	case replication.WRITE_ROWS_EVENTv2:
		extra := int(binary.LittleEndian.Uint16(body[tableIDAndFlags:]))
		table.readRows(body[tableIDAndFlags+extra+1+(count+7)/8:])
	default:
	}
	return err
}

func (table *table) readRows(rows []byte) {
	for len(rows) > 0 {
		nulls := rows[:(len(table.metadata)+7)/8]
		rows = rows[len(nulls):]
		for i, metadata := range table.metadata {
			var image []byte
			if nulls[i/8]>>(i%8)&1 == 0 {
				end := metadata.Prefix + metadata.Size + int(mysql.FixedLengthInt(rows[:metadata.Prefix]))
				image = rows[metadata.Prefix:end]
				rows = rows[end:]
			}
			table.images[i] = append(table.images[i], image)
		}
	}
}
