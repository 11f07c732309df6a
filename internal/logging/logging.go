// Package logging creates the logger: text or JSON, to standard error or to a file that can be rotated.
package logging

import (
	"fmt"
	"os"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/replicatord/replicatord/internal/config"
	"github.com/replicatord/replicatord/internal/printable"
)

// New returns a logger that writes to output.
func New(settings config.Log, output zapcore.WriteSyncer) *zap.Logger {
	encoderConfig := zap.NewProductionEncoderConfig()
	encoderConfig.TimeKey = "time"
	encoderConfig.EncodeTime = zapcore.ISO8601TimeEncoder
	encoderConfig.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(encoderConfig)
	if settings.Format != "json" {
		encoderConfig.EncodeLevel = zapcore.CapitalLevelEncoder
		encoderConfig.ConsoleSeparator = " "
		encoder = zapcore.NewConsoleEncoder(encoderConfig)
	}
	level, _ := zapcore.ParseLevel(settings.Level) // config.Load has validated it.
	// zap escapes only the control characters below U+0020.
	escaped := zapcore.AddSync(printable.LineWriter{Output: output})
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(escaped), level))
}

// File is a log file in append mode.
type File struct {
	path  string
	mutex sync.Mutex
	file  *os.File
}

// Open opens the log file at path, and creates it if it does not exist.
func Open(path string) (*File, error) {
	f := &File{path: path}
	return f, f.Reopen()
}

// Reopen switches to the file that is now at the path. On failure, the previous file stays open.
func (f *File) Reopen() error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return fmt.Errorf("%w; give -l a writable file", err)
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.file != nil {
		_ = f.file.Close()
	}
	f.file = file
	return nil
}

func (f *File) Write(line []byte) (int, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.file.Write(line)
}

// Sync does nothing, since nothing is buffered.
func (f *File) Sync() error { return nil }
