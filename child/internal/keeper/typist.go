package keeper

import (
	"bytes"
	"sync"
	"time"

	"github.com/proctor/proctor/child/internal/backend"
	"github.com/proctor/proctor/internal/fault"
)

const (
	// backlogMax bounds the input that waits for a job that does not read.
	backlogMax = 16 << 20
	// answersMax is the backlog past which a terminal's replies to queries are dropped.
	answersMax = 4 << 10
	// writeSize is how much is written at once, so that the backlog shows progress.
	writeSize = 32 << 10
)

// stroke is one piece of input.
type stroke struct {
	pause time.Duration // before it
	text  []byte
	close bool // the pipe, after it
}

// typist queues a job's input, so that nobody who types is held up by a job that does not read.
type typist struct {
	wake chan struct{}
	over <-chan struct{}

	mu      sync.Mutex
	queue   []stroke
	waiting int // bytes queued or being written
	closed  bool
}

func newTypist(over <-chan struct{}) *typist {
	return &typist{wake: make(chan struct{}, 1), over: over}
}

// add queues all of the strokes, or none.
func (t *typist) add(limit int, strokes ...stroke) error {
	size := 0
	for _, s := range strokes {
		size += len(s.text)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed && size > 0 {
		return fault.New(fault.InputFailed, "cannot type: the job's input has been closed (start a new job)")
	}
	if t.waiting+size > limit {
		return fault.New(fault.InputFailed, "cannot type: with the %d bytes that the job has not read, that is more than 16 MiB (wait for it to read, or use a file)", t.waiting)
	}
	for _, s := range strokes {
		if !t.closed {
			t.queue, t.closed = append(t.queue, s), s.close
		}
	}
	t.waiting += size
	select {
	case t.wake <- struct{}{}:
	default:
	}
	return nil
}

func (t *typist) answer(reply []byte) { _ = t.add(answersMax, stroke{text: bytes.Clone(reply)}) }

func (t *typist) backlog() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.waiting
}

// idle reports whether more input could come, and none is on its way.
func (t *typist) idle() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.waiting == 0 && !t.closed
}

func (t *typist) run(tree backend.Tree) {
	for {
		select {
		case <-t.wake:
		case <-t.over:
			return
		}
		t.mu.Lock()
		strokes := t.queue
		t.queue = nil
		t.mu.Unlock()
		for _, s := range strokes {
			t.write(tree, s)
		}
	}
}

func (t *typist) write(tree backend.Tree, s stroke) {
	if s.pause > 0 {
		select {
		case <-time.After(s.pause):
		case <-t.over:
			return
		}
	}
	for text := s.text; len(text) > 0; {
		n := min(len(text), writeSize)
		if _, err := tree.Write(text[:n]); err != nil {
			return // the tree is closed, and the backlog tells what never arrived
		}
		text = text[n:]
		t.mu.Lock()
		t.waiting -= n
		t.mu.Unlock()
	}
	if s.close {
		_ = tree.CloseInput()
	}
}
