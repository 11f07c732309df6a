package binlog

import (
	"fmt"

	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/change"
)

// ResumePoint is a position between two transactions, with the data that resuming there requires.
type ResumePoint struct {
	change.Position
	LogIdentity change.LogIdentity `json:"Proof"`
	// Server is the identity of the server whose binlog Position is in.
	Server string `json:"Server"`
	// GTIDs holds the transactions passed. Before GTIDsFrom it also holds some that are not.
	GTIDs     string          `json:"GTIDs"`
	GTIDsFrom change.Position `json:"GTIDsFrom"`
	// IsAnonymous is set when the last transaction had no GTID, so that GTIDs does not identify the point.
	IsAnonymous bool `json:"Anonymous"`
	// GTIDDumpUntil, after a change of server, is how far the stream must be requested by GTID.
	// Up to there the new binlog may hold transactions that were passed in the old one.
	GTIDDumpUntil change.Position `json:"BridgeTo"`
}

// GetExactGTIDs returns the set that identifies the point on any server, or "".
func (p *ResumePoint) GetExactGTIDs() string {
	if p.IsAnonymous || !p.IsAtOrAfter(p.GTIDsFrom) {
		return ""
	}
	return p.GTIDs
}

// GetResumePoint returns the point at a position of the connection's server. A zero
// position means the binlog's end.
func GetResumePoint(conn *source.Conn, position change.Position) (point ResumePoint, err error) {
	point = ResumePoint{Position: position, Server: conn.Server.Identity}
	if position.File == "" {
		point.Position, err = conn.GetBinlogEnd()
		if err != nil {
			return point, err
		}
	}
	point.GTIDs, err = conn.GetLoggedGTIDs()
	if err != nil {
		return point, err
	}
	point.GTIDsFrom, err = conn.GetBinlogEnd()
	return point, err
}

// ResolveGTIDSet returns the point on the connection's server that follows a GTID set.
func ResolveGTIDSet(conn *source.Conn, gtids string) (ResumePoint, error) {
	if _, err := parseGTIDs(conn.Server.IsMariaDB, gtids); err != nil {
		return ResumePoint{}, &PositionUnavailableError{err.Error()}
	}
	hasGTIDs, err := conn.HasGTIDs(gtids)
	if err != nil {
		return ResumePoint{}, err
	}
	if !hasGTIDs {
		return ResumePoint{}, &PositionUnavailableError{fmt.Sprintf("the source (%s) has GTIDs off, or lacks some of the transactions %s", conn.Server.Identity, gtids)}
	}
	end, err := conn.GetBinlogEnd()
	return ResumePoint{Server: conn.Server.Identity, GTIDs: gtids, GTIDDumpUntil: end}, err
}
