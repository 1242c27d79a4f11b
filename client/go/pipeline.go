package eddy

import (
	"context"
	"sync"
	"sync/atomic"

	"eddy.example/eddy/eddypb"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
)

// A Pipeline sends a job's contributions in order, without waiting for each other's answers.
//
// One that the server refuses fails alone. If the connection breaks, those that are unanswered are sent again; but if a
// crash has undone one that was answered, they all fail with [ErrContributionsLost], and so does the pipeline. That
// holds with or without [WithRequestID], and even if the [Job] has reported the loss already.
type Pipeline struct {
	link   *jobLink
	cancel context.CancelCauseFunc
	// It has all the pipeline's contributions, whoever made their ids, and is never cleared.
	trail trail
	// Has an element for each contribution that is unanswered, or about to be.
	slots chan struct{}
	// Signals that there is more to send, or that the pipeline is closed.
	changed chan struct{}
	// Closed once all is answered or has failed.
	done chan struct{}

	mu         sync.Mutex
	unanswered []*Pending
	// How many of those are on the current stream.
	sent     int
	failed   []*Pending
	isClosed bool
	// Why the pipeline as a whole has failed.
	breakdown error
}

// A Pending is a contribution in a pipeline.
type Pending struct {
	// These two are dropped with the answer. The call holds the handles that the request names.
	call  *call
	offer offer

	// A new server would refuse it for the loss of its uploads, yet accept the next. So the next waits for its answer.
	hasUploads bool

	done    chan struct{}
	answer  Contribution
	err     error
	wasSeen atomic.Bool
}

// Wait returns the answer. If the context ends first, the contribution goes on.
func (p *Pending) Wait(ctx context.Context) (Contribution, error) {
	if p == nil || p.done == nil {
		return Contribution{}, notMade("pending contribution")
	}
	if err := checkContext(ctx); err != nil {
		return Contribution{}, err
	}
	select {
	case <-p.done:
		p.wasSeen.Store(true)
		return p.answer, p.err
	case <-ctx.Done():
		return Contribution{}, contextError(ctx)
	}
}

// Pipeline starts one that has up to depth contributions unanswered. The caller must close it. If the context ends
// first, those that are unanswered fail, though the job may have accepted some.
func (j *Job) Pipeline(ctx context.Context, depth int) (*Pipeline, error) {
	if _, err := j.begin(ctx); err != nil {
		return nil, err
	}
	if depth < 1 {
		return nil, invalidf("the depth of a pipeline must be at least 1, but is %d", depth)
	}
	p := &Pipeline{link: j.link, slots: make(chan struct{}, depth), changed: make(chan struct{}, 1), done: make(chan struct{})}
	ctx, p.cancel = context.WithCancelCause(ctx)
	go func() {
		defer p.cancel(nil)
		p.finish(p.run(ctx))
	}()
	return p, nil
}

// Contribute is [Job.Contribute], but blocks only while the pipeline is full. The context covers that wait and any
// uploads. The batch may be changed once it returns, since the pipeline keeps a copy until the answer.
func (p *Pipeline) Contribute(ctx context.Context, batch map[string]any, options ...ContributeOption) (*Pending, error) {
	return p.add(ctx, batchWriter(batch), options)
}

// ContributeGradients is to [Job.ContributeGradients] as [Pipeline.Contribute] is to [Job.Contribute].
func (p *Pipeline) ContributeGradients(ctx context.Context, gradients map[string]any, options ...ContributeOption) (*Pending, error) {
	return p.add(ctx, gradientWriter(gradients), options)
}

// Close waits for all answers. It returns the first error that [Pending.Wait] has not returned, or else that of the
// pipeline as a whole. If the context ends first, the pipeline stops: those that are unanswered fail, though the job
// may have accepted some.
func (p *Pipeline) Close(ctx context.Context) error {
	if p == nil || p.link == nil {
		return notMade("pipeline")
	}
	if ctx == nil {
		return checkContext(ctx)
	}
	p.mu.Lock()
	p.isClosed = true
	p.mu.Unlock()
	p.signal()
	select {
	case <-p.done:
	case <-ctx.Done():
		p.cancel(context.Cause(ctx))
		<-p.done
	}
	if err := p.link.conn.check(ctx); err != nil {
		return err
	}
	for _, pending := range p.failed {
		if !pending.wasSeen.Load() {
			return pending.err
		}
	}
	return p.breakdown
}

func (p *Pipeline) signal() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *Pipeline) add(ctx context.Context, write contentWriter, options []ContributeOption) (*Pending, error) {
	if p == nil || p.link == nil {
		return nil, notMade("pipeline")
	}
	k, err := p.link.conn.newCall(ctx)
	if err != nil {
		return nil, err
	}
	k.isDetached = true
	pending := &Pending{call: k, done: make(chan struct{})}
	if pending.offer, err = p.link.offer(k, write, options); err == nil {
		err = checkWritable(pending.offer.request)
	}
	if err == nil {
		pending.hasUploads = len(k.uploads) > 0
		err = p.enqueue(ctx, pending)
	}
	if err != nil {
		k.end()
		return nil, err
	}
	return pending, nil
}

// checkWritable has a request that cannot be written fail alone, and not its whole stream.
func checkWritable(request *eddypb.ContributeRequest) error {
	if _, err := proto.Marshal(request); err != nil {
		return invalidf("the request cannot be written: %w", err)
	}
	return nil
}

func (p *Pipeline) enqueue(ctx context.Context, pending *Pending) error {
	select {
	case p.slots <- struct{}{}:
	case <-p.done:
	case <-ctx.Done():
		return contextError(ctx)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.breakdown != nil {
		return p.breakdown
	}
	if p.isClosed {
		return errorf(codes.FailedPrecondition, "PIPELINE_CLOSED", "the pipeline is closed")
	}
	// By the time that this is sent, the worker may have heard of a loss and cleared its own trail.
	p.trail.catchUp(&p.link.trail)
	pending.offer.request.Release = p.link.conn.keeper.take()
	p.unanswered = append(p.unanswered, pending)
	p.signal()
	return nil
}
