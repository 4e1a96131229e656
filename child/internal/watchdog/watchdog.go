// Package watchdog holds the rule by which silence becomes a stop.
package watchdog

import "time"

// Settings are complete: the defaults are already filled in.
type Settings struct {
	CheckInterval  time.Duration `json:"checkInterval"`
	ProcessTimeout time.Duration `json:"processTimeout"`
	ExtraBuffer    time.Duration `json:"extraBuffer"`
	MaxHangTime    time.Duration `json:"maxHangTime"`
	MarkOnly       bool          `json:"markOnly,omitempty"`
}

// Verdict is what to do about a job after one look.
type Verdict struct {
	Stale bool
	Stop  bool
	Grace time.Duration // with Stop, how long until SIGKILL
}

// Judge gives the verdict on a job that has been silent this long.
func (s Settings) Judge(silence time.Duration) Verdict {
	return Verdict{
		Stale: silence >= s.ProcessTimeout,
		Stop:  !s.MarkOnly && silence-s.ExtraBuffer >= s.ProcessTimeout,
		Grace: max(s.MaxHangTime-silence, 0),
	}
}
