package commands

import "strings"

// bashLine is a command line as far as the cursor. Bash hands it over as typed and
// inserts answers as they are, so unquoting and quoting are done here, as text.
type bashLine struct {
	// words ends with the one under the cursor, which may be empty.
	words []string
	// quote is the quotation mark that is still open, or 0.
	quote byte
	// dangling says that the line ends in a backslash which escapes nothing yet.
	dangling bool
}

func parseBashLine(text string) bashLine {
	var line bashLine
	var word []byte
	started := false
	for _, c := range []byte(text) {
		switch {
		case line.dangling:
			if line.quote == '"' && !strings.ContainsRune("\"\\$`", rune(c)) {
				word = append(word, '\\')
			}
			word, line.dangling = append(word, c), false
		case c == '\\' && line.quote != '\'':
			line.dangling = true
		case line.quote != 0 && c == line.quote:
			line.quote = 0
		case line.quote == 0 && (c == '"' || c == '\''):
			line.quote = c
		case line.quote == 0 && (c == ' ' || c == '\t' || c == '\n'):
			if started {
				line.words = append(line.words, string(word))
			}
			word, started = nil, false
			continue
		default:
			word = append(word, c)
		}
		started = true
	}
	line.words = append(line.words, string(word))
	return line
}

// replacement returns what turns typed, the end of the line that bash replaces, into
// value. It fails where the rest of value cannot be written inside the open quotes.
func (l bashLine) replacement(typed, value string) (string, bool) {
	rest := strings.TrimPrefix(value, l.words[len(l.words)-1])
	if l.dangling {
		typed = strings.TrimSuffix(typed, `\`)
	}
	switch l.quote {
	case '\'':
		return typed + rest, !strings.Contains(rest, "'")
	case '"':
		return typed + rest, !strings.ContainsAny(rest, "\"\\$`!")
	}
	out := []byte(typed)
	for _, c := range []byte(rest) {
		if strings.IndexByte(" !\"#$&'()*,:;<=>?@[\\]^`{|}~", c) >= 0 {
			out = append(out, '\\')
		}
		out = append(out, c)
	}
	return string(out), true
}
