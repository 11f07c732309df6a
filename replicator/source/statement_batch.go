package source

import (
	"errors"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

var errUnexpectedResultCount = errors.New("the source returned a different number of results than there were statements")

// sendBatch sends statements in one round trip. The caller then runs each as usual, in the same order, and
// gets its result without another round trip. The server stops at the first error, and the remaining
// statements are then sent when they are run.
//
// A batch is one multi-statement query, because some proxies drop a command that arrives before the previous reply.
func (c *Conn) sendBatch(statements ...string) error {
	if err := c.discardBatch(); err != nil {
		return err
	}
	c.unreadStatements = statements
	err := c.Send(mysql.COM_QUERY, []byte(strings.Join(statements, ";\n")))
	c.hasFailed = c.hasFailed || err != nil
	return err
}

// startStatement makes the result of statement the next one on the connection.
func (c *Conn) startStatement(statement string) error {
	if len(c.unreadStatements) > 0 && c.unreadStatements[0] == statement {
		return nil
	}
	return c.sendBatch(statement)
}

// discardBatch reads the remaining results of the last batch.
func (c *Conn) discardBatch() error {
	for len(c.unreadStatements) > 0 {
		err := c.readResult(nil, func([][]byte) {})
		if IsServerError(err) {
			// The batch may have stopped between two changes of the session settings.
			_, err = c.Query(restoreValueSettings)
		}
		if err != nil {
			c.hasFailed = true
			return err
		}
	}
	return nil
}

// finishResult removes the first unread statement. statusFlags starts with the flags in the last packet of its result.
func (c *Conn) finishResult(statusFlags []byte) error {
	c.unreadStatements = c.unreadStatements[1:]
	hasMoreResults := len(statusFlags) > 0 && uint16(statusFlags[0])&mysql.SERVER_MORE_RESULTS_EXISTS != 0
	if hasMoreResults != (len(c.unreadStatements) > 0) {
		// Later statements would get the results of others.
		c.Close()
		return errUnexpectedResultCount
	}
	return nil
}
