package value

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/replicatord/replicatord/schema/collation"
	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
	"github.com/replicatord/replicatord/schema/value/internal/charset"
	"github.com/replicatord/replicatord/schema/value/internal/jsondoc"
	"github.com/replicatord/replicatord/schema/value/internal/sqltext"
	"github.com/replicatord/replicatord/schema/value/internal/zone"
)

// Querier runs SQL on one connection to the source and returns rows of raw cells, nil for NULL.
// The connection has SET NAMES utf8mb4, character_set_results = NULL, time_zone = '+00:00'
// and a non-strict sql_mode. It needs only the SELECT privilege.
type Querier func(sql string) ([][][]byte, error)

// ServerMetadata caches the source's time zone, character sets, JSON dialect and sql_mode. It is safe for concurrent use.
type ServerMetadata struct {
	isMariaDB bool
	zoneName  string

	zones           cache[*zone.Zone]
	charsets        cache[charset.Charset]
	dialects        cache[jsondoc.Dialect]
	sessionDefaults cache[sessionDefaults]
	expressions     cache[ExpressionSettings]
}

// NewServerMetadata returns metadata with nothing loaded yet. timeZone is
// named as for CONVERT_TZ: SYSTEM, +05:30 or Europe/Berlin.
func NewServerMetadata(isMariaDB bool, timeZone string) *ServerMetadata {
	return &ServerMetadata{isMariaDB: isMariaDB, zoneName: timeZone}
}

// LoadMetadata fetches, once each, what the conversion of column needs, and fills column.Labels when they are nil.
// It must come before NewCodec, also for a Column that was stored. quotedTable is `db`.`t`.
func (s *ServerMetadata) LoadMetadata(query Querier, quotedTable string, column *Column) error {
	if err := column.checkNames(); err != nil {
		return err
	}
	if err := s.loadColumnMetadata(sqltext.Querier(query), quotedTable, column); err != nil {
		return fmt.Errorf("column %s.%s: %w", quotedTable, QuoteName(column.Name), err)
	}
	return nil
}

func (s *ServerMetadata) loadColumnMetadata(query sqltext.Querier, quotedTable string, column *Column) (err error) {
	if column.Virtual != nil || column.IsExpression {
		err = s.sessionDefaults.load("", func() (sessionDefaults, error) { return s.loadSessionDefaults(query) })
		if err != nil {
			return err
		}
	}
	if column.IsExpression {
		err = s.expressions.load("", func() (ExpressionSettings, error) { return s.loadExpressionSettings(query) })
		if err != nil {
			return err
		}
	}
	switch {
	case column.hasLabels() && column.Labels == nil:
		column.Labels, err = loadLabels(query, quotedTable, *column, s.isMariaDB)
	case column.Type == "timestamp":
		_, err = s.loadZone(query, s.zoneName)
	}
	if err != nil || !column.isText() && column.Type != "json" {
		return err
	}
	if column.isText() && charset.FindUnicode(column.Charset) == nil {
		err = s.charsets.load(column.Charset, func() (charset.Charset, error) { return charset.Load(query, column.Charset) })
		if err != nil {
			return err
		}
	}
	if column.isText() {
		err = collation.Load(column.Collation, collation.Querier(query))
		if err != nil {
			return err
		}
	}
	// Any text column may be mapped with a path.
	return s.dialects.load("", func() (jsondoc.Dialect, error) { return jsondoc.LoadDialect(query, s.isMariaDB) })
}

func (s *ServerMetadata) loadZone(query sqltext.Querier, name string) (*zone.Zone, error) {
	err := s.zones.load(name, func() (*zone.Zone, error) { return zone.Load(query, name) })
	if err != nil {
		return nil, err
	}
	return s.zones.get(name)
}

// ConvertToUTC converts a wall time of the source's zone, after LoadMetadata of a TIMESTAMP column.
// isExact is false in a gap or an overlap of daylight saving time, and for an invalid date.
func (s *ServerMetadata) ConvertToUTC(datetimeText string) (utc string, isExact bool) {
	text := []byte(datetimeText)
	m, parsed := binaryformat.ParseDateTime(text)
	wall, isValidDate := m.ConvertToUnix()
	z, err := s.zones.get(s.zoneName)
	if !parsed || !isValidDate || err != nil {
		return datetimeText, parsed && m == binaryformat.DateTime{}
	}
	epoch, isExact := z.FindEpoch(wall)
	_, fraction, _ := bytes.Cut(text, []byte("."))
	return string(binaryformat.ConvertFromUnix(epoch, m.Micro).AppendDateTime(nil, len(fraction))), isExact
}

func (s *ServerMetadata) getCharset(name string) (charset.Charset, error) {
	if set := charset.FindUnicode(name); set != nil {
		return set, nil
	}
	return s.charsets.get(name)
}

var errNotLoaded = errors.New("its server metadata is not loaded; call ServerMetadata.LoadMetadata first")

// cache holds values by name. Readers never wait for a load in progress.
type cache[T any] struct {
	loadMutex sync.Mutex
	values    sync.Map
}

func (m *cache[T]) get(name string) (value T, err error) {
	found, _ := m.values.Load(name)
	value, ok := found.(T)
	if !ok {
		return value, errNotLoaded
	}
	return value, nil
}

func (m *cache[T]) load(name string, fetch func() (T, error)) error {
	m.loadMutex.Lock()
	defer m.loadMutex.Unlock()
	if _, isLoaded := m.values.Load(name); isLoaded {
		return nil
	}
	value, err := fetch()
	if err == nil {
		m.values.Store(name, value)
	}
	return err
}
