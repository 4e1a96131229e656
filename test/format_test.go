//go:build unix

package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/proctor/proctor/internal/testenv"
)

// storedState is a user whose state folder is a copy of one in the test data.
type storedState struct {
	*testenv.User
	t *testing.T
}

// eachStoredState runs a test for each format version. The copy's files are new, so retention spares them.
func eachStoredState(t *testing.T, test func(*testing.T, storedState)) {
	folders, _ := filepath.Glob("../testdata/state/v*")
	if len(folders) == 0 {
		t.Fatal("there is no stored state")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			s := storedState{testenv.NewUser(t), t}
			if err := os.CopyFS(s.State, os.DirFS(folder)); err != nil {
				t.Fatal(err)
			}
			test(t, s)
		})
	}
}

func (s storedState) output(args ...string) string {
	s.t.Helper()
	output, err := s.Command(s.t, args...).Output()
	if err != nil {
		s.t.Fatalf("%q: %v", args, err)
	}
	return string(output)
}

func (s storedState) want(want string, args ...string) {
	s.t.Helper()
	if got := s.output(args...); got != want {
		s.t.Errorf("%q: got %q, want %q", args, got, want)
	}
}

func TestStoredStateOpensWhole(t *testing.T) {
	eachStoredState(t, func(t *testing.T, s storedState) {
		var rows []testenv.Reply
		if err := json.Unmarshal([]byte(s.output("ps", "-a", "--json")), &rows); err != nil || len(rows) != 4 {
			t.Fatalf("got %+v, %v", rows, err)
		}
		for i, want := range []struct {
			name, command   string
			code            int
			signal, endedBy string
		}{
			{"plain", "echo one;", 3, "", ""}, {"terminal", "printf", 0, "", ""}, {"killed", "echo up;", 143, "SIGTERM", "kill"}, {"gap", "seq 30000", 0, "", ""},
		} {
			if r := rows[i]; r.ID != fmt.Sprint("host-", i+1) || r.Name != want.name || !strings.HasPrefix(r.Command, want.command) || r.Cwd != "/" ||
				!r.Exited(want.code) || r.Signal != want.signal || r.EndedBy != want.endedBy || r.TTY != (r.Name == "terminal") || r.Note != "" {
				t.Errorf("got %+v, want %+v", r, want)
			}
		}
		s.want("one\nthrée\n", "logs", "plain", "--stdout")
		s.want("two\n", "logs", "plain", "--stderr")
		s.want("green\n100%\n", "logs", "terminal")
		s.want("green\n100%\n", "logs", "terminal", "--screen")
		s.want("\x1b[32mgreen\x1b[0m\r\n10%\r100%\r\n", "logs", "terminal", "--raw")
		s.want("up\n", "logs", "killed")

		// Each line of this job holds its own number.
		s.want("29999\n30000\n", "logs", "gap", "--from", "29999")
		head, rest, _ := strings.Cut(s.output("logs", "gap"), "\n[... dropped")
		_, tail, _ := strings.Cut(rest, "]\n")
		var whole strings.Builder
		for n := range 30000 {
			whole.WriteString(strconv.Itoa(n+1) + "\n")
		}
		if !strings.HasPrefix(whole.String(), head) || !strings.HasSuffix(whole.String(), tail) || len(head) < 16000 || len(tail) < 40000 {
			t.Errorf("the log has %d bytes before its gap and %d after, or they are not the job's", len(head), len(tail))
		}
	})
}

func TestStoredStateTakesNewJobsAndAges(t *testing.T) {
	eachStoredState(t, func(t *testing.T, s storedState) {
		s.want("host-4 removed\n", "rm", "gap")
		old := time.Now().Add(-8 * 24 * time.Hour)
		if err := os.Chtimes(filepath.Join(s.State, "jobs", "host-1", "record"), old, old); err != nil {
			t.Fatal(err)
		}
		// With the ledger's last sweep long past, the end of the next job brings on another.
		ledger := filepath.Join(s.State, "ledger")
		text, err := os.ReadFile(ledger)
		if err == nil {
			swept := strings.Fields(string(text))[3]
			err = os.WriteFile(ledger, []byte(strings.Replace(string(text), swept, strings.Repeat("0", len(swept)), 1)), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		s.want("new\n", "run", "echo", "new")
		s.want("host-2\nhost-3\nhost-5\n", "ps", "-aq")
	})
}

func TestStoredStateCoversTheFormatThatIsWritten(t *testing.T) {
	s := storedState{testenv.NewUser(t), t}
	s.output("run", "true")
	record, err := os.ReadFile(filepath.Join(s.State, "jobs", "host-1", "record"))
	var start struct{ Version int }
	if err == nil {
		err = json.NewDecoder(strings.NewReader(string(record))).Decode(&start)
	}
	if err != nil || start.Version < 1 {
		t.Fatalf("got version %d, %v", start.Version, err)
	}
	for version := range start.Version {
		if _, err := os.Stat(fmt.Sprint("../testdata/state/v", version+1)); err != nil {
			t.Errorf("%v (testdata/state/README.md says how to make it)", err)
		}
	}
}
