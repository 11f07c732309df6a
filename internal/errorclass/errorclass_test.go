package errorclass

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWrappedPermanentErrorKeepsItsClassAndCause(t *testing.T) {
	err := fmt.Errorf("read: %w", errors.Join(io.ErrShortWrite, MarkPermanent(io.EOF)))
	require.True(t, IsPermanent(err))
	require.ErrorIs(t, err, io.EOF)
	require.False(t, IsPermanent(io.EOF))
	require.NoError(t, MarkPermanent(nil))
	require.Equal(t, "read: short write; EOF", FormatOneLine(err))
}

func TestSplitKeepsAWrappersMessage(t *testing.T) {
	wrapped := fmt.Errorf("space s: %w", errors.Join(io.EOF, io.ErrShortWrite))
	require.Equal(t, []error{io.EOF, io.ErrClosedPipe, wrapped}, Split(MarkPermanent(errors.Join(io.EOF, errors.Join(io.ErrClosedPipe, wrapped)))))
	require.Empty(t, Split(nil))
}
