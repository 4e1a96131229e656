package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/proctor/proctor/child/internal/backend"
	"github.com/proctor/proctor/child/internal/sandbox/domains"
	"github.com/proctor/proctor/internal/fault"
)

// backEndVariable forces a back end.
const backEndVariable = "PROCTOR_SANDBOX_BACKEND"

type site struct {
	rules   Rules
	network string
	forced  string

	once    sync.Once
	policy  *policy // nil where there is no back end
	place   backend.Place
	notice  string
	failure *fault.Error
}

// NewSite checks the rules. It touches no file.
func NewSite(r Rules) (backend.Site, error) {
	paths := slices.Concat(r.AllowWrite, r.DenyRead, r.DenyWrite)
	explicit := len(paths) > 0 || r.Root != ""
	if r.Root != "" {
		r.Workdir = r.Root
	}
	for _, path := range append(paths, r.Workdir, r.State) {
		if !filepath.IsAbs(path) || strings.ContainsRune(path, 0) {
			return nil, fault.New(fault.Invalid, "cannot use a path of the sandbox: it is empty, relative or holds a NUL (give an absolute path)")
		}
	}
	hosts, err := domains.Parse(r.AllowDomains, r.DenyDomains)
	if err != nil {
		return nil, fault.From(err, fault.Invalid)
	}
	s := &site{rules: r, forced: strings.ToLower(strings.TrimSpace(os.Getenv(backEndVariable)))}
	if !slices.Contains([]string{"", bubblewrap, landlock, landlockAlone}, s.forced) {
		return nil, fault.New(fault.Invalid, "cannot use %s: it names no back end (use %s, %s or %s)", backEndVariable, bubblewrap, landlock, landlockAlone)
	}
	if r.NoNetwork {
		s.network = networkNone
	} else if !hosts.Open() {
		s.network = networkProxy
	}
	s.rules.Required = r.Required || explicit || s.network != networkOpen
	return s, nil
}

func (s *site) Ready(context.Context, backend.Patience) (backend.Place, error) {
	if s.once.Do(s.choose); s.failure != nil {
		return backend.Place{}, s.failure
	}
	return s.place, nil
}

func (s *site) choose() {
	p, lack := choose(s.rules, s.network, s.forced)
	switch {
	case p == nil && (s.rules.Required || s.forced != ""):
		s.failure = unavailable("cannot sandbox the command: %s", lack)
	case p == nil:
		s.place, s.notice = backend.Place{Kind: backend.Host}, "Commands run without a sandbox: "+lack+"."
	default:
		label := p.backEnd
		if label == landlockAlone {
			label = landlock
		}
		// Where the rules are required, the keeper refuses each start for as long as the lack lasts.
		if lack != "" && !s.rules.Required {
			s.notice = "The sandbox (" + label + ") " + lack + "."
		}
		s.policy = p
		s.place = backend.Place{Kind: backend.Sandbox, Settings: p.fields().encode(), Label: label, Heavy: p.proxied()}
	}
}

func (s *site) Notice() string {
	s.once.Do(s.choose)
	return s.notice
}

func (s *site) Close() {}
