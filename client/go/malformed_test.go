package eddy_test

import (
	"io"
	"slices"
	"sync/atomic"
	"testing"

	"eddy.example/eddy"
	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/eddytest"
	"eddy.example/eddy/tensor"
	"google.golang.org/protobuf/proto"
)

func f64Message(bytes int, shape ...int64) *eddypb.Tensor {
	return &eddypb.Tensor{Dtype: eddypb.Dtype_DTYPE_F64, Shape: shape, Data: make([]byte, bytes)}
}

func TestMalformedResultsGiveErrorsAndLeaveNoHandle(t *testing.T) {
	ctx, address := t.Context(), eddytest.Start(t).Address
	output := func(value *eddypb.Value) func(*eddypb.Results) {
		return func(r *eddypb.Results) { r.Outputs[0] = value }
	}
	dense := func(message *eddypb.Tensor) func(*eddypb.Results) {
		return output(&eddypb.Value{Kind: &eddypb.Value_Tensor{Tensor: message}})
	}
	remote := &eddypb.Value{Kind: &eddypb.Value_Remote{Remote: &eddypb.RemoteValue{}}}
	for name, spoil := range map[string]func(*eddypb.Results){
		"no outputs":         func(r *eddypb.Results) { r.Outputs = nil },
		"an output too many": func(r *eddypb.Results) { r.Outputs = append(r.Outputs, r.Outputs[0]) },
		"a span with no row": func(r *eddypb.Results) { r.Profile.Spans = []*eddypb.Profile_Span{{Row: 99}} },
		"no dtype":           dense(&eddypb.Tensor{}),
		"too few bytes":      dense(f64Message(7)),
		"a negative size":    dense(f64Message(8, -1, -1)),
		"a vast size":        dense(f64Message(8, 1<<40)),
		"no handle":          output(remote),
		"a handle in a list": output(&eddypb.Value{Kind: &eddypb.Value_List{List: &eddypb.List{Elements: []*eddypb.Value{remote}}}}),
	} {
		t.Run(name, func(t *testing.T) {
			client := connect(t, address, intercept(func(_ string, _, response any, invoke func() error) error {
				err := invoke()
				if results, ok := response.(*eddypb.Results); ok {
					spoil(results)
				}
				return err
			}))
			program := must(client.LoadText(ctx, doubleText))
			split := must(program.Split(ctx, []string{"x"}))
			fails(t, errOf(split.Forward(ctx, batch(1), eddy.WithProfile())), eddy.ErrMalformedResponse)
			succeeds(t, program.Release(ctx))
			succeeds(t, split.Release(ctx))
			equal(t, must(client.Info(ctx)).Handles, 0)
		})
	}
}

func TestAMalformedDownloadGivesAnError(t *testing.T) {
	ctx, address := t.Context(), eddytest.Start(t).Address
	start := func(message *eddypb.Tensor) *eddypb.Piece {
		return &eddypb.Piece{Kind: &eddypb.Piece_Tensor{Tensor: message}}
	}
	data := func(bytes int) *eddypb.Piece {
		return &eddypb.Piece{Kind: &eddypb.Piece_Data{Data: make([]byte, bytes)}}
	}
	list := func(length int64) *eddypb.Piece {
		return &eddypb.Piece{Kind: &eddypb.Piece_List{List: &eddypb.Piece_ListStart{Length: length}}}
	}
	fetch := func(pieces ...*eddypb.Piece) (any, error) {
		client := connect(t, address, interceptStreams(func(_ string, response any, receive func() error) error {
			download, ok := response.(*eddypb.DownloadResponse)
			if !ok {
				return receive()
			}
			if len(pieces) == 0 {
				return io.EOF
			}
			download.Pieces, pieces = pieces[:1], pieces[1:]
			return nil
		}))
		return must(client.Put(ctx, ramp(100))).Fetch(ctx)
	}
	for name, pieces := range map[string][]*eddypb.Piece{
		"nothing":           nil,
		"an absent value":   {{}},
		"only bytes":        {data(8)},
		"too few bytes":     {start(f64Message(8, 3)), data(8)},
		"too many bytes":    {start(f64Message(8, 2)), data(16)},
		"a tensor cut off":  {list(2), start(f64Message(8, 2)), start(f64Message(8))},
		"two values":        {start(f64Message(8)), start(f64Message(8))},
		"a vast tensor":     {start(f64Message(0, 1<<42))},
		"a vast list":       {list(1 << 60)},
		"a negative length": {list(-1)},
		"endless nesting":   slices.Repeat([]*eddypb.Piece{list(1)}, 1000),
	} {
		t.Run(name, func(t *testing.T) { fails(t, errOf(fetch(pieces...)), eddy.ErrMalformedResponse) })
	}
	truths := &eddypb.Tensor{Dtype: eddypb.Dtype_DTYPE_BOOL, Shape: []int64{2}, Data: []byte{0, 7}}
	equal(t, must(must(fetch(start(truths))).(tensor.Any).Bytes()), []byte{0, 1})
}

func TestEmptyAnswersNeverCauseAPanic(t *testing.T) {
	ctx := t.Context()
	var isBroken atomic.Bool
	client := connect(t, eddytest.Start(t).Address,
		intercept(func(_ string, _, response any, invoke func() error) error {
			if !isBroken.Load() {
				return invoke()
			}
			proto.Reset(response.(proto.Message))
			return nil
		}),
		interceptStreams(func(_ string, _ any, receive func() error) error {
			if !isBroken.Load() {
				return receive()
			}
			return io.EOF
		}))
	program := must(client.LoadText(ctx, doubleText))
	split := must(program.Split(ctx, []string{"x"}))
	job := must(client.CreateJob(ctx, "job", lineSpec()))
	all := []any{client, program, split, must(split.Forward(ctx, batch(1))).Saved, must(client.Put(ctx, 1)), job, must(job.Snapshot(ctx))}
	isBroken.Store(true)

	fails(t, errOf(client.LoadText(ctx, doubleText)), eddy.ErrMalformedResponse)
	fails(t, errOf(split.ValueAndGrad(ctx, batch(1))), eddy.ErrMalformedResponse)
	_, _, err := drain(program.StreamRun(ctx, batch(1)))
	fails(t, err, eddy.ErrMalformedResponse)
	fails(t, errOf(must(client.Job(ctx, "job")).Contribute(ctx, batch(1))), eddy.ErrMalformedResponse)
	pipeline := must(job.Pipeline(ctx, 1))
	must(pipeline.Contribute(ctx, batch(1)))
	fails(t, pipeline.Close(ctx), eddy.ErrMalformedResponse)
	for _, receiver := range all {
		callEach(ctx, receiver, func(string, error) {})
	}
}

func TestAListThatNeverEndsGivesAnError(t *testing.T) {
	client := connect(t, eddytest.Start(t).Address, intercept(func(_ string, _, response any, invoke func() error) error {
		if page, ok := response.(*eddypb.ListJobsResponse); ok {
			page.NextPageToken = "again"
			return nil
		}
		return invoke()
	}))
	fails(t, errOf(client.Jobs(t.Context())), eddy.ErrMalformedResponse)
}
