package mcpserver

import (
	"context"
	"io"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// lastCallTime is how long calls in flight may go on at the end, and then how long their replies may take.
const lastCallTime = time.Second

// endingKey holds, in a call's context, a context that ends when its wait must.
type endingKey struct{}

// Serve speaks MCP on a pair of streams, such as stdio, until in or ctx ends. Unlike
// the SDK's transport it outlasts a malformed line, and it answers the calls in
// flight, which get one more second. A Read or Write that blocks is abandoned.
func Serve(ctx context.Context, server *mcp.Server, in io.Reader, out io.Writer) error {
	ending, endWaits := context.WithCancel(context.Background())
	defer endWaits()
	lines := newLineConnection(in, out)
	defer lines.Close()
	if _, err := server.Connect(context.WithValue(context.WithoutCancel(ctx), endingKey{}, ending), lines, nil); err != nil {
		return err
	}
	select {
	case <-lines.ended:
	case <-ctx.Done():
		lines.end()
	}
	if !lines.awaitReplies(lastCallTime) {
		endWaits()
		lines.awaitReplies(lastCallTime)
	}
	return nil
}
