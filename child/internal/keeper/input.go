package keeper

import (
	"bytes"
	"cmp"
	"runtime"
	"time"

	"github.com/proctor/proctor/child/internal/backend"
	"github.com/proctor/proctor/child/internal/wire"
	"github.com/proctor/proctor/internal/fault"
	"github.com/proctor/proctor/internal/keys"
	"github.com/proctor/proctor/internal/screen"
)

const (
	// Many programs take what comes in one read for one key, or for a paste.
	keyPause = 3 * time.Millisecond
	// escapePause keeps Escape from joining the next key as Alt.
	escapePause = 60 * time.Millisecond
	// lineEnds are the keys after which a terminal in line mode holds nothing: Enter, ^D, ^U and the signals.
	lineEnds = "\r\n\x04\x15\x03\x1a\x1c"
)

// typeInto turns a request into what a keyboard would send, and queues it whole or not at all.
func (j *job) typeInto(typing wire.Typing, text []byte) error {
	if j.typist == nil {
		return fault.New(fault.NoInput, "cannot type into %s: it has no terminal or input pipe", j.record.ID)
	}
	terminal := j.record.Input == backend.Terminal
	var modes screen.Modes
	j.mu.Lock()
	if j.screen != nil {
		modes = j.screen.Modes()
	}
	open := j.openLine
	j.mu.Unlock()

	if terminal && !typing.Raw {
		text = keys.Typed(text, modes.BracketedPaste)
	}
	strokes, all := []stroke{{text: text}}, text[:len(text):len(text)]
	for _, name := range typing.Keys {
		key, err := keys.Encode(name, modes.ApplicationCursor)
		if err != nil {
			return fault.From(err, fault.Invalid)
		}
		if !terminal && string(key) == "\r" {
			key = []byte("\n")
		}
		strokes, all = append(strokes, stroke{pause: pauseAfter(all), text: key}), append(all, key...)
	}
	if terminal && !typing.Raw {
		if err := j.checkLines(open, all); err != nil {
			return err
		}
	}
	if typing.EOF {
		end := stroke{close: true}
		if terminal {
			end = stroke{pause: pauseAfter(all), text: j.endOfInput(lineAfter(open, all))}
		}
		strokes, all = append(strokes, end), append(all, end.text...)
	}
	if err := j.typist.add(backlogMax, strokes...); err != nil {
		return err
	}
	j.typed(all)
	return nil
}

func pauseAfter(typed []byte) time.Duration {
	switch {
	case len(typed) == 0:
		return 0
	case typed[len(typed)-1] == 0x1b:
		return escapePause
	}
	return keyPause
}

// checkLines refuses a line that the terminal would cut without a word.
func (j *job) checkLines(open int, text []byte) error {
	const shortestLimit = 255
	longest := 0
	for {
		end := bytes.IndexAny(text, lineEnds)
		if end < 0 {
			longest = max(longest, open+len(text))
			break
		}
		if end > 0 {
			longest = max(longest, open+end)
		}
		open, text = 0, text[end+1:]
	}
	if longest <= shortestLimit {
		return nil
	}
	if mode := j.tree.Mode(); mode.Lines && mode.LineMax > 0 && longest > mode.LineMax {
		return fault.New(fault.InputFailed, "cannot type a line of %d bytes: the terminal is in line mode and would cut it at %d, so nothing was typed (use shorter lines, a file, or a job with an input pipe)", longest, mode.LineMax)
	}
	return nil
}

// lineAfter is the length of the unfinished line once text is typed.
func lineAfter(open int, text []byte) int {
	if end := bytes.LastIndexAny(text, lineEnds); end >= 0 {
		return len(text) - end - 1
	}
	return open + len(text)
}

func (j *job) endOfInput(open int) []byte {
	switch {
	case runtime.GOOS == "windows" && j.record.Place != backend.Docker:
		return []byte("\x1a\r")
	case open > 0 && j.tree.Mode().Lines:
		return []byte("\x04\x04") // the first only hands over the unfinished line
	}
	return []byte("\x04")
}

// typed notes that text went to the job.
func (j *job) typed(text []byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lastInput = time.Now()
	if j.screen != nil {
		j.openLine = lineAfter(j.openLine, text)
	}
}

func (j *job) resize(cols, rows int) error {
	j.mu.Lock()
	if j.screen == nil {
		j.mu.Unlock()
		return fault.New(fault.NoInput, "cannot resize %s: it has no terminal", j.record.ID)
	}
	// The screen first, so that the job's redraw finds it ready.
	oldCols, oldRows := j.screen.Size()
	j.screen.Resize(cmp.Or(cols, oldCols), cmp.Or(rows, oldRows))
	cols, rows = j.screen.Size()
	j.lastInput = time.Now()
	j.changed(false)
	j.mu.Unlock()
	return j.tree.Resize(cols, rows)
}
