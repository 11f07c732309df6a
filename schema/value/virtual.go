package value

import (
	"encoding/binary"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/schema/value/internal/binaryformat"
)

// VirtualExpression describes what the value of a VIRTUAL column depends on. The source evaluates
// the column in the session that reads it, and for a row image in the session that writes the row.
type VirtualExpression struct {
	// Inputs are the stored columns that it reads, directly or through other virtual columns.
	Inputs []string `msgpack:"Inputs"`
	// Function is "date", "year", "month", "dayofmonth" or "hour" if the whole expression is that
	// function of Inputs[0], a TIMESTAMP. Otherwise it is empty.
	Function     string `msgpack:"Function"`
	UsesTimeZone bool   `msgpack:"UsesTimeZone"`
	// UsesLocale is set if it formats the name of a month or a weekday, by lc_time_names.
	UsesLocale bool `msgpack:"UsesLocale"`
	// ParsesDates is set if it converts text to a date, which sql_mode validates.
	ParsesDates bool `msgpack:"ParsesDates"`
	// VolatileFunction names a function in it, such as RAND, that depends on more than the row.
	VolatileFunction string `msgpack:"VolatileFunction"`
}

// DependsOnWriter reports whether the value in a row image depends on a setting that sessions
// commonly change. The binlog does not record the writer's settings.
func (c Column) DependsOnWriter() bool {
	return c.Virtual != nil && (c.Virtual.UsesTimeZone || c.Virtual.UsesLocale)
}

// IsDerivable reports whether Session.NewDeriver can compute the column.
func (c Column) IsDerivable() bool {
	if c.Virtual == nil || c.Virtual.Function == "" {
		return false
	}
	switch c.Virtual.Function {
	case "date":
		return c.Type == "date"
	case "year":
		return integerBinlogTypes[c.Type] != 0 && c.Type != "tinyint"
	}
	return integerBinlogTypes[c.Type] != 0 && c.Type != "year"
}

// Deriver appends the row image of a virtual column to dst, given the image of its input and the
// image that the writer logged. ok is false if only the source can compute the value.
type Deriver func(dst, input, logged []byte) (image []byte, ok bool)

// NewDeriver returns the Deriver of a column that IsDerivable, in the session's time zone.
// inputMetadata describes the TIMESTAMP that the column reads.
func (s *Session) NewDeriver(column Column, inputMetadata ColumnMetadata) Deriver {
	return func(dst, input, logged []byte) ([]byte, bool) {
		if inputMetadata.Type != mysql.MYSQL_TYPE_TIMESTAMP2 {
			return dst, false
		}
		epoch, _ := binaryformat.ReadTimestamp(input, int(inputMetadata.Meta))
		if epoch == 0 {
			// The zero date is the same in every time zone.
			return append(dst, logged...), true
		}
		local := binaryformat.ConvertFromUnix(epoch+s.zone.GetOffset(epoch), 0)
		var image [8]byte
		binary.LittleEndian.PutUint64(image[:], extractPart(local, &column))
		return append(dst, image[:min(len(logged), len(image))]...), s.zone.IsOffsetKnown(epoch)
	}
}

// extractPart applies the function of column to local. It returns the number that the column stores.
func extractPart(local binaryformat.DateTime, column *Column) uint64 {
	switch column.Virtual.Function {
	case "date":
		return uint64(local.Year)<<9 | uint64(local.Month)<<5 | uint64(local.Day)
	case "month":
		return uint64(local.Month)
	case "dayofmonth":
		return uint64(local.Day)
	case "hour":
		return uint64(local.Hour)
	}
	if column.Type == "year" {
		return uint64(local.Year) - yearBase
	}
	return uint64(local.Year)
}
