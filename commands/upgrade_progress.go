package commands

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/proctor/proctor/display"
)

// upgradeProgress shows an upgrade's steps and its installer's output. It ignores
// failed writes, so that a reader who leaves does not stop the installer.
type upgradeProgress struct {
	ctx context.Context
	// out is a job's writer for proctor's own lines too, since a download's is redrawn.
	out     io.WriteCloser
	redraw  bool
	shownAt time.Time
	shown   int64 // the bytes of the download that were last shown
	midLine atomic.Bool
}

func newUpgradeProgress(ctx context.Context, stream *display.Stream) *upgradeProgress {
	return &upgradeProgress{ctx: ctx, out: stream.Job(), redraw: stream.IsTerminal(), shownAt: time.Now()}
}

func (p *upgradeProgress) Write(text []byte) (int, error) {
	if p.ctx.Err() == nil && len(text) > 0 {
		p.midLine.Store(text[len(text)-1] != '\n')
		// The write may outlast this call.
		own := bytes.Clone(text)
		writeUntil(p.ctx, func() { _, _ = p.out.Write(own) })
	}
	return len(text), nil
}

func (p *upgradeProgress) step(what string) {
	fmt.Fprintln(p, p.endLine()+what)
}

func (p *upgradeProgress) download(done, total int64) {
	const mib = 1 << 20
	pause := 2 * time.Second
	if p.redraw {
		pause = 100 * time.Millisecond
	}
	if done == p.shown || done != total && time.Since(p.shownAt) < pause {
		return
	}
	p.shown, p.shownAt = done, time.Now()
	text := fmt.Sprintf("  %.1f MiB", float64(done)/mib)
	if total > 0 {
		text += fmt.Sprintf(" of %.1f (%d%%)", float64(total)/mib, 100*done/total)
	}
	if p.redraw {
		fmt.Fprint(p, "\r"+text)
	} else {
		fmt.Fprintln(p, text)
	}
}

func (p *upgradeProgress) endLine() string {
	if !p.midLine.Swap(false) {
		return ""
	}
	return "\n"
}

func (p *upgradeProgress) finish() {
	writeUntil(p.ctx, func() {
		fmt.Fprint(p.out, p.endLine())
		_ = p.out.Close()
	})
}

// writeUntil waits for a write, but once ctx has ended only briefly, so that
// an output which nobody reads cannot keep a signal from ending the command.
func writeUntil(ctx context.Context, write func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		write()
	}()
	select {
	case <-done:
	case <-ctx.Done():
		select {
		case <-done:
		case <-time.After(100 * time.Millisecond):
		}
	}
}
