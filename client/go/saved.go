package eddy

import (
	"context"
	"iter"

	"eddy.example/eddy/eddypb"
)

// Saved is what one forward keeps on the server, until backward uses it up or it is released.
type Saved struct {
	// Bytes is what it holds beyond the forward's inputs and outputs.
	Bytes int64

	lease *lease
	shape *splitShape
}

func (s *Saved) held() *lease {
	if s == nil {
		return nil
	}
	return s.lease
}

func (c *connection) newSaved(message *eddypb.SavedState, shape *splitShape) (*Saved, error) {
	l, err := c.adopt(message.GetHandle())
	if err != nil {
		return nil, err
	}
	return &Saved{Bytes: message.GetNbytes(), lease: l, shape: shape}, nil
}

// Backward returns the gradients. It takes a cotangent for each output: a value of its type, or nil, which adds nothing
// even where the output's slope is infinite. The state is used up, unless the call has [Retain] or the server fails it.
func (s *Saved) Backward(ctx context.Context, cotangents []any, options ...CallOption) (*Result, error) {
	return execute(s.backward(ctx, cotangents, options))
}

// StreamBackward is [Saved.Backward] with each emit as it happens. See [Event].
func (s *Saved) StreamBackward(ctx context.Context, cotangents []any, options ...CallOption) iter.Seq2[Event, error] {
	return stream(s.backward(ctx, cotangents, options))
}

func (s *Saved) backward(ctx context.Context, cotangents []any, options []CallOption) preparation {
	return func(e *execution) (err error) {
		if e.call, err = s.held().begin(ctx, "saved state"); err != nil {
			return err
		}
		o := apply(options)
		if err := checkApplies("Backward", o.given, "WithTier", "WithProfile", "CheckNumerics", "Retain"); err != nil {
			return err
		}
		if e.options, err = o.encode(!o.retain); err != nil {
			return err
		}
		e.unaryMethod, e.streamMethod = eddypb.EddyService_Backward_FullMethodName, eddypb.EddyService_StreamBackward_FullMethodName
		e.differentiates = s.shape
		if !o.retain {
			e.consumes = s.lease
		}
		values, err := e.writeCotangents(cotangents, s.shape.outputs)
		e.request = &eddypb.BackwardRequest{Saved: s.lease.handle, Cotangents: values, Retain: o.retain, Options: e.options}
		return err
	}
}

// Release frees the state. After a Backward that used it up, or another Release, it does nothing.
func (s *Saved) Release(ctx context.Context) error { return s.held().release(ctx, "saved state") }
