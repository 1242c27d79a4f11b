package eddy

import (
	"cmp"
	"errors"
	"strings"
	"sync"

	"eddy.example/eddy/eddypb"
)

// A trail lets a worker, or a pipeline, hear if a crash undoes its contributions.
type trail struct {
	mu sync.Mutex
	// The latest to be accepted, which each request names as its previous one. The message is never changed.
	last *eddypb.Contribution
}

func (t *trail) latest() *eddypb.Contribution {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.last
}

// extend passes over the answer to a repeat of an old contribution.
func (t *trail) extend(answer *eddypb.Contribution) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if cmp.Or(cmp.Compare(answer.Incarnation, t.last.GetIncarnation()), cmp.Compare(answer.Step, t.last.GetStep())) >= 0 {
		t.last = answer
	}
}

// catchUp takes on the latest of another trail, unless that might hide the loss of its own, and returns its latest.
func (t *trail) catchUp(other *trail) *eddypb.Contribution {
	theirs := other.latest()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last == nil || theirs.GetIncarnation() == t.last.Incarnation && theirs.GetStep() > t.last.Step {
		t.last = theirs
	}
	return t.last
}

// heed is for the error of a call that named previous. The worker hears of each crash only once.
func (t *trail) heed(err error, previous *eddypb.Contribution) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if errors.Is(err, ErrContributionsLost) && t.last.GetIncarnation() <= previous.GetIncarnation() {
		t.last = nil
	}
}

// rewind notes that the worker knows the last to survive of those with a prefix.
func (t *trail) rewind(prefix string, survivor *eddypb.Contribution) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if strings.HasPrefix(t.last.GetRequestId(), prefix) {
		t.last = survivor
	}
}
