package testenv

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// User is a scratch user, with a home, a state folder and a workdir.
type User struct {
	Home, State, Work string
	Env               []string // later entries win
}

// NewUser makes one whose jobs are not sandboxed, and kills its detached jobs when the test ends.
func NewUser(t testing.TB) *User {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	u := &User{Home: filepath.Join(root, "home"), State: filepath.Join(root, "state"), Work: filepath.Join(root, "work")}
	for _, folder := range [...]string{u.Home, u.Work} {
		if err := os.Mkdir(folder, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	u.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + u.Home, "LANG=C.UTF-8", "TERM=xterm-256color",
		"PROCTOR_HOME=" + u.State, "PROCTOR_SANDBOX=off", "GORACE=" + os.Getenv("GORACE"),
	}
	t.Cleanup(func() { _ = u.Command(t, "kill", "--all", "-s", "KILL").Run() })
	return u
}

// Command prepares a run of the built binary as this user.
func (u *User) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env, cmd.Dir = u.Env, u.Work
	return cmd
}

// Args are a tool's arguments.
type Args map[string]any

// Reply holds the fields of any tool's reply, row or failure.
type Reply struct {
	ID, Pid, Status, Signal, EndedBy, Stdout, Stderr, Reason, Waiting, Note string
	Name, Command, Cwd, Sandbox, Error, Message                             string
	ExitCode                                                                *int
	Left, OSPid                                                             int
	Ports                                                                   []int
	Stale, TTY                                                              bool
}

// Exited reports whether the command exited with that code.
func (r Reply) Exited(code int) bool { return r.ExitCode != nil && *r.ExitCode == code }

// Client speaks MCP to a real proctor serve. It is safe for concurrent use.
type Client struct {
	Server *exec.Cmd
	Input  io.WriteCloser
	// Ended is closed when the server has exited.
	Ended chan struct{}

	t       testing.TB
	mu      sync.Mutex
	lastID  int
	waiting map[int]chan json.RawMessage
}

// Serve starts a server, and ends it when the test does.
func (u *User) Serve(t testing.TB, flags ...string) *Client {
	t.Helper()
	return Connect(t, u.Command(t, append([]string{"serve"}, flags...)...))
}

// Connect is Serve for a command that the test has prepared.
func Connect(t testing.TB, server *exec.Cmd) *Client {
	t.Helper()
	c := &Client{Server: server, Ended: make(chan struct{}), t: t, waiting: map[int]chan json.RawMessage{}}
	c.Input, _ = server.StdinPipe()
	output, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	go c.read(output)
	t.Cleanup(c.Close)
	c.Await(c.Send("initialize", Args{"protocolVersion": "2025-06-18", "capabilities": Args{}, "clientInfo": Args{"name": "test", "version": "1"}}))
	c.write(Args{"method": "notifications/initialized"})
	return c
}

func (c *Client) read(output io.Reader) {
	defer close(c.Ended)
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			_ = c.Server.Wait()
			return
		}
		var message struct{ ID int }
		_ = json.Unmarshal(line, &message)
		c.mu.Lock()
		if answer := c.waiting[message.ID]; answer != nil {
			answer <- line
			delete(c.waiting, message.ID)
		}
		c.mu.Unlock()
	}
}

func (c *Client) write(message Args) {
	message["jsonrpc"] = "2.0"
	line, _ := json.Marshal(message)
	_, _ = c.Input.Write(append(line, '\n')) // Await notices a server that has gone
}

// Pending is a request in flight.
type Pending struct {
	id     int
	answer chan json.RawMessage
}

// Send starts a request.
func (c *Client) Send(method string, params Args) Pending {
	c.mu.Lock()
	c.lastID++
	p := Pending{c.lastID, make(chan json.RawMessage, 1)}
	c.waiting[p.id] = p.answer
	c.mu.Unlock()
	c.write(Args{"id": p.id, "method": method, "params": params})
	return p
}

// Begin starts a call of a tool.
func (c *Client) Begin(tool string, args Args) Pending {
	return c.Send("tools/call", Args{"name": tool, "arguments": args})
}

// Cancel tells the server that the request is no longer wanted.
func (c *Client) Cancel(p Pending) {
	c.write(Args{"method": "notifications/cancelled", "params": Args{"requestId": p.id}})
}

// Await returns the whole JSON-RPC response, or fails the test and returns nil.
func (c *Client) Await(p Pending) json.RawMessage {
	c.t.Helper()
	select {
	case line := <-p.answer:
		return line
	case <-c.Ended:
		if len(p.answer) > 0 {
			return <-p.answer
		}
		c.t.Error("the server exited without answering")
	case <-time.After(2 * Patience):
		c.t.Error("the server did not answer")
	}
	return nil
}

// Text returns the text of a tool's result.
func (c *Client) Text(p Pending) string {
	c.t.Helper()
	var response struct {
		Result struct{ Content []struct{ Text string } }
	}
	line := c.Await(p)
	if json.Unmarshal(line, &response) != nil || len(response.Result.Content) != 1 {
		c.t.Errorf("not a result with one text block: %.300s", line)
		return "null"
	}
	return response.Result.Content[0].Text
}

// Result returns a tool's reply or failure.
func (c *Client) Result(p Pending) (r Reply) {
	c.t.Helper()
	if text := c.Text(p); json.Unmarshal([]byte(text), &r) != nil {
		c.t.Errorf("not a reply: %.300s", text)
	}
	return r
}

// Try calls a tool that may fail.
func (c *Client) Try(tool string, args Args) Reply {
	c.t.Helper()
	return c.Result(c.Begin(tool, args))
}

// Call calls a tool that must not fail. Only the test's own goroutine may use it.
func (c *Client) Call(tool string, args Args) Reply {
	c.t.Helper()
	r := c.Try(tool, args)
	if r.Error != "" || r.ID == "" {
		c.t.Fatalf("%s failed: %s: %s", tool, r.Error, r.Message)
	}
	return r
}

// Jobs calls ps.
func (c *Client) Jobs() (rows []Reply) {
	c.t.Helper()
	if text := c.Text(c.Begin("ps", nil)); !strings.HasPrefix(text, "[") || json.Unmarshal([]byte(text), &rows) != nil {
		c.t.Errorf("not a list: %.300s", text)
	}
	return rows
}

// Close ends the server's input, and waits for it to exit.
func (c *Client) Close() {
	_ = c.Input.Close()
	select {
	case <-c.Ended:
	case <-time.After(Patience):
		c.t.Error("the server did not exit at the end of its input")
		_ = c.Server.Process.Kill()
		<-c.Ended
	}
}
