package screen

import (
	"regexp"
	"strings"
	"testing"
)

// A mirror shows a job inline on a person's terminal, below an earlier command.
type mirror struct {
	job, person *recorder
	painter     *Painter
	handed      int
}

const earlier = "$ a\n"

func newMirror(cols, rows int) *mirror {
	m := &mirror{job: record(cols, rows, ""), person: record(cols, rows, "$ a\r\n"), painter: NewInlinePainter()}
	m.person.feed(m.painter.Enter())
	return m
}

func (m *mirror) show(output string) {
	m.job.feed([]byte(output))
	m.painter.Scrolled([]byte(m.job.transcript.String()[m.handed:]))
	m.handed = m.job.transcript.Len()
	m.person.feed(m.painter.Paint(m.job.Frame(), m.person.cols, m.person.rows))
}

// leave returns the person's scrollback with their next prompt.
func (m *mirror) leave() string {
	m.person.feed(append(m.painter.Leave(), '$'))
	return m.person.log()
}

func TestInlineOutputStaysInTheScrollback(t *testing.T) {
	for output, want := range map[string]string{
		"":                                  "",
		"a\r\n":                             "a\n",
		"end":                               "end\n",
		"1\r\n2\r\n3\r\n4\r\n5\r\n":         "1\n2\n3\n4\n5\n",
		"0123456789abc\r\n":                 "0123456789abc\n",
		"a\r\nb\r\nc|\x1b[2A\r\x1b[Jx\r\n":  "x\n",
		"a\r\n|\x1b[H\x1b[2Jb":              "a\nb\n",
		"a\r\n\x1b[?1049hvim|\x1b[?1049lb":  "a\nb\n",
		"a\r\n\x1b[?1049h\x1b[?25lkilled":   "a\n",
		"\x1b[31mred\x1b[?2004h\x1b[?1000h": "\x1b[31mred\x1b[0m\n",
	} {
		m := newMirror(10, 3)
		for part := range strings.SplitSeq(output, "|") {
			m.show(part)
			equal(t, "alternate", m.person.Alternate(), m.job.Alternate())
		}
		equal(t, "scrollback", m.leave(), earlier+want+"$")
		equal(t, "settings", m.person.settings, settings{autowrap: true})
	}
}

func TestInlineKeepsLinesWhole(t *testing.T) {
	trailing := regexp.MustCompile(` *\n`)
	for seed := range 150 {
		rng := seeded(seed)
		m := newMirror(4+rng.IntN(20), 2+rng.IntN(6))
		for range 12 {
			var output strings.Builder
			for range rng.IntN(20) {
				output.WriteString(randomText(rng))
			}
			m.show(output.String() + "\x1b[0m.")
		}
		equal(t, "scrollback", trailing.ReplaceAllString(withoutStyles(m.leave()), "\n"),
			trailing.ReplaceAllString(withoutStyles(earlier+m.job.log()+"\n$"), "\n"))
	}
}

func TestInlineFollowsAnyStream(t *testing.T) {
	spacing := strings.NewReplacer(" ", "", "\t", "", "\n", "")
	for seed := range 150 {
		rng := seeded(seed)
		m := newMirror(4+rng.IntN(20), 2+rng.IntN(6))
		for range 10 {
			m.show(randomStream(rng, 12))
			if m.job.Alternate() {
				sameLooks(t, m.person, m.job)
			}
			equal(t, "cursor column", min(m.person.x, m.person.cols-1), min(m.job.x, m.job.cols-1))
			equal(t, "characters", spacing.Replace(withoutStyles(m.person.log())), spacing.Replace(withoutStyles(earlier+m.job.log())))
		}
	}
}

func TestInlineFollowsTheWindow(t *testing.T) {
	for _, size := range [][2]int{{20, 6}, {6, 6}, {10, 2}, {5, 3}, {10, 9}} {
		m := newMirror(10, 6)
		m.show("one\r\n0123456789abc\r\n> x")
		m.person.Resize(size[0], size[1])
		m.job.Resize(size[0], size[1])
		m.show("y")
		equal(t, "scrollback", m.leave(), earlier+"one\n0123456789abc\n> xy\n$")
	}
}
