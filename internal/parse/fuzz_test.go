package parse_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/proctor/proctor/internal/parse"
)

// checkValue holds for any text: what is accepted is in range, and reads the same when written out again.
func checkValue(t *testing.T, text string) {
	if number, err := parse.Number(text); err == nil && (!(number >= 0) || math.IsInf(number, 0)) {
		t.Fatalf("%q is the number %v", text, number)
	}
	if d, err := parse.Duration(text); err == nil {
		if again, err := parse.Duration(d.String()); d < 0 || 4*d < 0 || err != nil || again != d {
			t.Fatalf("%q is the duration %v, and then %v", text, d, again)
		}
	}
	if size, err := parse.Size(text); err == nil {
		if again, err := parse.Size(strconv.FormatInt(size, 10)); size < 1 || err != nil || again != size {
			t.Fatalf("%q is the size %d, and then %d", text, size, again)
		}
	}
}

func TestRandomValues(t *testing.T) {
	pieces := []string{"0", "1", "9223372036854775807", ".", "-", "+", "e", "e308", "inf", "nan", "0x", "_", " ", "k", "GiB", "t", "b", "ms", "h", "\u212a"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		text := ""
		for range 1 + random.IntN(4) {
			text += pieces[random.IntN(len(pieces))]
		}
		checkValue(t, text)
	}
}

func FuzzValue(f *testing.F) {
	for _, text := range []string{"1.5", "1h 30m", "64MiB", "1e18"} {
		f.Add(text)
	}
	f.Fuzz(checkValue)
}
