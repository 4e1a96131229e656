package child

import (
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/mattn/go-isatty"

	"github.com/proctor/proctor/child/internal/backend"
	"github.com/proctor/proctor/child/internal/sys"
	"github.com/proctor/proctor/child/internal/wire"
	"github.com/proctor/proctor/internal/fault"
)

// writerPatience is how long a job that was stopped waits for its writers to take the rest.
const writerPatience = time.Second

// keeperWithStreams starts a keeper for this one job, with the caller's streams
// as its own. A file is handed over, so that its bytes skip this process.
func (m *Manager) keeperWithStreams(j *Job, spec *Spec, place backend.Place) (*link, error) {
	options := sys.KeeperOptions{Detached: spec.Detach}
	var c copiers
	err := c.input(&options.Streams[0], spec.Stdin)
	if err == nil {
		err = c.output(&options.Streams[1], spec.Stdout)
	}
	if sameWriter(spec.Stdout, spec.Stderr) {
		options.Streams[2] = options.Streams[1] // one pipe keeps the order, and the writer to one goroutine
	} else if err == nil {
		err = c.output(&options.Streams[2], spec.Stderr)
	}
	defer c.closeLent()
	if err != nil {
		return nil, fault.New(fault.Limit, "cannot connect the job's streams: %v (end some jobs, or raise the system's limit)", fault.Cause(err))
	}
	setup := m.pool.setup(place)
	setup.Warm, setup.Forward = false, [3]bool{spec.Stdin != nil, spec.Stdout != nil, spec.Stderr != nil}
	j.afterFinish = c.wait
	return m.pool.start(setup, options)
}

// canLend is false for a Windows console, which only the processes attached to it can use.
func canLend(file *os.File) bool { return runtime.GOOS != "windows" || !isatty.IsTerminal(file.Fd()) }

func sameWriter(a, b io.Writer) (same bool) {
	defer func() { _ = recover() }() // some writers cannot be compared
	return a == b
}

// copiers carry the streams that are not files.
type copiers struct {
	lent    []*os.File // the keeper's ends
	outputs sync.WaitGroup
}

func (c *copiers) input(end **os.File, from io.Reader) error {
	if file, ok := from.(*os.File); ok && canLend(file) || from == nil {
		*end = file
		return nil
	}
	read, write, err := os.Pipe()
	if err != nil {
		return err
	}
	*end, c.lent = read, append(c.lent, read)
	go func() {
		_, _ = io.Copy(write, from) // either failure ends the job's input
		_ = write.Close()
	}()
	return nil
}

func (c *copiers) output(end **os.File, to io.Writer) error {
	if file, ok := to.(*os.File); ok && canLend(file) || to == nil {
		*end = file
		return nil
	}
	read, write, err := os.Pipe()
	if err != nil {
		return err
	}
	*end, c.lent = write, append(c.lent, write)
	c.outputs.Go(func() {
		_, _ = io.Copy(to, read) // the keeper sees the closed pipe, and stops the job
		_ = read.Close()
	})
	return nil
}

func (c *copiers) closeLent() {
	for _, file := range c.lent {
		_ = file.Close()
	}
}

// wait returns when the writers have had all the output. A writer that is stuck
// holds up a job that ended by itself, as a pipe would, until somebody stops it.
func (c *copiers) wait(state *wire.State, stopped <-chan struct{}) {
	copied := make(chan struct{})
	go func() {
		c.outputs.Wait()
		close(copied)
	}()
	if state.EndedBy == "" {
		select {
		case <-copied:
		case <-stopped:
		}
	}
	select {
	case <-copied:
	case <-time.After(writerPatience):
	}
}
