package screen

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// recorder is a Screen that keeps what its hooks receive.
type recorder struct {
	*Screen
	transcript, answers strings.Builder
}

func record(cols, rows int, stream string) *recorder {
	r := &recorder{}
	r.Screen = New(cols, rows, Hooks{
		Transcript: func(text []byte) { r.transcript.Write(text) },
		Answer:     func(reply []byte) { r.answers.Write(reply) },
	})
	r.feed([]byte(stream))
	return r
}

func (r *recorder) feed(data []byte) {
	if n, err := r.Write(data); n != len(data) || err != nil {
		panic(fmt.Sprint("Write returned ", n, err))
	}
}

// log is the whole transcript.
func (r *recorder) log() string { return r.transcript.String() + string(r.Pending()) }

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// randomText is what a line-oriented program prints.
func randomText(rng *rand.Rand) string {
	return pick(rng, "a", "word ", "a longer run of text", "日本", "é", "e\u0301", "😀", "\r\n", "\r\n",
		"\x1b[0m", "\x1b[1;31m", "\x1b[44m", "\x1b[7m", "\x1b[38;5;200m", "\x1b[48;2;1;2;3m")
}

// randomStream is text and well-formed sequences.
func randomStream(rng *rand.Rand, pieces int) string {
	var b strings.Builder
	for range pieces {
		n := pick(rng, 0, 1, 1, 2, 3, 5, 9, 40)
		switch rng.IntN(10) {
		case 0, 1:
			fmt.Fprintf(&b, "\x1b[%d%c", n, pick(rng, []byte("@ABCDEFGIJKLMPSTXZ`abdeg")...))
		case 2:
			fmt.Fprintf(&b, "\x1b[%d;%d%c", n, rng.IntN(12), pick(rng, 'H', 'H', 'r'))
		case 3:
			fmt.Fprintf(&b, "\x1b[%s%c", pick(rng, "4", "20", "?1", "?6", "?7", "?25", "?45", "?47", "?1049", "?1048",
				"?1000", "?1002", "?1004", "?1006", "?2004"), pick(rng, 'h', 'l'))
		case 4:
			b.WriteString(pick(rng, "\r", "\n", "\b", "\t", "\x0e", "\x0f", "\x1b7", "\x1b8", "\x1bD", "\x1bE", "\x1bH",
				"\x1bM", "\x1b(0", "\x1b(B", "\x1b)0", "\x1b=", "\x1b>", "\x1b]0;title\a", "\x1b[2 @", "\x1b[2 A",
				"\x1b['}", "\x1b['~", "\x1b[4 q", "\x1b[6n", pick(rng, "\x1bc", "\x1b[!p", "\x1b#8")))
		default:
			b.WriteString(randomText(rng))
		}
	}
	return b.String()
}

// hostileStream adds broken sequences, stray bytes and characters that must never be displayed.
func hostileStream(rng *rand.Rand, pieces int) string {
	var b strings.Builder
	for range pieces {
		b.WriteString(pick(rng, randomStream(rng, 2), randomStream(rng, 2), string([]byte{byte(rng.Uint32())}),
			pick(rng, "\x1b", "\x1b[", "\x1b]", "\x1bP$q", "\x1b\\", "\x1b[99999999999", ";", ":", "\x1b[38;", "\x1b[38:2:",
				"m", "\u009b", "\u009d", "\u202e", "\u2028", "\u200d", "\u00ad", "\U000e0041", "\xe6\x97", "\xf0\x9f",
				"\x1b]52;c;eA==\a", "\x1b]4;1;?\a", strings.Repeat("\u0301", 40))))
	}
	return b.String()
}
