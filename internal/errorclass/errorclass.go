// Package errorclass distinguishes permanent errors, which require operator action, from transient ones.
package errorclass

import (
	"errors"
	"strings"
)

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// MarkPermanent marks err as an error that a retry cannot fix. It returns nil for nil.
func MarkPermanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// IsPermanent reports whether Permanent marked err or an error that err wraps.
func IsPermanent(err error) bool { return errors.As(err, new(permanentError)) }

// Split returns the errors that errors.Join combined into err, at any depth.
func Split(err error) []error {
	if err == nil {
		return nil
	}
	if marked, ok := err.(permanentError); ok { //nolint:errorlint // a join inside another wrapper must keep that wrapper's message
		err = marked.error
	}
	joined, ok := err.(interface{ Unwrap() []error })
	// An error that wraps several errors and adds its own message is not split.
	if !ok || err.Error() != errors.Join(joined.Unwrap()...).Error() {
		return []error{err}
	}
	var leaves []error
	for _, inner := range joined.Unwrap() {
		leaves = append(leaves, Split(inner)...)
	}
	return leaves
}

// FormatOneLine returns the message of err on one line.
func FormatOneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }
