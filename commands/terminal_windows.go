package commands

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/proctor/proctor/display"
)

// sizePeriod is how often the window is measured. A console announces a resize only among its keys, where Read drops it.
const sizePeriod = 200 * time.Millisecond

// watchSize tells when the terminal's size may have changed, until ctx ends.
func watchSize(ctx context.Context, out *display.Stream) <-chan struct{} {
	resized := make(chan struct{}, 1)
	cols, rows := out.Size()
	go func() {
		for look := time.Tick(sizePeriod); ; {
			select {
			case <-look:
			case <-ctx.Done():
				return
			}
			if nowCols, nowRows := out.Size(); nowCols != cols || nowRows != rows {
				cols, rows = nowCols, nowRows
				select {
				case resized <- struct{}{}:
				default:
				}
			}
		}
	}()
	return resized
}

// readKeys gives back the Ctrl-Z that Go takes for the end of a console's input, even in raw mode.
func readKeys(keyboard *os.File, buffer []byte) (int, error) {
	n, err := keyboard.Read(buffer)
	if errors.Is(err, io.EOF) {
		return copy(buffer, "\x1a"), nil
	}
	return n, err
}
