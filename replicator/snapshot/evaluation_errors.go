package snapshot

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/replicatord/replicatord/replicator/source"
	"github.com/replicatord/replicatord/schema/rowcodec"
)

// errRowsMasked reports a SELECT that has failed on rows that the next attempt will mask.
var errRowsMasked = errors.New("an expression raises an error for some rows")

// retryWithMasks calls read until it meets no new row whose expression raises an error. read must discard the rows of its previous call.
func (c *Chunk) retryWithMasks(read func() error) error {
	c.evaluationErrors = nil
	for {
		if err := read(); !errors.Is(err, errRowsMasked) {
			return err
		}
	}
}

// streamRows runs the SELECT that buildStatement builds with builder, unless that is "". It must be called within retryWithMasks.
func (c *Chunk) streamRows(conn *source.Conn, builder *rowcodec.SelectBuilder, buildStatement func() (string, error), handleRow func(cells [][]byte)) error {
	table := builder.GetTable()
	runStatement := func(handleRow func(cells [][]byte)) error {
		statement, err := buildStatement()
		if err != nil || statement == "" {
			return err
		}
		return conn.StreamTable(table, statement, handleRow)
	}
	builder.MaskRows(c.evaluationErrors[table.ID])
	readErr := runStatement(handleRow)
	if !builder.HasExpressions() || !source.IsEvaluationError(readErr) {
		return readErr
	}

	var keys [][]byte
	builder.MaskAllRows()
	err := runStatement(func(cells [][]byte) {
		if key := builder.ConvertRow(cells).Key; len(key) > 0 {
			keys = append(keys, bytes.Clone(key))
		}
	})
	if err != nil {
		return err
	}
	errorCount := len(c.evaluationErrors[table.ID])
	builder.MaskRows(c.evaluationErrors[table.ID])
	if err := c.findEvaluationErrors(conn, builder, keys); err != nil {
		return err
	}
	if len(c.evaluationErrors[table.ID]) == errorCount {
		// The row has changed since, or its key cannot be looked up.
		return readErr
	}
	return errRowsMasked
}

// findEvaluationErrors bisects keys, and adds the rows that fail to c.evaluationErrors.
func (c *Chunk) findEvaluationErrors(conn *source.Conn, builder *rowcodec.SelectBuilder, keys [][]byte) error {
	table := builder.GetTable()
	statement := builder.BuildKeyQuery(keys)
	if statement == "" {
		return nil
	}
	err := conn.StreamTable(table, statement, func([][]byte) {})
	switch {
	case !source.IsEvaluationError(err):
		return err
	case len(keys) > 1:
		middle := len(keys) / 2
		if err := c.findEvaluationErrors(conn, builder, keys[:middle]); err != nil {
			return err
		}
		return c.findEvaluationErrors(conn, builder, keys[middle:])
	}
	if c.evaluationErrors == nil {
		c.evaluationErrors = map[uint32]map[string]string{}
	}
	if c.evaluationErrors[table.ID] == nil {
		c.evaluationErrors[table.ID] = map[string]string{}
	}
	c.evaluationErrors[table.ID][string(keys[0])] = fmt.Sprintf("the source cannot evaluate an expression on this row of %s: %v; fix the row, or the expression", table.FormatName(), err)
	return nil
}
