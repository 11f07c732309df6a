package binlog

import (
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// parseQuery reads a query event. isTruncated is set if body is only its beginning.
func (r *reader) parseQuery(h eventHeader, body []byte, isTruncated bool) error {
	kind := h.getType()
	statusOffset := 13
	if kind == replication.EXECUTE_LOAD_QUERY_EVENT {
		statusOffset += 13
	}
	if len(body) < statusOffset {
		return errCorrupt
	}
	databaseOffset := statusOffset + int(littleEndian.Uint16(body[11:]))
	textOffset := databaseOffset + int(body[8]) + 1
	if len(body) < textOffset {
		return errCorrupt
	}
	text := body[textOffset:]
	if string(text) == "BEGIN" {
		r.isOpen = true
		r.hasBegin = true
		return nil
	}
	if kind == replication.MARIADB_QUERY_COMPRESSED_EVENT {
		size, _, err := parseCompressionHeader(text)
		if err != nil {
			return err
		}
		if size > maxEventBytes || isTruncated {
			return r.skipOversizedStatement()
		}
		text, err = mysql.DecompressMariadbData(text)
		if err != nil {
			return fmt.Errorf("%w: %w", errCorrupt, err)
		}
	}
	return r.dispatchStatement(string(text), body[statusOffset:databaseOffset], &Query{
		Database: string(body[databaseOffset : textOffset-1]), Time: h.getTime(), IsTruncated: isTruncated, HasFailed: littleEndian.Uint16(body[9:]) != 0,
		MayUseTemporaryTable: h.getFlags()&replication.LOG_EVENT_THREAD_SPECIFIC_F != 0,
		// The duration is negative after SET TIMESTAMP to a future time.
		EndTime: int64(h.getTime()) + max(int64(int32(littleEndian.Uint32(body[4:]))), 0),
	})
}

// dispatchStatement recognizes transaction control, which the server generates in a fixed format.
func (r *reader) dispatchStatement(text string, status []byte, query *Query) error {
	r.isOpen = true
	getArgument := func(prefix string) string { return strings.ToLower(text[len(prefix):]) }
	switch {
	case text == "COMMIT":
		return r.endTransaction(Commit, "")
	case text == "ROLLBACK":
		return r.endTransaction(Rollback, "")
	case strings.HasPrefix(text, "SAVEPOINT "):
		r.addEvent(Savepoint).Text = strings.Trim(getArgument("SAVEPOINT "), "`\"")
	case strings.HasPrefix(text, "ROLLBACK TO "):
		r.addEvent(RollbackTo).Text = strings.Trim(getArgument("ROLLBACK TO "), "`\"")
	case strings.HasPrefix(text, "XA START "):
		r.hasBegin = true
	case strings.HasPrefix(text, "XA END "):
	case strings.HasPrefix(text, "XA COMMIT "):
		return r.endTransaction(CommitXA, getArgument("XA COMMIT "))
	case strings.HasPrefix(text, "XA ROLLBACK "):
		return r.endTransaction(RollbackXA, getArgument("XA ROLLBACK "))
	default:
		if !r.isNoOpAlter {
			if err := r.addStatement(text, status, query); err != nil {
				return err
			}
		}
		if !r.hasBegin {
			return r.endTransaction(Commit, "")
		}
	}
	return nil
}

// addStatement completes query from status, the event's status variables, and adds the statement.
func (r *reader) addStatement(text string, status []byte, query *Query) error {
	variables := parseStatusVariables(status)
	mode, isDecodable, err := r.charsets.buildMode(variables, text)
	if err != nil {
		return err
	}
	if !isDecodable {
		r.addGap("the binlog has a statement in a character set that cannot be decoded")
		return nil
	}
	query.Mode = mode
	query.Mode.IsMariaDB = r.isMariaDB
	query.AccessedDatabases = variables.listDatabases()
	event := r.addEvent(Statement)
	event.Text = text
	event.Query = query
	return nil
}

func (r *reader) skipOversizedStatement() error {
	r.addGap("the binlog has a compressed statement that is too long to parse")
	r.isOpen = true
	if !r.hasBegin {
		return r.endTransaction(Commit, "")
	}
	return nil
}
