package display

import "testing"

func TestDescribe(t *testing.T) {
	for in, want := range map[string]string{"": "an empty string", "é": "a string of 1 character", "日本語": "a string of 3 characters"} {
		if got := Describe(in); got != want {
			t.Errorf("Describe(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestPlainWord(t *testing.T) {
	for _, word := range []string{"x", "timeoutMs", "run_in_background", "watchdog-process-timeout", "utf8", "SIGTERM", "maxOutputChars"} {
		if !PlainWord(word) {
			t.Errorf("%q is refused", word)
		}
	}
	for _, word := range []string{
		"", "a b", "a/b", "a=b", "é", "a\x1b", "9lives", "sk-9f8e7d6c", "pin1234", "ghp_aBcDeFgHiJkL", "AKIAQWERTYUIOPASDFGH",
		"deadbeefdeadbeefdeadbeef", "correct-horse-battery-staple-again",
	} {
		if PlainWord(word) {
			t.Errorf("%q is accepted", word)
		}
	}
}
