package eddy_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"eddy.example/eddy"
	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/eddytest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errAway = status.Error(codes.Unavailable, "the connection broke")

// intercept wraps each unary call.
func intercept(wrap func(method string, request, response any, invoke func() error) error) eddy.Option {
	return eddy.WithDialOptions(grpc.WithChainUnaryInterceptor(func(
		ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		return wrap(method, request, response, func() error { return invoke(ctx, method, request, response, conn, options...) })
	}))
}

// interceptStreams wraps the receipt of each response in a stream.
func interceptStreams(wrap func(method string, response any, receive func() error) error) eddy.Option {
	return eddy.WithDialOptions(grpc.WithChainStreamInterceptor(func(
		ctx context.Context, description *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		stream, err := open(ctx, description, conn, method, options...)
		return interceptedStream{stream, func(response any) error {
			return wrap(method, response, func() error { return stream.RecvMsg(response) })
		}}, err
	}))
}

type interceptedStream struct {
	grpc.ClientStream
	receive func(any) error
}

func (s interceptedStream) RecvMsg(response any) error { return s.receive(response) }

func TestACallWhoseAnswerIsLostHasItsEffectOnce(t *testing.T) {
	ctx := t.Context()
	var seen sync.Map
	dropFirst := func(method string, answer func() error) error {
		err := answer()
		if _, isRepeat := seen.LoadOrStore(method, true); !isRepeat && err == nil {
			return errAway
		}
		return err
	}
	client := connect(t, eddytest.Start(t).Address, patient,
		intercept(func(method string, _, _ any, invoke func() error) error { return dropFirst(method, invoke) }),
		interceptStreams(func(method string, _ any, receive func() error) error { return dropFirst(method, receive) }))

	program := must(client.LoadText(ctx, squaresText))
	split := must(program.Split(ctx, []string{"w"}))
	x := must(client.Put(ctx, ramp(200_000)))
	equal(t, floats(must(x.Fetch(ctx)))[199_999], 199_999)
	inputs := values{"x": []float64{3}, "w": 1}
	equal(t, scalar(must(must(split.Forward(ctx, inputs)).Saved.Backward(ctx, []any{1, nil})).Gradients["w"]), 9)
	streamed, _, err := drain(split.StreamForward(ctx, inputs))
	succeeds(t, err)
	resident := must(program.Run(ctx, inputs, eddy.KeepResident()))
	succeeds(t, program.Save(ctx, "squares"))
	// A program, a split, a value, a saved state and two results.
	equal(t, must(client.Info(ctx)).Handles, 6)
	runtime.KeepAlive([]any{program, split, x, streamed, resident})

	job := must(client.CreateJob(ctx, "job", lineSpec()))
	must(job.Contribute(ctx, batch(1)))
	must(job.Contribute(ctx, batch(10), eddy.Accumulate()))
	equal(t, must(job.Step(ctx)).Step, 2)
	pipeline := must(job.Pipeline(ctx, 4))
	for range 3 {
		must(pipeline.Contribute(ctx, batch(100)))
	}
	succeeds(t, pipeline.Close(ctx))
	equal(t, weight(ctx, job), -311)
	equal(t, must(job.Share(ctx, "guest", eddy.RoleRun)).SharedWith, roles{"guest": eddy.RoleRun})
	succeeds(t, job.Delete(ctx))
}

func TestOnlyAnUnavailableServerIsTriedAgainAndOnlySoOften(t *testing.T) {
	ctx := t.Context()
	var attempts atomic.Int32
	var failure error
	refuse := intercept(func(method string, _, _ any, invoke func() error) error {
		if method != eddypb.TrainingService_ListJobs_FullMethodName {
			return invoke()
		}
		attempts.Add(1)
		return failure
	})
	address := eddytest.Start(t).Address
	client := connect(t, address, refuse, eddy.WithRetry(eddy.RetryPolicy{Attempts: 70, FirstPause: 1, LongestPause: 100}))
	failure = errAway
	fails(t, errOf(client.Jobs(ctx)), eddy.ErrUnavailable)
	equal(t, attempts.Swap(0), 70)
	failure = status.Error(codes.PermissionDenied, "no")
	fails(t, errOf(client.Jobs(ctx)), eddy.ErrPermissionDenied)
	equal(t, attempts.Swap(0), 1)

	failure = errAway
	limited, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	slow := connect(t, address, refuse, eddy.WithRetry(eddy.RetryPolicy{FirstPause: time.Hour}))
	fails(t, errOf(slow.Jobs(limited)), context.DeadlineExceeded)
}

func TestAServerThatIsShuttingDownIsTriedAgainAndNamedAsTheCause(t *testing.T) {
	ctx, attempts := t.Context(), 0
	refuse := intercept(func(method string, _, _ any, invoke func() error) error {
		if method != eddypb.TrainingService_ListJobs_FullMethodName {
			return invoke()
		}
		attempts++
		return status.Convert(&eddy.Error{Code: codes.Unavailable, Reason: "SHUTTING_DOWN"}).Err()
	})
	client := connect(t, eddytest.Start(t).Address, refuse, eddy.WithRetry(eddy.RetryPolicy{FirstPause: 1}))
	_, err := client.Jobs(ctx)
	fails(t, err, eddy.ErrShuttingDown)
	fails(t, err, eddy.ErrUnavailable)
	equal(t, attempts, 7)
}

func TestAWaitOutlastsAnyNumberOfBrokenConnections(t *testing.T) {
	const steps = 20
	ctx, observer := start(t)
	spec := lineSpec()
	spec.Steps = 2 * steps
	feeder := must(observer.CreateJob(ctx, "job", spec))
	waits := 0
	// The job does a step during each wait, and all but one in so many break.
	breaking := intercept(func(method string, _, _ any, invoke func() error) error {
		if method != eddypb.TrainingService_WaitJob_FullMethodName {
			return invoke()
		}
		must(feeder.Contribute(ctx, batch(1)))
		if waits++; waits%steps != 0 {
			return errAway
		}
		return invoke()
	})
	client := connect(t, observer.Address(), breaking, eddy.WithRetry(eddy.RetryPolicy{FirstPause: 1, LongestPause: 100}))
	job := must(client.Job(ctx, "job"))
	equal(t, must(job.WaitStep(ctx, steps)).Step, steps)
	equal(t, must(job.Wait(ctx)).Step, 2*steps)
}

func TestAStreamThatHasEmittedIsNotRepeated(t *testing.T) {
	ctx, received := t.Context(), 0
	breakThird := interceptStreams(func(_ string, _ any, receive func() error) error {
		if received++; received == 3 {
			return errAway
		}
		return receive()
	})
	client := connect(t, eddytest.Start(t).Address, breakThird, patient)
	_, emits, err := drain(must(client.LoadText(ctx, countText)).StreamRun(ctx, values{"n": 5}))
	equal(t, emits, 2)
	fails(t, err, eddy.ErrUnavailable)
}
