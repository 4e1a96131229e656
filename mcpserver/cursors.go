package mcpserver

import (
	"sync"

	"github.com/proctor/proctor/child"
)

// cursorsKept is past the number of live and finished jobs that there are by default.
const cursorsKept = 2048

// cursors remembers how much of each job's output each client has been given. It
// forgets those that have gone unused longest, which then get the output again.
type cursors struct {
	mu           sync.Mutex
	fresh, stale map[reader]child.Cursor
}

type reader struct{ client, job string }

func (c *cursors) get(client string, job *child.Job) child.Cursor {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cursor, ok := c.fresh[reader{client, job.ID()}]; ok {
		return cursor
	}
	return c.stale[reader{client, job.ID()}]
}

func (c *cursors) set(client string, job *child.Job, cursor child.Cursor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fresh == nil || len(c.fresh) >= cursorsKept {
		c.stale, c.fresh = c.fresh, map[reader]child.Cursor{}
	}
	c.fresh[reader{client, job.ID()}] = cursor
}
