//go:build unix

package mcpserver_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/internal/testenv"
	"github.com/proctor/proctor/mcpserver"
)

// connect returns a way to call tools, as a new client.
func connect(t *testing.T, transport mcp.Transport) func(string, testenv.Args) testenv.Reply {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return func(tool string, args testenv.Args) (r testenv.Reply) {
		t.Helper()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
		if err == nil {
			err = json.Unmarshal([]byte(result.Content[0].(*mcp.TextContent).Text), &r)
		}
		if err != nil || result.IsError != (r.Error != "") {
			t.Fatalf("%s: %v, %+v", tool, err, r)
		}
		return r
	}
}

func TestStatelessHTTPKeepsItsPlaceInTheOutput(t *testing.T) {
	t.Parallel()
	server := newServer(t)
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(web.Close)
	call := connect(t, &mcp.StreamableClientTransport{Endpoint: web.URL})
	first := call("spawn", testenv.Args{"command": "echo once"})
	if second := call("wait", testenv.Args{"id": first.ID}); first.Stdout != "once\n" || second.Stdout != "" {
		t.Errorf("%+v, then %+v", first, second)
	}
}

func newServer(t *testing.T) *mcp.Server {
	manager, err := child.New(child.Config{Home: t.TempDir(), Workdir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = manager.Close() })
	return mcpserver.New(manager)
}

func TestServerOnTheSDKsTransports(t *testing.T) {
	t.Parallel()
	for name, mount := range map[string]func(*testing.T, *mcp.Server) func() mcp.Transport{
		"memory": func(t *testing.T, server *mcp.Server) func() mcp.Transport {
			return func() mcp.Transport {
				near, far := mcp.NewInMemoryTransports()
				if _, err := server.Connect(t.Context(), far, nil); err != nil {
					t.Fatal(err)
				}
				return near
			}
		},
		"http": func(t *testing.T, server *mcp.Server) func() mcp.Transport {
			web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
			t.Cleanup(web.Close)
			return func() mcp.Transport { return &mcp.StreamableClientTransport{Endpoint: web.URL} }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dial := mount(t, newServer(t))
			first, second := connect(t, dial()), connect(t, dial())

			id := first("spawn", testenv.Args{"command": "echo ready; cat", "stdin": "true", "waitFor": "ready\n"}).ID
			if r := first("stdin", testenv.Args{"id": id, "input": `more\n`, "waitFor": "more\n"}); r.Stdout != "more\n" {
				t.Errorf("%+v", r)
			}
			if r := second("kill", testenv.Args{"id": id}); !r.Exited(143) {
				t.Errorf("%+v", r)
			}
			if r := second("wait", testenv.Args{"id": id}); r.Stdout != "ready\nmore\n" {
				t.Errorf("a second client is not given what the first was: %+v", r)
			}
			if r := first("wait", testenv.Args{"id": id}); r.Stdout != "" {
				t.Errorf("the first is given it again: %+v", r)
			}
			if r := first("stdout", testenv.Args{"id": "nobody"}); r.Error != "process_not_found" {
				t.Errorf("%+v", r)
			}
		})
	}
}
