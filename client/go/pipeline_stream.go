package eddy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/wire"
	"google.golang.org/grpc"
)

// run opens streams for as long as there is something to send.
func (p *Pipeline) run(ctx context.Context) error {
	c := p.link.conn
	for attempts := 0; ; {
		p.mu.Lock()
		isIdle, isClosed := len(p.unanswered) == 0, p.isClosed
		p.sent = 0
		p.mu.Unlock()
		if isIdle && isClosed {
			return nil
		}
		if isIdle {
			select {
			case <-p.changed:
				attempts = 0
				continue
			case <-c.closed:
				return ErrClosed
			case <-ctx.Done():
				return contextError(ctx)
			}
		}
		answers, err := p.exchange(ctx)
		if err == nil {
			continue
		}
		if answers > 0 {
			attempts = 0
		}
		attempts++
		err = c.translate(ctx, eddypb.TrainingService_StreamContribute_FullMethodName, err)
		if !c.mayPass(err) || attempts >= c.policy.Attempts && !p.isIdle() {
			p.link.trail.heed(err, p.trail.latest())
			return err
		}
		if err := c.pause(ctx, attempts, err); err != nil {
			return err
		}
	}
}

func (p *Pipeline) isIdle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.unanswered) == 0
}

type contributionStream = grpc.BidiStreamingClient[eddypb.ContributeRequest, eddypb.ContributeResponse]

// exchange uses one stream to its end, and returns how many answers that brought.
func (p *Pipeline) exchange(ctx context.Context) (answers int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	stream, err := eddypb.NewTrainingServiceClient(p.link.conn.conn).StreamContribute(ctx)
	if err != nil {
		return 0, err
	}
	sender.Go(func() { p.send(ctx, stream) })
	for ; ; answers++ {
		response, err := stream.Recv()
		if err == io.EOF && p.isIdle() {
			return answers, nil
		} else if err == io.EOF {
			return answers, malformedf("a stream of contributions ended before they were answered")
		} else if err != nil {
			return answers, err
		}
		if err := p.answer(ctx, response); err != nil {
			return answers, err
		}
	}
}

// send leaves its errors for Recv to find.
func (p *Pipeline) send(ctx context.Context, stream contributionStream) {
	for {
		var next offer
		p.mu.Lock()
		mustWait := p.sent > 0 && p.unanswered[p.sent-1].hasUploads
		if !mustWait && p.sent < len(p.unanswered) {
			next = p.unanswered[p.sent].offer
			p.sent++
		}
		isClosed := p.isClosed
		p.mu.Unlock()

		switch {
		case next.request != nil:
			next.request.Previous = p.trail.catchUp(&p.link.trail)
			if stream.Send(next.request) != nil {
				return
			}
		case isClosed && !mustWait:
			stream.CloseSend()
			return
		default:
			select {
			case <-p.changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

// answer returns an error only if the stream cannot go on.
func (p *Pipeline) answer(ctx context.Context, response *eddypb.ContributeResponse) error {
	accepted, refusal := response.GetAccepted(), decodeError(response.GetError())
	// A server that is stopping says so in its answers. Those contributions go to the next.
	if errors.Is(refusal, ErrContributionsLost) || errors.Is(refusal, ErrShuttingDown) {
		return refusal
	}
	pending := p.oldestSent()
	if pending == nil || accepted == nil && refusal == nil {
		later := wire.RequireKnown(response, "the outcome of a contribution")
		return unreadable(cmp.Or(later, errors.New("the answer to a contribution is empty, or was not asked for")))
	}
	if e, ok := refusal.(*Error); ok {
		p.link.conn.explain(ctx, eddypb.TrainingService_StreamContribute_FullMethodName, e)
	}
	if refusal != nil && pending.hasUploads {
		if refusal = pending.call.repair(ctx, refusal); errors.Is(refusal, ErrUnavailable) {
			return refusal
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if pending.hasUploads {
		p.signal()
	}
	if accepted == nil && refusal == nil {
		// It is repaired, and was the only one on the stream.
		p.sent = 0
		return nil
	}
	p.unanswered[0] = nil
	p.unanswered, p.sent = p.unanswered[1:], p.sent-1
	if accepted != nil {
		p.trail.extend(accepted)
		if pending.answer = decodeContribution(accepted); pending.offer.isTrailed {
			p.link.trail.extend(accepted)
		}
	}
	p.settle(pending, refusal)
	<-p.slots
	return nil
}

func (p *Pipeline) oldestSent() *Pending {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sent == 0 {
		return nil
	}
	return p.unanswered[0]
}

// settle needs the lock.
func (p *Pipeline) settle(pending *Pending, err error) {
	if pending.err = err; err != nil {
		p.link.conn.keeper.putBack(pending.offer.request.Release)
		if len(p.failed) == cap(p.failed) {
			p.failed = slices.DeleteFunc(p.failed, func(old *Pending) bool { return old.wasSeen.Load() })
		}
		p.failed = append(p.failed, pending)
	}
	pending.call.end()
	pending.call, pending.offer = nil, offer{}
	close(pending.done)
}

func (p *Pipeline) finish(breakdown error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.breakdown, p.isClosed = breakdown, true
	for _, pending := range p.unanswered {
		p.settle(pending, breakdown)
	}
	p.unanswered = nil
	close(p.done)
}
