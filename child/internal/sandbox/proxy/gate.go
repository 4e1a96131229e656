// Package proxy is a sandboxed job's way to the network under domain rules.
package proxy

import (
	"errors"

	"github.com/proctor/proctor/child/internal/sandbox"
)

// Open is a sandbox.OpenGate.
func Open(sandbox.GateConfig) (sandbox.Gate, error) { return nil, errors.ErrUnsupported }
