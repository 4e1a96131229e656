package commands

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/internal/fault"
)

// setting is a flag that stands in for a variable.
type setting struct {
	flag, variable, usage string
	make                  func(name, usage string, aliases ...string) cli.Flag
	group                 string
}

const (
	general      = "Settings"
	sandboxGroup = "Sandbox"
	dockerGroup  = "Docker mode"
)

func settings() []setting {
	return []setting{
		{"mode", "PROCESS_MODE", "where jobs run: `MODE` is host or docker", valueFlag, general},
		{"workdir", "DEFAULT_WORKDIR", "start jobs in `DIR`", valueFlag, general},
		{"shell", "PROCTOR_SHELL", "run shell lines with `PROGRAM`", valueFlag, general},
		{"encoding", "PROCTOR_ENCODING", "read output that is not Unicode as `NAME`, such as gbk", valueFlag, general},
		{"max-log", "PROCTOR_MAX_LOG", "keep at most `SIZE` of each job's output (64MiB)", valueFlag, general},
		{"max-jobs", "PROCTOR_MAX_JOBS", "allow at most `N` live jobs (1000)", valueFlag, general},
		{"sandbox", "PROCTOR_SANDBOX", "`WHEN` is auto, on or off; a rule is enforced, or nothing runs", valueFlag, general},
		{"allow-write", "SANDBOX_ALLOW_WRITE", "let jobs write `PATHS` too", listFlag, sandboxGroup},
		{"deny-read", "SANDBOX_DENY_READ", "hide `PATHS` from jobs", listFlag, sandboxGroup},
		{"deny-write", "SANDBOX_DENY_WRITE", "make `PATHS` read-only", listFlag, sandboxGroup},
		{"allow-domain", "SANDBOX_ALLOWED_DOMAINS", "let jobs reach only `HOSTS`", listFlag, sandboxGroup},
		{"deny-domain", "SANDBOX_DENIED_DOMAINS", "keep jobs from `HOSTS`", listFlag, sandboxGroup},
		{"fs-root", "PROCTOR_FS_ROOT", "work in `DIR`, and write nowhere else", valueFlag, sandboxGroup},
		{"no-network", "PROCTOR_NO_NETWORK", "give jobs no network", switchFlag, sandboxGroup},
		{"image", "DOCKER_IMAGE", "make the container from `IMAGE` (ubuntu:22.04)", valueFlag, dockerGroup},
		{"container", "DOCKER_CONTAINER", "use the container `NAME` (process-mcp-main)", valueFlag, dockerGroup},
		{"volume", "DOCKER_VOLUME", "mount the volume `NAME` at /home/agent (process-mcp-volume)", valueFlag, dockerGroup},
		{"use-existing", "DOCKER_USE_EXISTING", "never create, remove or change the container", switchFlag, dockerGroup},
		{"memory", "PROCTOR_DOCKER_MEMORY", "limit the container to `SIZE` (512MiB)", valueFlag, dockerGroup},
		{"cpus", "PROCTOR_DOCKER_CPUS", "limit the container to `N` CPUs (1)", valueFlag, dockerGroup},
		{"pids", "PROCTOR_DOCKER_PIDS", "limit the container to `N` processes (4096)", valueFlag, dockerGroup},
	}
}

// settingFlags are those of every command that starts jobs.
func settingFlags() (all []cli.Flag) {
	for _, s := range settings() {
		all = append(all, inGroup(s.group, s.make(s.flag, s.usage+" [$"+s.variable+"]")))
	}
	return all
}

func inGroup(group string, flag cli.Flag) cli.Flag {
	switch f := flag.(type) {
	case *cli.BoolFlag:
		f.Category = group
	case *cli.StringFlag:
		f.Category = group
	case *cli.StringSliceFlag:
		f.Category = group
	}
	return flag
}

// config reads the settings. A flag wins over its variable.
func (f *flags) config(sandbox child.SandboxUse) child.Config {
	values, flagOf := map[string]string{}, map[string]string{}
	off := slices.Contains([]string{"off", "false", "no", "0"}, strings.ToLower(strings.TrimSpace(f.String("sandbox"))))
	for _, s := range settings() {
		switch {
		case f.IsSet(s.flag):
			values[s.variable], flagOf[s.variable] = f.settingText(s.flag), "--"+s.flag
			if off && s.group == sandboxGroup && f.given(s.flag) && values[s.variable] != "*" && s.flag != "no-network" {
				f.fail("--%s needs the sandbox, which --sandbox switches off (leave one out)", s.flag)
			}
		case off && s.group == sandboxGroup:
			values[s.variable] = ""
		}
	}
	config, err := child.ConfigFromEnv(func(name string) string {
		if value, given := values[name]; given {
			return value
		}
		return os.Getenv(name)
	})
	if problem, ok := errors.AsType[*fault.Error](err); ok {
		variable, rest, _ := strings.Cut(problem.Message, " ")
		f.fail("%s %s", cmp.Or(flagOf[variable], variable), rest)
	}
	config.Sandbox.Use, config.Owner = cmp.Or(config.Sandbox.Use, sandbox), f.Command.Name
	return config
}

func (f *flags) settingText(name string) string {
	switch value := f.Value(name).(type) {
	case bool:
		return strconv.FormatBool(value)
	case string:
		return value
	}
	return strings.Join(f.StringSlice(name), ",")
}

// stopFlags say how jobs are stopped.
func stopFlags() []cli.Flag {
	const group = "Watchdog"
	return []cli.Flag{
		valueFlag("grace", "wait `DURATION` between SIGTERM and SIGKILL (5s)"),
		inGroup(group, switchFlag("watchdog", "stop a job that goes silent; any flag below implies it")),
		inGroup(group, valueFlag("watchdog-check-interval", "look every `DURATION` (1s)")),
		inGroup(group, valueFlag("watchdog-process-timeout", "mark it stale after `DURATION` of silence (30s)")),
		inGroup(group, valueFlag("watchdog-extra-buffer", "stop it after `DURATION` more (5s)")),
		inGroup(group, valueFlag("watchdog-max-hang-time", "use SIGKILL at `DURATION` of silence (60s)")),
		&cli.BoolFlag{Name: "watchdog-auto-kill", Usage: "with =false, only mark it", Value: true, Category: group},
	}
}

func (f *flags) watchdog() *child.Watchdog {
	w := child.Watchdog{
		CheckInterval: f.duration("watchdog-check-interval"), ProcessTimeout: f.duration("watchdog-process-timeout"),
		ExtraBuffer: f.duration("watchdog-extra-buffer"), MaxHangTime: f.duration("watchdog-max-hang-time"),
		MarkOnly: !f.Bool("watchdog-auto-kill"),
	}
	if f.Bool("watchdog") || !f.IsSet("watchdog") && (w != child.Watchdog{} || f.IsSet("watchdog-auto-kill")) {
		return &w
	}
	return nil
}

// withJobs gives use a manager that sees every job, and starts none. It first reports what was wrong with the flags.
// It takes no encoding, so that a wrong one never stops a kill.
func withJobs(f *flags, use func(*child.Manager) error) error { return withEncoding(f, "", use) }

func withEncoding(f *flags, encoding string, use func(*child.Manager) error) error {
	if f.err != nil {
		return f.err
	}
	manager, err := child.New(child.Config{AllJobs: true, Encoding: encoding})
	if err != nil {
		return err
	}
	defer manager.Close()
	return use(manager)
}

// withJob is withJobs for the job that the first argument names, whose output may be read.
func withJob(f *flags, use func(*child.Job) error) error {
	encoding := cmp.Or(f.String("encoding"), strings.TrimSpace(os.Getenv("PROCTOR_ENCODING")))
	return withEncoding(f, encoding, func(manager *child.Manager) error {
		job, err := manager.Get(f.Context.Context, f.Args().First())
		if err != nil {
			return err
		}
		defer job.Retain()()
		return use(job)
	})
}
