package wintest

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/proctor/proctor/internal/testenv"
	"github.com/proctor/proctor/winjob"
)

// keeperOf opens the nearest ancestor of a job's process that is proctor.
func keeperOf(t *testing.T, p testenv.Process) testenv.Process {
	t.Helper()
	for {
		var info windows.PROCESS_BASIC_INFORMATION
		if err := windows.NtQueryInformationProcess(p.Handle, windows.ProcessBasicInformation, unsafe.Pointer(&info), uint32(unsafe.Sizeof(info)), nil); err != nil {
			t.Fatal(err)
		}
		p = testenv.Hold(t, int(info.InheritedFromUniqueProcessId))
		var path [windows.MAX_PATH]uint16
		if err := windows.QueryFullProcessImageName(p.Handle, 0, &path[0], new(uint32(len(path)))); err != nil {
			t.Fatal(err)
		}
		if strings.HasSuffix(windows.UTF16ToString(path[:]), `\proctor.exe`) {
			return p
		}
	}
}

func pressCtrlC(t *testing.T, o *owner) {
	t.Helper()
	words := testenv.Role("interrupt", strconv.Itoa(o.Pid))
	command := exec.Command(words[0], words[1:]...)
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
	if r := finish(command); r.code != 0 {
		t.Fatalf("cannot press Ctrl-C: %+v", r)
	}
}

// scene is a running job, with all that can end it.
type scene struct {
	*user
	owner  *owner
	keeper testenv.Process
}

func TestNothingOutlivesItsOwner(t *testing.T) {
	owners := map[string]func(*user) (*owner, []testenv.Process, testenv.Process){
		"run": func(u *user) (*owner, []testenv.Process, testenv.Process) {
			o := u.start(u.command(with([]string{"run", "--grace", "200ms"}, family()...)...))
			held := u.hold(2, o.text)
			return o, held, testenv.Hold(u.T, u.osPid())
		},
		"serve": func(u *user) (*owner, []testenv.Process, testenv.Process) {
			s := u.serve(u.command("serve", "--grace", "200ms"))
			job := s.call("spawn", arguments{"command": line(family()...), "background": true})
			held := u.hold(2, u.logs(job.ID))
			return s.owner, held, testenv.Hold(u.T, u.osPid())
		},
	}
	endings := map[string]struct {
		end     func(scene)
		endedBy []string
	}{
		"owner killed":  {func(s scene) { s.owner.Kill() }, []string{"owner"}},
		"keeper killed": {func(s scene) { s.keeper.Kill() }, []string{"lost"}},
		"both killed":   {func(s scene) { s.keeper.Kill(); s.owner.Kill() }, []string{"lost"}},
		"Ctrl-C":        {func(s scene) { pressCtrlC(s.T, s.owner) }, []string{"owner", "kill"}},
		"kill":          {func(s scene) { s.do("kill", "--all", "--grace", "200ms") }, []string{"kill"}},
	}
	for kind, begin := range owners {
		for way, ending := range endings {
			t.Run(kind+"/"+way, func(t *testing.T) {
				t.Parallel()
				u := newUser(t)
				o, held, command := begin(u)
				keeper := keeperOf(t, command)
				ending.end(scene{u, o, keeper})
				awaitEnd(t, held)
				if job := u.awaitEndOf(); !slices.Contains(ending.endedBy, job.EndedBy) {
					t.Errorf("got %+v; want it ended by %v", job, ending.endedBy)
				}
				_ = o.input.Close()
				o.wait(t)
				keeper.AwaitEnd(t)
			})
		}
	}
}

// osPid is the pid of the command of the user's only live job.
func (u *user) osPid() int {
	u.Helper()
	live := decode[[]struct{ OsPid int }](u.T, u.do("ps", "--json"))
	if len(live) != 1 {
		u.Fatalf("live jobs: %+v", live)
	}
	return live[0].OsPid
}

func TestKilledOwnerStillGivesGrace(t *testing.T) {
	u := newUser(t)
	o := u.start(u.command(with([]string{"run"}, "graceful")...))
	u.hold(1, o.text)
	o.Kill()
	if job := u.awaitEndOf(); !strings.Contains(u.do("logs", job.ID), "cleaned up") {
		t.Errorf("%+v did not clean up", job)
	}
}

func TestEndOfInputStopsTheServersJobs(t *testing.T) {
	u := newUser(t)
	s := u.serve(u.command("serve"))
	job := s.call("spawn", arguments{"command": line("start", "console", "leave", "sleep")})
	held := u.hold(1, u.logs(job.ID))
	if job.Status != "terminated" || job.Left == 0 {
		t.Errorf("got %+v; want an exit that leaves a process", job)
	}
	_ = s.input.Close()
	if code := s.wait(t); code != 0 || held[0].Alive() {
		t.Errorf("exit %d; the orphan is alive: %v", code, held[0].Alive())
	}
}

func TestRunLeavesNothing(t *testing.T) {
	u := newUser(t)
	o := u.start(u.command(with([]string{"run", "--timeout", "3s", "--grace", "100ms"}, family()...)...))
	held := u.hold(2, o.text)
	if code := o.wait(t); code != 124 || slices.ContainsFunc(held, testenv.Process.Alive) {
		t.Errorf("exit %d, output %q", code, o.text())
	}
}

// A pseudoconsole that closes sends its programs what a closed window does.
func TestClosedConsoleLeavesNothing(t *testing.T) {
	u := newUser(t)
	window := inWindow(u, with([]string{"run", "--grace", "200ms", "--name", "web"}, family()...)...)
	held := u.hold(2, func() string { return u.try("logs", "web").stdout })
	window.close()
	awaitEnd(t, held)
	if job := u.awaitEndOf(); job.EndedBy == "lost" {
		t.Errorf("the keeper went with the window: %+v", job)
	}
}

func TestDetachedJobOutlivesTheClientsJob(t *testing.T) {
	u := newUser(t)
	s, client := u.serveInJob(winjob.AllowBreakaway)
	job := s.call("spawn", arguments{"command": line("cat"), "stdin": true, "detach": true, "background": true})
	_ = client.Close()
	s.wait(t)
	u.do("send", job.ID, `still here\n`)
	u.do("wait", job.ID, "--for", "still here", "--timeout", "30")
}

func TestDetachIsRefusedWhereBreakawayIs(t *testing.T) {
	u := newUser(t)
	s, client := u.serveInJob()
	if r := s.call("spawn", arguments{"command": line("sleep"), "detach": true, "background": true}); r.Error != "spawn_failed" || !strings.Contains(r.Message, "forbids breakaway") {
		t.Errorf("got %+v", r)
	}
	// An ordinary job still runs, and ends with the client's Job.
	job := s.call("spawn", arguments{"command": line(family()...), "background": true})
	held := u.hold(2, u.logs(job.ID))
	_ = client.Close()
	s.Kill()
	awaitEnd(t, held)
}

// serveInJob starts a server as clients do that hold theirs in a Job.
func (u *user) serveInJob(options ...winjob.Option) (*server, *winjob.Job) {
	u.Helper()
	client, err := winjob.New(options...)
	if err != nil {
		u.Fatal(err)
	}
	u.Cleanup(func() { _ = client.Close() })
	s := u.serve(u.command("serve"))
	if err := client.Assign(s.Handle); err != nil {
		u.Fatal(err)
	}
	return s, client
}
