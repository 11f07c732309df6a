package value

import (
	"errors"
	"math"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
	"github.com/replicatord/replicatord/schema/value/internal/zone"
)

// timestampColumn is a TIMESTAMP. Its cells are in UTC. Epoch 0 is 0000-00-00 00:00:00 in every zone.
type timestampColumn struct {
	text    dateTimeColumn
	zone    *zone.Zone
	asEpoch bool
}

type timestampReader func(src []byte, fraction int) (epoch int64, micro uint32)

func newTimestampConversion(column Column, options Options, serverMetadata *ServerMetadata) (conversion, error) {
	fraction, _ := column.ParseSize()
	if fraction > binaryformat.MaxFraction {
		return conversion{}, errFraction
	}
	c := &timestampColumn{
		text:    dateTimeColumn{fraction, binaryformat.ParseDateTime, binaryformat.DateTime.AppendDateTime, newStringWriter(options.Type)},
		zone:    zone.UTC,
		asEpoch: fraction == 0 && (options.Type == typeUnsigned || options.Type == typeInteger || options.Type == typeNumber),
	}
	readers := map[ColumnMetadata]timestampReader{
		newTemporalMetadata(mysql.MYSQL_TYPE_TIMESTAMP2, fraction):       binaryformat.ReadTimestamp,
		newFixedMetadata(mysql.MYSQL_TYPE_TIMESTAMP).ResolveSize(column): binaryformat.ReadOldTimestamp,
	}
	conv := conversion{
		fieldType:     typeString,
		fromText:      c.encodeCell,
		fromImage:     func(metadata ColumnMetadata) Encoder { return c.newImageEncoder(metadata, readers[metadata], column) },
		formatLiteral: c.formatLiteral,
		convertToCell: c.convertToCell,
	}
	if !c.asEpoch {
		conv.keyFormat = c.text.formatType("datetime")
		sourceZone, err := serverMetadata.zones.get(serverMetadata.zoneName)
		if err != nil || sourceZone.ComputeSignature() != zone.UTC.ComputeSignature() {
			conv.keyFormat += " in UTC, from a TIMESTAMP"
		}
	}
	if options.Session != nil {
		conv.selectExpr = buildUTCSelect(column)
	}
	switch {
	case c.text.writeText == nil && !c.asEpoch && options.Type != typeDatetime:
		return conv, newLossyTypeError(options.Type, typeString, typeDatetime)
	case c.text.writeText != nil && !options.IsKey: // in a key, the hour that daylight saving time repeats would merge rows
		var err error
		c.zone, err = serverMetadata.zones.get(serverMetadata.zoneName)
		if err != nil {
			return conv, err
		}
		conv.signature = c.zone.ComputeSignature()
	}
	return conv, nil
}

func (c *timestampColumn) newImageEncoder(metadata ColumnMetadata, read timestampReader, column Column) Encoder {
	if read == nil || !isFormatCompatible(metadata, column) {
		return nil
	}
	return func(dst, src []byte) ([]byte, error) {
		if len(src) != metadata.Size {
			return dst, errMalformed
		}
		epoch, micro := read(src, c.text.fraction)
		return c.write(dst, epoch, micro)
	}
}

func (c *timestampColumn) encodeCell(dst, cell []byte) ([]byte, error) {
	epoch, micro, ok := parseTimestamp(cell)
	if !ok {
		return dst, errMalformed
	}
	return c.write(dst, epoch, micro)
}

func parseTimestamp(cell []byte) (epoch int64, micro uint32, ok bool) {
	m, ok := binaryformat.ParseDateTime(cell)
	if !ok || m == (binaryformat.DateTime{}) {
		return 0, 0, ok
	}
	epoch, ok = m.ConvertToUnix()
	return epoch, m.Micro, ok && epoch >= 0 && epoch <= math.MaxUint32
}

var errOffsetUnknown = errors.New("the source's time zone is known only up to 2038; set mysql.time_zone to an offset, or declare the field as datetime")

func (c *timestampColumn) write(dst []byte, epoch int64, micro uint32) ([]byte, error) {
	switch {
	case c.asEpoch:
		return writeInteger(dst, uint64(epoch), false)
	case epoch == 0 && micro == 0:
		return c.text.write(dst, binaryformat.DateTime{})
	case !c.zone.IsOffsetKnown(epoch):
		return dst, errOffsetUnknown
	}
	return c.text.write(dst, binaryformat.ConvertFromUnix(epoch+c.zone.GetOffset(epoch), micro))
}

func (c *timestampColumn) formatLiteral(cell []byte) (string, bool) {
	epoch, micro, ok := parseTimestamp(cell)
	if !ok {
		return "", false
	}
	if epoch == 0 && micro == 0 {
		// buildUTCSelect returns the zero date as 1970-01-01 00:00:00.
		cell = []byte("0000-00-00")
	}
	return c.text.formatLiteral(cell)
}

func (c *timestampColumn) convertToCell(plain []byte) ([]byte, bool) {
	m, ok := binaryformat.ParseDateTime(plain)
	if c.asEpoch {
		var epoch uint64
		epoch, _, ok = binaryformat.ParseInteger(plain)
		if epoch > 0 {
			m = binaryformat.ConvertFromUnix(int64(epoch), 0)
		}
	} else if wall, isValidDate := m.ConvertToUnix(); isValidDate {
		epoch, _ := c.zone.FindEpoch(wall)
		m = binaryformat.ConvertFromUnix(epoch, m.Micro)
	}
	return m.AppendDateTime(nil, c.text.fraction), ok
}
