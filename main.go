// Proctor runs processes for AI agents, people and scripts.
package main

import (
	"os"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/commands"
	"github.com/proctor/proctor/display"
)

func main() {
	child.Init()
	os.Exit(commands.Main(display.Open(), os.Args[1:]))
}
