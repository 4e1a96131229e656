package mcpserver

import (
	"context"
	"encoding/json"
	"runtime"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// kind is a parameter's JSON type.
type kind string

const (
	text    kind = "string"
	integer kind = "integer"
	boolean kind = "boolean"
	list    kind = "array"
	object  kind = "object"
)

type parameter struct {
	name        string
	kind        kind
	description string
}

type tool struct {
	name, description string
	readOnly          bool
	// The first parameter, if there is one, is the required one.
	parameters []parameter
	run        func(*call, context.Context) (json.RawMessage, error)
}

func tools() []tool {
	id := parameter{"id", text, "Job id or name."}
	waitFor := parameter{"waitFor", text, "Return when new output matches this RE2 pattern."}
	waitPort := parameter{"waitPort", integer, "Return when the job listens on this TCP port."}
	maxChars := parameter{"maxChars", integer, "Reply budget per stream. Default 8196, max 200000."}
	command := "Shell line."
	if runtime.GOOS == "windows" {
		command = "Shell line. This is Windows: cmd.exe runs it, unless the server is set to another shell or to docker."
	}
	return []tool{{
		name: "spawn", run: (*call).spawn,
		description: "Run a shell command as a job; returns its output and exit code. If it still runs at timeoutMs, or wants input, " +
			"it keeps running: continue with wait, stdin or kill. For a server, set waitFor or waitPort rather than using & or sleep. " +
			"For REPLs, editors and prompts, set tty. Long output keeps its start, end and error lines.",
		parameters: []parameter{
			{"command", text, command},
			{"cwd", text, "Folder. Default: the workdir."},
			{"env", object, "Extra environment variables."},
			{"tty", boolean, "Run on a real terminal, for interactive programs."},
			{"cols", integer, "Terminal width. Default 120."},
			{"rows", integer, "Terminal height. Default 30."},
			{"stdin", boolean, "Without tty: give it a pipe that stdin can write to."},
			{"background", boolean, "Return as soon as it has started."},
			{"timeoutMs", integer, "How long this call waits; never kills. Default 10000, max 55000."},
			waitFor, waitPort,
			{"deadlineMs", integer, "Kill the job after this long."},
			{"idleMs", integer, "Kill the job after this long without output or input."},
			{"name", text, "A name to use in place of the id."},
			{"detach", boolean, "Let it outlive this server."},
			maxChars,
		},
	}, {
		name: "wait", run: (*call).wait, readOnly: true,
		description: "Wait until a job exits, wants input, matches waitFor or listens on waitPort. " +
			"Returns only output you have not seen. Use this rather than sleeping or polling stdout.",
		parameters: []parameter{id, waitFor, waitPort, {"timeoutMs", integer, "Default 10000, max 55000."}, maxChars},
	}, {
		name: "stdin", run: (*call).stdin,
		description: "Type into a job started with tty or stdin, wait until it wants input again, and return the new output " +
			"(the screen, for a full-screen program).",
		parameters: []parameter{
			id,
			{"input", text, `Text to type. End it with \n to press Enter. \n \r \t \xHH \uHHHH are expanded.`},
			{"keys", list, "Keys pressed after input: Enter, Tab, Escape, Up, PageDown, F5, C-c, M-x..."},
			{"literal", boolean, "Do not expand backslashes in input."},
			{"eof", boolean, "Then end the input."},
			{"cols", integer, "Resize the terminal first."},
			{"rows", integer, "Resize the terminal first."},
			waitFor,
			{"timeoutMs", integer, "Default 2000; 10000 with waitFor."},
		},
	}, {
		name: "stdout", run: (*call).stdout, readOnly: true,
		description: "Read a job's log without waiting: its last lines, a page from a line number, the lines matching grep, " +
			"or the terminal's screen. Use it to fetch what a reply left out.",
		parameters: []parameter{
			id,
			{"lines", integer, "How many lines. Default 100."},
			{"from", integer, "First line, from 1. Default: the last lines."},
			{"column", integer, "Character at which line `from` starts, from 1."},
			{"stream", text, "stdout or stderr. Default: both."},
			{"grep", text, "RE2 pattern; searches the whole log."},
			{"context", integer, "Lines around each grep match."},
			{"screen", boolean, "Return the terminal's screen."},
			maxChars,
		},
	}, {
		name: "ps", run: (*call).ps, readOnly: true,
		description: "List live jobs and the last 20 finished, with their state and ports.",
	}, {
		name: "kill", run: (*call).kill,
		description: "Stop a job and every process it started; returns once all are gone. " +
			"Signals other than SIGTERM and SIGKILL are only delivered.",
		parameters: []parameter{
			id,
			{"signal", text, "Default SIGTERM."},
			{"graceMs", integer, "Time before SIGKILL follows. Default 5000."},
		},
	}}
}

func (t tool) definition() *mcp.Tool {
	reachesOut := t.name == "spawn" || t.name == "stdin"
	return &mcp.Tool{
		Name: t.name, Description: t.description, InputSchema: t.schema(),
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: t.readOnly, DestructiveHint: new(!t.readOnly), OpenWorldHint: &reachesOut},
	}
}

// schema is written out, since a map would lose the order in which a model should read the parameters.
func (t tool) schema() json.RawMessage {
	properties := make([]string, len(t.parameters))
	for i, p := range t.parameters {
		members := ""
		switch p.kind {
		case list:
			members = `,"items":{"type":"string"}`
		case object:
			members = `,"additionalProperties":{"type":"string"}`
		}
		properties[i] = `"` + p.name + `":{"type":"` + string(p.kind) + `"` + members + `,"description":` + strconv.Quote(p.description) + `}`
	}
	required := ""
	if len(t.parameters) > 0 {
		required = `,"required":["` + t.parameters[0].name + `"]`
	}
	return json.RawMessage(`{"type":"object","properties":{` + strings.Join(properties, ",") + `}` + required + `}`)
}
