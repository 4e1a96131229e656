package commands

import "os"

// serveOnOneThread changes nothing: a client's pipes cannot be polled here.
func serveOnOneThread(in, out *os.File) (_, _ *os.File, restore func()) { return in, out, func() {} }
