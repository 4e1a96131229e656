package display

import (
	"strings"
	"testing"

	"github.com/rivo/uniseg"
)

func jobsTable() *Table {
	t := NewTable(Column{Title: "ID"}, Column{Title: "COMMAND", Shrink: true},
		Column{Title: "CPU", Right: true, Drop: 1}, Column{Title: "OWNER", Drop: 2})
	t.Add("host-1", "echo 日本語日本語日本語", "5%", "serve")
	t.Add("host-22", "a\nb\x1b")
	return t
}

func TestTableLayout(t *testing.T) {
	for width, want := range map[int]string{
		0:  "ID       COMMAND                  CPU  OWNER\nhost-1   echo 日本語日本語日本語   5%  serve\n",
		38: "ID       COMMAND            CPU  OWNER\nhost-1   echo 日本語日本…    5%  serve\n",
		36: "ID       COMMAND                 CPU\nhost-1   echo 日本語日本語日本…   5%\n",
		20: "ID       COMMAND\nhost-1   echo 日本…\n",
	} {
		if got, want := jobsTable().Render(width), want+`host-22  a\nb\x1b`+"\n"; got != want {
			t.Errorf("at %d:\n%swant:\n%s", width, got, want)
		}
	}
}

func TestTableFitsEveryWidth(t *testing.T) {
	for width := 10; width < 50; width++ {
		for line := range strings.Lines(jobsTable().Render(width)) {
			if uniseg.StringWidth(line) > width {
				t.Errorf("%q is wider than %d", line, width)
			}
		}
	}
	if got := jobsTable().Render(1); !strings.Contains(got, "host-22") {
		t.Errorf("a fixed column is cut:\n%s", got)
	}
}
