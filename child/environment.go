package child

import (
	"math"
	"os"
	"strings"

	"github.com/proctor/proctor/internal/fault"
	"github.com/proctor/proctor/internal/parse"
)

// ConfigFromEnv reads the variables in docs/settings.md through getenv, or from
// the environment if that is nil. An empty variable counts as unset.
func ConfigFromEnv(getenv func(name string) string) (Config, error) {
	if getenv == nil {
		getenv = os.Getenv
	}
	v := variables{getenv: getenv}
	word := func(choices ...string) func(string) (string, error) {
		return func(text string) (string, error) { return parse.Word(text, choices...) }
	}
	count := func(text string) (int64, error) { return parse.Count(text, 1, math.MaxInt32) }
	config := Config{
		Mode:     Mode(read(&v, "PROCESS_MODE", word("host", "docker"))),
		Home:     getenv("PROCTOR_HOME"),
		Workdir:  v.text("DEFAULT_WORKDIR"),
		Shell:    v.text("PROCTOR_SHELL"),
		Encoding: v.text("PROCTOR_ENCODING"),
		MaxLog:   read(&v, "PROCTOR_MAX_LOG", parse.Size),
		MaxJobs:  int(read(&v, "PROCTOR_MAX_JOBS", count)),
		Sandbox: Sandbox{
			Use:          SandboxUse(read(&v, "PROCTOR_SANDBOX", sandboxUse)),
			AllowWrite:   parse.List(getenv("SANDBOX_ALLOW_WRITE")),
			DenyRead:     parse.List(getenv("SANDBOX_DENY_READ")),
			DenyWrite:    parse.List(getenv("SANDBOX_DENY_WRITE")),
			AllowDomains: parse.List(getenv("SANDBOX_ALLOWED_DOMAINS")),
			DenyDomains:  parse.List(getenv("SANDBOX_DENIED_DOMAINS")),
			Root:         v.text("PROCTOR_FS_ROOT"),
			NoNetwork:    read(&v, "PROCTOR_NO_NETWORK", parse.Bool),
		},
		Docker: Docker{
			Image:       v.text("DOCKER_IMAGE"),
			Container:   v.text("DOCKER_CONTAINER"),
			Volume:      v.text("DOCKER_VOLUME"),
			UseExisting: read(&v, "DOCKER_USE_EXISTING", parse.Bool),
			Memory:      read(&v, "PROCTOR_DOCKER_MEMORY", parse.Size),
			CPUs:        read(&v, "PROCTOR_DOCKER_CPUS", parse.Number),
			Pids:        read(&v, "PROCTOR_DOCKER_PIDS", count),
		},
	}
	return config, v.err
}

// variables reads settings, and remembers the first that is wrong.
type variables struct {
	getenv func(string) string
	err    error
}

func (v *variables) text(name string) string { return strings.TrimSpace(v.getenv(name)) }

func read[T string | bool | int64 | float64](v *variables, name string, parser func(string) (T, error)) (value T) {
	if text := v.text(name); text != "" && v.err == nil {
		var err error
		if value, err = parser(text); err != nil {
			v.err = fault.New(fault.Invalid, "%s %v", name, err)
		}
	}
	return value
}

func sandboxUse(text string) (string, error) {
	switch on, err := parse.Bool(text); {
	case err != nil:
		return parse.Word(text, "auto", "on", "off")
	case on:
		return string(SandboxOn), nil
	}
	return string(SandboxOff), nil
}
