package statuspage

import (
	"cmp"
	"slices"
	"sync"

	"go.uber.org/zap/zapcore"

	"github.com/replicatord/replicatord/internal/printable"
)

const (
	maxEventCount = 200
	// An entry is merged into an earlier event within mergeSeconds, if they differ in nothing but the space.
	mergeSeconds = 60
)

// event is one or more log entries. Time and Space are those of the last one.
type event struct {
	eventKey
	Time  int64  `json:"time"`
	Space string `json:"space"`
	Count int    `json:"count"`
}

type eventKey struct {
	Level   string `json:"level"`
	Message string `json:"message"`
	Target  string `json:"target"`
	Detail  string `json:"detail"`
}

// EventLog keeps the recent log entries, whatever log.level is. The zero value is empty.
type EventLog struct {
	mutex sync.Mutex
	// events are oldest first.
	events []event
}

// WrapCore returns a core that writes to core and to l, for zap.WrapCore.
func (l *EventLog) WrapCore(core zapcore.Core) zapcore.Core {
	return zapcore.NewTee(core, eventCore{LevelEnabler: zapcore.InfoLevel, log: l})
}

func (l *EventLog) addEvent(added event) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	index := slices.IndexFunc(l.events, func(e event) bool { return e.eventKey == added.eventKey && added.Time-e.Time <= mergeSeconds })
	if index >= 0 {
		added.Count += l.events[index].Count
		l.events = slices.Delete(l.events, index, index+1)
	} else if len(l.events) == maxEventCount {
		l.events = slices.Delete(l.events, 0, 1)
	}
	l.events = append(l.events, added)
}

// listEvents returns the events, newest first.
func (l *EventLog) listEvents() []event {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	events := append([]event{}, l.events...)
	slices.Reverse(events)
	return events
}

// eventCore is the zapcore.Core of an EventLog.
type eventCore struct {
	zapcore.LevelEnabler
	log    *EventLog
	fields []zapcore.Field
}

func (c eventCore) With(fields []zapcore.Field) zapcore.Core {
	c.fields = slices.Concat(c.fields, fields)
	return c
}

func (c eventCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

// Write keeps only the fields that it names, since others, such as `key`, hold row values.
func (c eventCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range slices.Concat(c.fields, fields) {
		field.AddTo(encoder)
	}
	getText := func(key string) string {
		text, _ := encoder.Fields[key].(string)
		return text
	}
	detail := cmp.Or(getText("error"), getText("reason"), getText("cause"), getText("warning"))
	c.log.addEvent(event{
		eventKey: eventKey{Level: entry.Level.String(), Message: redactText(entry.Message), Target: getText("target"), Detail: redactText(detail)},
		Time:     entry.Time.Unix(),
		Space:    printable.Escape(getText("space")),
		Count:    1,
	})
	return nil
}

func (eventCore) Sync() error { return nil }
