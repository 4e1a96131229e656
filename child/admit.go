package child

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/proctor/proctor/child/internal/wire"
	"github.com/proctor/proctor/internal/fault"
)

const (
	// turnsMax is how many starts run at once. A burst of new keepers would otherwise
	// starve this process for seconds, while finished jobs wait to be read.
	turnsMax = 16
	// turnLength is when a start that is stuck stops counting.
	turnLength = time.Second
	// rivalsMax is how many starts by other processes are allowed for, which are not listed yet.
	rivalsMax = 256
)

// takeTurn waits until few enough starts are under way.
func (m *Manager) takeTurn(ctx context.Context) (end func(), err error) {
	select {
	case m.turns <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	giveUp := sync.OnceFunc(func() { <-m.turns })
	timer := time.AfterFunc(turnLength, giveUp)
	return func() { timer.Stop(); giveUp() }, nil
}

// admit applies the job limit and the rule on names. Its caller holds the place until it calls done.
func (m *Manager) admit(ctx context.Context, name string, request *wire.Start) (done func(), err error) {
	unlock := func() {}
	listed := m.store.MaybeUnfinished()
	m.mu.Lock()
	unknown := slices.DeleteFunc(listed, func(id string) bool { return m.live[id] != nil })
	room := m.config.MaxJobs - len(unknown) - len(m.live) - len(m.starting)
	m.mu.Unlock()
	if m.config.AllJobs || request.Detached {
		room -= rivalsMax
	}
	var others []summary
	if name != "" || room <= 0 {
		unlock = m.store.LockNames()
		others = m.othersLive(ctx)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	count, taken := len(others)+len(m.starting), slices.Contains(m.starting, name)
	for _, j := range m.live {
		if j.own {
			count, taken = count+1, taken || j.record.Name == name
		}
	}
	switch {
	case name != "" && (taken || slices.ContainsFunc(others, func(s summary) bool { return s.name == name })):
		err = fault.Conflict("cannot use that name: a live job has it (kill that job, or choose another name)")
	case count >= m.config.MaxJobs:
		err = fault.New(fault.Limit, "cannot start the job: the limit of %d live jobs is reached (kill one, or raise --max-jobs or PROCTOR_MAX_JOBS)", m.config.MaxJobs)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	m.starting, request.Floor, request.Created = append(m.starting, name), m.highest, time.Now().UnixNano()
	return func() {
		unlock()
		m.mu.Lock()
		defer m.mu.Unlock()
		i := slices.Index(m.starting, name)
		m.starting = slices.Delete(m.starting, i, i+1)
	}, nil
}
