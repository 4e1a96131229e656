package store

import (
	"strconv"
	"strings"
	"time"
)

// ledger is the store's running account. It saves looking at every job to number one or to apply the limits.
type ledger struct {
	last        int64 // the highest number given out
	jobs, bytes int64 // finished ones; an estimate, which Sweep corrects
	swept       int64 // Unix seconds
}

// ledgerSize is fixed, so that rewriting it needs no new space on a full disk.
const ledgerSize = 96

func (l *ledger) fields() [4]*int64 { return [...]*int64{&l.last, &l.jobs, &l.bytes, &l.swept} }

func parseLedger(text string) (l ledger, ok bool) {
	words := strings.Fields(text)
	if len(text) != ledgerSize || len(words) < len(l.fields()) {
		return ledger{}, false
	}
	for i, field := range l.fields() {
		number, err := strconv.ParseUint(words[i], 10, 60)
		if err != nil {
			return ledger{}, false
		}
		*field = int64(number)
	}
	return l, true
}

func (l *ledger) text() []byte {
	text := make([]byte, 0, ledgerSize)
	for _, field := range l.fields() {
		text = append(strconv.AppendInt(text, *field, 10), ' ')
	}
	for len(text) < ledgerSize-1 {
		text = append(text, ' ')
	}
	return append(text, '\n')
}

func (s Store) updateLedger(change func(*ledger)) error {
	file, err := s.lock(ledgerFile)
	if err != nil {
		return err
	}
	defer file.Close()
	var text [ledgerSize]byte
	n, _ := file.ReadAt(text[:], 0)
	l, ok := parseLedger(string(text[:n]))
	if !ok {
		if all := s.All(); len(all) > 0 {
			l.last = Number(all[len(all)-1])
		} else {
			l.swept = time.Now().Unix()
		}
	}
	change(&l)
	_, err = file.WriteAt(l.text(), 0)
	return err
}
