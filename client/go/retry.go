package eddy

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A RetryPolicy says how a call is repeated while the server is unavailable. A field that is zero has its default.
type RetryPolicy struct {
	// Attempts counts the first too, so 1 means no repeats. By default it is 7, which bridges about 3 seconds.
	Attempts int
	// FirstPause, by default 100 ms, doubles after each attempt up to LongestPause, by default 2 s. Each pause is
	// shortened at random, by up to half.
	FirstPause, LongestPause time.Duration
	// WatchPatience is how long [Job.Watch], [Job.Wait] and [Job.WaitStep] wait for the server each time that it is
	// away. Attempts does not limit them. By default it is a minute.
	WatchPatience time.Duration
}

func (p RetryPolicy) withDefaults() (RetryPolicy, error) {
	if p.Attempts < 0 || min(p.FirstPause, p.LongestPause, p.WatchPatience) < 0 {
		return p, invalidf("the retry policy %+v has a negative field", p)
	}
	p.Attempts = cmp.Or(p.Attempts, 7)
	p.FirstPause = cmp.Or(p.FirstPause, 100*time.Millisecond)
	p.LongestPause = cmp.Or(p.LongestPause, max(2*time.Second, p.FirstPause))
	p.WatchPatience = cmp.Or(p.WatchPatience, time.Minute)
	return p, nil
}

func (p RetryPolicy) pauseAfter(attempts int) time.Duration {
	pause := p.LongestPause
	if doublings := attempts - 1; p.FirstPause <= pause>>doublings {
		pause = p.FirstPause << doublings
	}
	return pause - rand.N(pause/2+1)
}

// retry repeats an attempt that fails with an error of gRPC's that may pass. An *Error is final.
func (c *connection) retry(ctx context.Context, method string, attempt func() error) error {
	for attempts := 1; ; attempts++ {
		err := attempt()
		if _, isFinal := err.(*Error); isFinal || err == nil {
			return err
		}
		if err = c.translate(ctx, method, err); attempts >= c.policy.Attempts || !c.mayPass(err) {
			return err
		}
		if err := c.pause(ctx, attempts, err); err != nil {
			return err
		}
	}
}

// mayPass reports whether an error may only mean that the server is away for now.
func (c *connection) mayPass(err error) bool {
	return status.Code(err) == codes.Unavailable && (c.private == nil || c.private.Err() == nil)
}

func (c *connection) pause(ctx context.Context, attempts int, failure error) error {
	select {
	case <-time.After(c.policy.pauseAfter(attempts)):
		return nil
	case <-c.closed:
		return ErrClosed
	case <-ctx.Done():
		err := contextError(ctx)
		err.Message += " while " + status.Convert(failure).Message()
		return err
	}
}
