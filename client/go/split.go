package eddy

import (
	"context"
	"iter"
	"slices"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/wire"
	"eddy.example/eddy/tensor"
)

// A Split is the forward and the backward half of a program, on the server.
type Split struct {
	// Wrt names the inputs whose gradients are computed, and Sparse those of them that come as [SparseRows].
	Wrt, Sparse []string
	// CotangentNames has, for each output, the backward half's input for its cotangent, or "" if it can have none.
	CotangentNames []string

	lease *lease
	shape *splitShape
	// The start of the table of saved values, and the token of the rest.
	savedValues []*eddypb.SavedValue
	pageToken   string
}

// A splitShape is what a split's calls take and give. It never changes.
type splitShape struct {
	*signature
	wrt, sparse []string
}

func (s *Split) held() *lease {
	if s == nil {
		return nil
	}
	return s.lease
}

// A SplitOption is a setting of [Program.Split].
type SplitOption func(*splitOptions)

type splitOptions struct {
	memoryBudget *int64
	sparse       []string
}

// WithMemoryBudget limits the bytes that are kept for backward. What does not fit is computed again. If no way fits,
// the call fails with [ErrMemoryBudget], and says how many it needs.
func WithMemoryBudget(bytes int64) SplitOption {
	return func(o *splitOptions) { o.memoryBudget = &bytes }
}

// WithSparse has the gradients of these inputs come as [SparseRows].
func WithSparse(names ...string) SplitOption {
	return func(o *splitOptions) { o.sparse = append(o.sparse, names...) }
}

// Split derives forward and backward, for the gradients of the inputs or parameters that wrt names.
func (p *Program) Split(ctx context.Context, wrt []string, options ...SplitOption) (*Split, error) {
	k, err := p.held().begin(ctx, "program")
	if err != nil {
		return nil, err
	}
	defer k.end()
	o := apply(options)
	request := &eddypb.SplitProgramRequest{
		Program: p.lease.handle, Wrt: wrt, Sparse: o.sparse, MemoryBudget: o.memoryBudget, RequestId: newRequestID(),
	}
	var split eddypb.Split
	if err := k.invokeReleasing(ctx, eddypb.EddyService_SplitProgram_FullMethodName, request, &request.Release, &split); err != nil {
		return nil, err
	}
	l, err := k.adopt(split.Handle)
	if err != nil {
		return nil, err
	}
	return &Split{
		Wrt:            slices.Clone(split.Wrt),
		Sparse:         slices.Clone(split.Sparse),
		CotangentNames: split.CotangentNames,
		lease:          l,
		shape:          &splitShape{p.signature, split.Wrt, split.Sparse},
		savedValues:    split.SavedValues,
		pageToken:      split.SavedValuesPageToken,
	}, nil
}

// Forward is [Program.Run] that also keeps what backward needs, as [Result.Saved].
func (s *Split) Forward(ctx context.Context, inputs map[string]any, options ...CallOption) (*Result, error) {
	return execute(s.forward(ctx, inputs, options))
}

// StreamForward is [Split.Forward] with each emit as it happens. See [Event].
func (s *Split) StreamForward(ctx context.Context, inputs map[string]any, options ...CallOption) iter.Seq2[Event, error] {
	return stream(s.forward(ctx, inputs, options))
}

func (s *Split) forward(ctx context.Context, inputs map[string]any, options []CallOption) preparation {
	return func(e *execution) (err error) {
		if e.call, err = s.held().begin(ctx, "split"); err != nil {
			return err
		}
		o := apply(options)
		if err := checkApplies("Forward", o.given, "WithTier", "WithProfile", "CheckNumerics", "WithWeights"); err != nil {
			return err
		}
		e.unaryMethod, e.streamMethod = eddypb.EddyService_Forward_FullMethodName, eddypb.EddyService_StreamForward_FullMethodName
		e.saves = s.shape
		values, weights, err := e.writeInputs(inputs, s.shape.signature, &o)
		e.request = &eddypb.ForwardRequest{Split: s.lease.handle, Inputs: values, Options: e.options, Weights: weights}
		return err
	}
}

// ValueAndGrad returns the outputs and the gradients, in one round trip. Without [WithCotangents], output 0 alone has a
// cotangent, of ones.
func (s *Split) ValueAndGrad(ctx context.Context, inputs map[string]any, options ...CallOption) (*Result, error) {
	return execute(s.valueAndGrad(ctx, inputs, options))
}

// StreamValueAndGrad is [Split.ValueAndGrad] with each emit as it happens. See [Event].
func (s *Split) StreamValueAndGrad(ctx context.Context, inputs map[string]any, options ...CallOption) iter.Seq2[Event, error] {
	return stream(s.valueAndGrad(ctx, inputs, options))
}

func (s *Split) valueAndGrad(ctx context.Context, inputs map[string]any, options []CallOption) preparation {
	return func(e *execution) (err error) {
		if e.call, err = s.held().begin(ctx, "split"); err != nil {
			return err
		}
		o := apply(options)
		if err := checkApplies("ValueAndGrad", o.given, "WithTier", "WithProfile", "CheckNumerics", "WithWeights", "WithCotangents"); err != nil {
			return err
		}
		e.unaryMethod = eddypb.EddyService_ValueAndGrad_FullMethodName
		e.streamMethod = eddypb.EddyService_StreamValueAndGrad_FullMethodName
		e.differentiates = s.shape
		request := &eddypb.ValueAndGradRequest{Split: s.lease.handle}
		request.Inputs, request.Weights, err = e.writeInputs(inputs, s.shape.signature, &o)
		if err == nil && o.has("WithCotangents") {
			request.Cotangents, err = e.writeCotangents(o.cotangents, s.shape.outputs)
		}
		e.request, request.Options = request, e.options
		return err
	}
}

// Release frees the split. Its saved states stay usable. Repeats do nothing.
func (s *Split) Release(ctx context.Context) error { return s.held().release(ctx, "split") }

// An Origin says where a saved value comes from.
type Origin int

// The origins. A later server may have others.
const (
	OriginInput  Origin = iota + 1 // one of the original's inputs
	OriginOutput                   // one of its outputs
	OriginMiddle                   // neither
)

// A SavedValue is a value that backward needs from forward.
type SavedValue struct {
	// Name is that of the backward half's input.
	Name   string
	Type   tensor.Type
	Origin Origin
	// Index is its position among the forward half's inputs, for OriginInput, or else among its outputs.
	Index int
	// SizesOnly says that it has no elements, and only carries sizes.
	SizesOnly bool
	// File and Line are where the user's code computes it. An input has none.
	File string
	Line int
}

// SavedValues lists what backward needs from forward.
func (s *Split) SavedValues(ctx context.Context) ([]SavedValue, error) {
	k, err := s.held().begin(ctx, "split")
	if err != nil {
		return nil, err
	}
	defer k.end()
	messages := slices.Clone(s.savedValues)
	if s.pageToken != "" {
		request := &eddypb.ListSavedValuesRequest{Split: s.lease.handle, PageToken: s.pageToken}
		err := eachPage(&request.PageToken, func() (string, error) {
			var page eddypb.ListSavedValuesResponse
			err := k.invoke(ctx, eddypb.EddyService_ListSavedValues_FullMethodName, request, &page)
			messages = append(messages, page.SavedValues...)
			return page.NextPageToken, err
		})
		if err != nil {
			return nil, err
		}
	}
	values := make([]SavedValue, len(messages))
	for i, message := range messages {
		values[i] = SavedValue{
			Name:      message.GetName(),
			Type:      wire.DecodeType(message.GetType()),
			Origin:    Origin(message.GetRole()),
			Index:     int(message.GetIndex()),
			SizesOnly: message.GetSizesOnly(),
			File:      message.GetFile(),
			Line:      int(message.GetLine()),
		}
	}
	return values, nil
}
