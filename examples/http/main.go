// Http serves proctor's tools over streamable HTTP, on loopback and behind a token.
// Whoever has the token can run commands as this user.
//
//	go run ./examples/http -port 8931
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/mcpserver"
)

func main() {
	child.Init()
	log.SetFlags(0)
	port := flag.Int("port", 0, "the port on 127.0.0.1; 0 takes a free one")
	flag.Parse()
	if err := run(*port); err != nil {
		log.Fatal(err)
	}
}

func run(port int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	config, err := child.ConfigFromEnv(nil)
	if err != nil {
		return err
	}
	// As proctor serve has it.
	config.Sandbox.Use, config.Warm = cmp.Or(config.Sandbox.Use, child.SandboxAuto), true
	config.Warn = func(message string) { log.Print(message) }
	manager, err := child.New(config)
	if err != nil {
		return err
	}
	defer manager.Close()

	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return err
	}
	// Made here, since jobs inherit the environment and can read the arguments.
	token := rand.Text()
	fmt.Printf("http://%s\nAuthorization: Bearer %s\n", listener.Addr(), token)

	tools := mcpserver.New(manager)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, nil)
	server := &http.Server{Handler: requireToken(token, handler), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return manager.Close()
}

func requireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
