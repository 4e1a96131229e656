package store

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/proctor/proctor/child/internal/sys"
)

// The limits on finished jobs.
const (
	KeepFor   = 7 * 24 * time.Hour
	KeepJobs  = 1000
	KeepBytes = 1 << 30

	sweepEvery = time.Hour
	// slack is the share of a limit that a sweep frees, so that the next job does not need another.
	slack = 20
	// slotAge is the age past which an unlocked, empty slot cannot be one that is just being made.
	slotAge = time.Minute
)

func (l *ledger) sweepDue(now time.Time) bool {
	return l.jobs > KeepJobs || l.bytes > KeepBytes || now.Sub(time.Unix(l.swept, 0)).Abs() > sweepEvery
}

// Sweep deletes the finished jobs that are past the limits, oldest first. A
// lost job stays until somebody concludes it, or for KeepFor.
func (s Store) Sweep(now time.Time) {
	// Starting the count afresh keeps others from sweeping too, and loses no job that ends meanwhile.
	if s.updateLedger(func(l *ledger) { l.jobs, l.bytes, l.swept = 0, 0, now.Unix() }) != nil {
		return
	}
	finished, total := s.finished(now)
	slices.SortStableFunc(finished, func(a, b kept) int { return a.ended.Compare(b.ended) })
	jobsMax, bytesMax := KeepJobs, int64(KeepBytes)
	if len(finished) > jobsMax {
		jobsMax -= jobsMax / slack
	}
	if total > bytesMax {
		bytesMax -= bytesMax / slack
	}
	count := len(finished)
	for i, job := range finished {
		// The newest stays even if it alone is too large: its owner is about to read it.
		overLimit := (count > jobsMax || total > bytesMax) && i < len(finished)-1
		if (overLimit || now.Sub(job.ended) > KeepFor) && !s.Held(job.id) && !s.retained(job.id) && s.Remove(job.id) == nil {
			count, total = count-1, total-job.size
		}
	}
	_ = s.updateLedger(func(l *ledger) { l.jobs, l.bytes = l.jobs+int64(count), l.bytes+total })
}

// Retain keeps sweeps away from a job until release is called, or this process ends.
// Where that cannot be done, the job takes its chance.
func (s Store) Retain(id string) (release func()) {
	log, err := sys.OpenFile(s.LogPath(id), os.O_RDONLY)
	if err != nil {
		return func() {}
	}
	_ = sys.TryLock(log, false)
	return func() { _ = log.Close() }
}

func (s Store) retained(id string) bool {
	log, err := sys.OpenFile(s.LogPath(id), os.O_RDONLY)
	if err != nil {
		return false
	}
	defer log.Close()
	return errors.Is(sys.TryLock(log, true), sys.ErrLocked)
}

type kept struct {
	id    string
	ended time.Time
	size  int64
}

// finished measures the finished jobs, and clears away the slots of killed keepers.
func (s Store) finished(now time.Time) (jobs []kept, total int64) {
	unfinished := map[string]bool{}
	for _, id := range s.Unfinished() {
		unfinished[id] = true
	}
	for _, id := range s.All() {
		job := kept{id: id}
		if log, err := os.Stat(s.LogPath(id)); err == nil {
			job.size = log.Size()
		}
		record, err := os.Stat(s.recordPath(id))
		if err == nil && record.Size() > 0 {
			job.ended = record.ModTime()
		} else {
			job.ended = s.Changed(id)
			if _, err := s.Read(id); errors.Is(err, ErrNoRecord) {
				if now.Sub(job.ended) > slotAge && !s.Held(id) {
					_ = s.Remove(id)
				}
				continue
			}
		}
		if unfinished[id] && (now.Sub(job.ended) <= KeepFor || s.Held(id)) {
			continue
		}
		jobs, total = append(jobs, job), total+job.size
	}
	return jobs, total
}
