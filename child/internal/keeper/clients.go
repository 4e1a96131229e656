package keeper

import (
	"errors"
	"os"
	"time"

	"github.com/proctor/proctor/child/internal/sys"
	"github.com/proctor/proctor/child/internal/wire"
)

const (
	clientsMax = 256
	// requestsMax bounds one client's slow requests under way.
	requestsMax = 16
	helloMax    = 4 << 10
	// clientPatience is how long a client may take to say hello, or to hear of the finish.
	clientPatience = 2 * time.Second
)

// client is one connection. It is told only that something changed, and is sent
// the state of the moment, so a slow one never slows the job or builds a queue.
type client struct {
	conn     *wire.ToClient
	dirty    chan struct{}
	underWay chan struct{}
	armed    bool // it wants to hear of output too; under the job's mu
}

func newClient(stream sys.Conn) *client {
	return &client{
		conn:  wire.New[wire.Message, wire.Request](stream),
		dirty: make(chan struct{}, 1), underWay: make(chan struct{}, requestsMax),
	}
}

// send ignores failure: the client's reader notices that it has gone.
func (c *client) send(m *wire.Message) { _ = c.conn.Send(m, nil) }

func (c *client) reply(request *wire.Request, m *wire.Message) {
	if m.ID = request.ID; m.ID != 0 {
		c.send(m)
	}
}

func (c *client) nudge() {
	select {
	case c.dirty <- struct{}{}:
	default:
	}
}

// join starts pushing the state to a client, until it leaves or has heard of the finish.
func (j *job) join(c *client) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.status.Finished != 0 {
		return false
	}
	j.clients[c] = struct{}{}
	j.telling.Go(func() {
		for range c.dirty {
			j.mu.Lock()
			_, joined := j.clients[c]
			m := &wire.Message{Job: j.record.ID, State: j.stateLocked(), Frame: j.frame}
			j.mu.Unlock()
			if !joined {
				return
			}
			if c.send(m); m.State.Finished != 0 {
				return
			}
		}
	})
	return true
}

func (j *job) catchUp(c *client, seen uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.status.Seq > seen {
		c.nudge()
	}
}

func (j *job) leave(c *client) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.clients, c)
	c.nudge()
}

// dismissClients waits until all have heard of the finish, and hangs up on all but the owner.
func (j *job) dismissClients(owner *client) {
	hangUp := func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		for c := range j.clients {
			if c != owner {
				c.conn.Close()
			}
		}
	}
	impatience := time.AfterFunc(clientPatience, hangUp)
	j.telling.Wait()
	impatience.Stop()
	hangUp()
}

func (j *job) accept(listener *sys.Listener) {
	seats := make(chan struct{}, clientsMax)
	for {
		stream, err := listener.Accept()
		if errors.Is(err, os.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, for now
			continue
		}
		select {
		case seats <- struct{}{}:
			go func() {
				j.serve(newClient(stream))
				<-seats
			}()
		default:
			_ = stream.Close()
		}
	}
}

func (j *job) serve(c *client) {
	defer c.conn.Close()
	impatience := time.AfterFunc(clientPatience, c.conn.Close)
	hello, key, err := c.conn.ReceiveUpTo(helloMax)
	impatience.Stop()
	if err != nil || hello.Op != wire.OpHello || hello.Job != j.record.ID || string(key) != j.store.Key() {
		return
	}
	m := &wire.Message{Job: j.record.ID, Start: &j.record, Findings: j.probe(hello.Probe)}
	m.State = j.state()
	// The reply comes before any push, and a push then makes up for what happened in between.
	if c.reply(hello, m); !j.join(c) {
		return
	}
	defer j.leave(c)
	j.catchUp(c, m.State.Seq)
	for {
		request, payload, err := c.conn.Receive()
		if err != nil {
			return
		}
		j.dispatch(c, request, payload)
	}
}

// dispatch answers a request. Whatever may take a while runs aside, so that it holds up no kill.
func (j *job) dispatch(c *client, request *wire.Request, payload []byte) {
	if request.Op != wire.OpProbe {
		c.reply(request, j.answer(c, request, payload))
		return
	}
	go func() {
		c.underWay <- struct{}{}
		c.reply(request, j.answer(c, request, payload))
		<-c.underWay
	}()
}
