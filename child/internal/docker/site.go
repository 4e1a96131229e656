package docker

import (
	"github.com/proctor/proctor/child/internal/backend"
	"github.com/proctor/proctor/internal/fault"
)

// NewSite checks the settings. It does not reach for the engine.
func NewSite(s Settings) (backend.Site, error) {
	if err := s.withNames().validate(); err != nil {
		return nil, err
	}
	return nil, fault.New(fault.DockerUnavailable, "cannot use docker mode: this build lacks it")
}

// NewLauncher makes the keeper's side from Place.Settings.
func NewLauncher(string) (backend.Launcher, error) {
	return nil, fault.New(fault.DockerUnavailable, "cannot use docker mode: this build lacks it")
}

// Survivors lists the processes that provably belong to a job whose keeper is gone.
func Survivors(backend.Identity) []backend.Process { return nil }

// SignalSurvivors sends sig once to each of them, and reports how many there were.
func SignalSurvivors(backend.Identity, backend.Signal) int { return 0 }
