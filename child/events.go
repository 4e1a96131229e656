package child

import (
	"context"
	"sync"
	"time"
)

// eventBuffer is how many events wait for an observer before it starts to miss some.
const eventBuffer = 1024

// EventKind says what happened.
type EventKind string

// The kinds.
const (
	EventStarted    EventKind = "started"
	EventSignal     EventKind = "signal"      // proctor sent a signal; of several in quick succession, the last
	EventStale      EventKind = "stale"       // the watchdog finds it silent
	EventStopped    EventKind = "stopped"     // it has finished, by itself or not
	EventStoppedAll EventKind = "stopped_all" // StopAll is done
	EventShutdown   EventKind = "shutdown"    // Close is done; always the last
)

// Event is something that happened to a manager, or to a job or process of its own.
type Event struct {
	Kind EventKind
	Time time.Time
	// Job or Registered is what it happened to, and Name is that one's name.
	Job        *Job
	Registered *Registered
	Name       string
	Signal     Signal
	// Missed is how many events before this one the observer was too slow for.
	Missed int
}

// Events returns what happens from now on. The channel is closed after
// EventShutdown, or when ctx ends. A slow observer blocks nothing, and misses events.
func (m *Manager) Events(ctx context.Context) <-chan Event { return m.events.subscribe(ctx) }

type hub struct {
	mu        sync.Mutex
	observers map[*observer]struct{}
	closed    bool
}

type observer struct {
	events chan Event
	missed int
	unhook func() bool
}

func (h *hub) subscribe(ctx context.Context) <-chan Event {
	// One place more, which is kept for the shutdown.
	o := &observer{events: make(chan Event, eventBuffer+1)}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		close(o.events)
		return o.events
	}
	if h.observers == nil {
		h.observers = map[*observer]struct{}{}
	}
	h.observers[o] = struct{}{}
	o.unhook = context.AfterFunc(ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.drop(o)
	})
	return o.events
}

func (h *hub) drop(o *observer) {
	if _, ok := h.observers[o]; ok {
		delete(h.observers, o)
		o.unhook()
		close(o.events)
	}
}

func (h *hub) publish(event Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for o := range h.observers {
		if len(o.events) >= eventBuffer {
			o.missed++
			continue
		}
		o.send(event)
	}
}

func (o *observer) send(event Event) {
	event.Time, event.Missed, o.missed = time.Now(), o.missed, 0
	o.events <- event
}

func (h *hub) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for o := range h.observers {
		o.send(Event{Kind: EventShutdown})
		h.drop(o)
	}
}
