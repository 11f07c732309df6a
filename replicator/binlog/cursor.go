package binlog

import (
	"fmt"
	"sync/atomic"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
)

// Cursor tracks the last transaction boundary that a consumer has passed.
type Cursor struct {
	// CountLogged returns the number of transactions that the stream has read since the cursor was created.
	CountLogged func() uint64

	point   ResumePoint
	gtidSet mysql.GTIDSet
	// lastGTID ends a range of consecutive GTIDs, from rangeStart on, that gtidSet does not have yet.
	lastGTID         change.GTID
	rangeStart       uint64
	transactionCount uint64
	eventTime        uint32
	// isAtCommit and lastXACommit are for GetLowWatermark.
	isAtCommit   bool
	lastXACommit change.Position
}

func parseGTIDs(isMariaDB bool, text string) (mysql.GTIDSet, error) {
	flavor := mysql.MySQLFlavor
	if isMariaDB {
		flavor = mysql.MariaDBFlavor
	}
	set, err := mysql.ParseGTIDSet(flavor, text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a GTID set of this server: %w", text, err)
	}
	return set, nil
}

// NewCursor returns a cursor at point. loggedCount counts the transactions that the stream has read after it.
func NewCursor(point ResumePoint, isMariaDB bool, loggedCount *atomic.Uint64) (*Cursor, error) {
	set, err := parseGTIDs(isMariaDB, point.GTIDs)
	return &Cursor{point: point, gtidSet: set, CountLogged: loggedCount.Load}, err
}

// Advance moves the cursor to end.
func (c *Cursor) Advance(end *change.Boundary) {
	c.isAtCommit = end.IsCommit && end.GTID.Kind != change.NoGTID
	if end.IsXACommit {
		c.lastXACommit = end.Position
	}
	c.point.Position = end.Position
	c.point.LogIdentity = end.LogIdentity
	c.eventTime = end.Time
	id := &end.GTID
	if id.Kind == change.NoGTID {
		return
	}
	c.transactionCount++
	c.point.IsAnonymous = id.Kind == change.AnonymousGTID
	if c.point.IsAnonymous {
		return
	}
	if id.Number != c.lastGTID.Number+1 || id.Origin != c.lastGTID.Origin || id.Tag != c.lastGTID.Tag || c.lastGTID.Kind == change.NoGTID {
		c.addPendingRange()
		c.rangeStart = id.Number
	}
	c.lastGTID = *id
}

func (c *Cursor) addPendingRange() {
	last := &c.lastGTID
	switch set := c.gtidSet.(type) {
	case *mysql.MariadbGTIDSet:
		if last.Kind == change.MariaDBGTID {
			domain := littleEndian.Uint32(last.Origin[:])
			set.Sets[domain] = &mysql.MariadbGTID{DomainID: domain, ServerID: littleEndian.Uint32(last.Origin[4:]), SequenceNumber: last.Number}
		}
	case *mysql.MysqlGTIDSet:
		if last.Kind == change.MySQLGTID {
			tag := mysql.NewTag(last.Tag)
			set.AddGTIDWithTag(last.Origin, tag, int64(last.Number))
			if c.rangeStart != last.Number {
				intervals := (*set)[last.Origin]
				intervals[tag] = append(intervals[tag], mysql.Interval{Start: int64(c.rangeStart), Stop: int64(last.Number)}).Normalize()
			}
		}
	}
	if last.Kind != change.NoGTID {
		last.Kind = change.NoGTID
		// GetResumePoint formats the set again.
		c.point.GTIDs = ""
	}
}

// GetPosition returns the position of the cursor.
func (c *Cursor) GetPosition() change.Position { return c.point.Position }

// GetEventTime returns the time of the last event passed, in seconds on the source's clock.
func (c *Cursor) GetEventTime() uint32 { return c.eventTime }

// GetResumePoint returns the point at which a stream continues after the cursor.
func (c *Cursor) GetResumePoint() ResumePoint {
	c.addPendingRange()
	if c.point.GTIDs == "" {
		c.point.GTIDs = c.gtidSet.String()
	}
	return c.point
}

// GetLowWatermark returns the position of the cursor, with the facts that prove its visibility.
func (c *Cursor) GetLowWatermark() source.LowWatermark {
	point := c.GetResumePoint()
	transactionCount := c.transactionCount
	countLogged := c.CountLogged
	return source.LowWatermark{
		Position: point.Position, GTIDs: point.GTIDs, AtCommit: c.isAtCommit, LastXA: c.lastXACommit,
		LoggedSince: func() uint64 { return countLogged() - transactionCount },
	}
}
