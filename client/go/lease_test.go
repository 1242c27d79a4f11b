package eddy_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"

	"eddy.example/eddy"
	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/eddytest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
)

// holdOneOfEach returns a function that uses them all.
func holdOneOfEach(ctx context.Context, client *eddy.Client, job *eddy.Job) (use func() error) {
	program := must(client.LoadText(ctx, squaresText))
	split := must(program.Split(ctx, []string{"w"}))
	inputs := values{"x": must(client.Put(ctx, ramp(1000)))}
	snapshot := must(job.Snapshot(ctx))
	saved := must(split.Forward(ctx, inputs, eddy.WithWeights(snapshot))).Saved
	return func() error {
		return errors.Join(
			errOf(program.Run(ctx, inputs, eddy.WithWeights(snapshot))),
			errOf(split.ValueAndGrad(ctx, inputs, eddy.WithWeights(snapshot))),
			errOf(saved.Backward(ctx, []any{1, nil}, eddy.Retain())),
		)
	}
}

func TestHandlesOutliveTheirLeaseWhileTheyAreHeld(t *testing.T) {
	ctx := t.Context()
	client := connect(t, eddytest.Start(t, "--lease=200ms", tenantsFlag(t, "")).Address, as("vision", eddy.RoleRun))
	job := must(client.CreateJob(ctx, "job", lineSpec()))
	conn := must(grpc.NewClient(client.Address(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	bare := eddypb.NewEddyServiceClient(conn)

	// A busy machine can stall the whole process for a lease. Without renewal, no attempt would succeed.
	eventually(t, "handles lasted for three leases", func() (lasted bool) {
		defer func() { recover() }()
		use := holdOneOfEach(ctx, client, job)
		for range 3 {
			// The clock is a handle that nobody renews, and that has a tenant to itself.
			other := metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+tokenOf("speech", eddy.RoleRun))
			must(bare.LoadProgram(other, &eddypb.LoadProgramRequest{Source: &eddypb.LoadProgramRequest_Text{Text: doubleText}}))
			eventually(t, "a lease ran out", func() bool {
				return must(bare.GetServerInfo(other, &eddypb.GetServerInfoRequest{})).HandleCount == 0
			})
		}
		return use() == nil
	})
}

func TestWhatIsDroppedIsFreed(t *testing.T) {
	ctx, client := start(t)
	job := must(client.CreateJob(ctx, "job", lineSpec()))
	before := must(client.Info(ctx))
	use := holdOneOfEach(ctx, client, job)
	runtime.GC()
	equal(t, must(client.Info(ctx)).Handles, 5)
	succeeds(t, use())

	// Another client watches, so that no call of this one carries the releases.
	observer := connect(t, client.Address())
	eventually(t, "all memory and handles came back", func() bool { return must(observer.Info(ctx)) == before })
}

func TestCloseFreesAllThatTheClientHolds(t *testing.T) {
	ctx, observer := start(t)
	must(observer.CreateJob(ctx, "job", lineSpec()))
	before := must(observer.Info(ctx))
	client := connect(t, observer.Address())
	use := holdOneOfEach(ctx, client, must(client.Job(ctx, "job")))
	succeeds(t, client.Close())
	equal(t, must(observer.Info(ctx)), before)
	fails(t, use(), eddy.ErrClosed)
}

func TestAReleaseThatFailsRidesOnALaterCall(t *testing.T) {
	ctx := t.Context()
	// Only a ride can free anything.
	refuse := intercept(func(method string, _, _ any, invoke func() error) error {
		if method == eddypb.EddyService_Release_FullMethodName {
			return errAway
		}
		return invoke()
	})
	server := eddytest.Start(t)
	client, observer := connect(t, server.Address, refuse, once), connect(t, server.Address)
	program := must(client.LoadText(ctx, doubleText))
	fails(t, must(client.Put(ctx, 1)).Release(ctx), eddy.ErrUnavailable)
	eventually(t, "the release rode on a run", func() bool {
		must(program.Run(ctx, batch(1)))
		return must(observer.Info(ctx)).Handles == 1
	})
	runtime.KeepAlive(program)
}

func TestAValueThatOnlyACallHoldsIsNotFreedUnderIt(t *testing.T) {
	ctx := t.Context()
	var client *eddy.Client
	collect := intercept(func(method string, _, _ any, invoke func() error) error {
		if method == eddypb.EddyService_Run_FullMethodName {
			runtime.GC()
			runtime.GC()
			must(client.Info(ctx))
		}
		return invoke()
	})
	client = connect(t, eddytest.Start(t).Address, collect)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 5 {
				_, err := must(client.LoadText(ctx, doubleText)).Run(ctx, values{"x": must(client.Put(ctx, ramp(2)))})
				equal(t, err, nil)
			}
		})
	}
	group.Wait()
}
