package commands

import (
	"os"
	"syscall"
	"testing"
)

func TestSignalAtTheEndOfAWaitIsNeverLost(t *testing.T) {
	for range 2000 {
		ending := make(chan os.Signal, 1)
		ctx, stop := untilSignal(t.Context(), ending)
		ending <- syscall.SIGTERM
		stop()
		if _, taken := signalIn(ctx); taken == (len(ending) == 1) {
			t.Fatalf("taken as the cause: %t, and left in the channel: %d", taken, len(ending))
		}
	}
}
