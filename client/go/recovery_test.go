package eddy_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"eddy.example/eddy"
	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/eddytest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// durableJob is saved only on request, and when its server stops in good order.
func durableJob(t *testing.T, options ...eddy.Option) (*eddytest.Server, *eddy.Client, *eddy.Job) {
	server := eddytest.Start(t, "--state_dir="+t.TempDir(), "--shutdown_grace=10ms")
	client := connect(t, server.Address, options...)
	spec := lineSpec()
	spec.Checkpoints.Every = -1
	return server, client, must(client.CreateJob(t.Context(), "job", spec))
}

func TestAWatcherGoesOnAcrossRestarts(t *testing.T) {
	ctx := t.Context()
	server, _, job := durableJob(t, patient)
	must(job.Contribute(ctx, batch(1)))
	must(job.Checkpoint(ctx))
	must(job.Contribute(ctx, batch(1)))

	var seen []string
	var cursor int64
	for event, err := range job.Watch(ctx) {
		if succeeds(t, err); event.Cursor <= cursor {
			t.Errorf("the cursor went from %d to %d", cursor, event.Cursor)
		}
		if cursor = event.Cursor; event.Kind != eddy.EventStep && event.Kind != eddy.EventRestore {
			continue
		}
		switch seen = append(seen, fmt.Sprint(event.Kind, event.Step)); len(seen) {
		case 2:
			server.Restart()
		case 3:
			must(job.Contribute(ctx, batch(1)))
		case 4:
			server.Stop()
			server.Restart()
		case 5:
			must(job.Cancel(ctx))
		}
	}
	equal(t, seen, []string{"step 1", "step 2", "restore 1", "step 2", "restore 2"})
	for event := range job.Watch(ctx, eddy.After(cursor), eddy.NoWait()) {
		t.Errorf("%+v follows the last event", event)
	}
}

func TestAWatcherGivesUpOnAServerThatStaysAway(t *testing.T) {
	server, _, job := durableJob(t, eddy.WithRetry(eddy.RetryPolicy{FirstPause: time.Millisecond, WatchPatience: 20 * time.Millisecond}))
	must(job.Contribute(t.Context(), batch(1)))
	var last error
	for _, last = range job.Watch(t.Context()) {
		server.Kill()
	}
	fails(t, last, eddy.ErrUnavailable)
	fails(t, errOf(job.Wait(t.Context())), eddy.ErrUnavailable)
}

func TestAWorkerHearsOfContributionsThatACrashUndid(t *testing.T) {
	for name, next := range map[string]func(*testing.T, *eddy.Job) error{
		"contribute": func(t *testing.T, job *eddy.Job) error {
			return errOf(job.Contribute(t.Context(), batch(100), eddy.WithRequestID("a-3")))
		},
		"step":       func(t *testing.T, job *eddy.Job) error { return errOf(job.Step(t.Context())) },
		"checkpoint": func(t *testing.T, job *eddy.Job) error { return errOf(job.Checkpoint(t.Context())) },
		"pipeline": func(t *testing.T, job *eddy.Job) error {
			pipeline := must(job.Pipeline(t.Context(), 4))
			for i := range 8 {
				pipeline.Contribute(t.Context(), batch(100), eddy.WithRequestID(fmt.Sprint("a-", 3+i)))
			}
			return pipeline.Close(t.Context())
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			server, client, job := durableJob(t, patient)
			other := must(client.Job(ctx, "job"))
			must(job.Contribute(ctx, batch(1), eddy.WithRequestID("a-1")))
			equal(t, must(job.Checkpoint(ctx)).State, eddy.JobRunning)
			must(job.Contribute(ctx, batch(10), eddy.WithRequestID("a-2")))
			server.Restart()

			must(other.Contribute(ctx, batch(1000), eddy.WithRequestID("b-1")))
			fails(t, next(t, job), eddy.ErrContributionsLost)
			last, found, err := job.LastContribution(ctx, "a-")
			equal(t, []any{last.RequestID, last.Durable, found, err}, []any{"a-1", true, true, nil})
			must(job.Contribute(ctx, batch(10), eddy.WithRequestID("a-2")))
			equal(t, weight(ctx, job), -1011)
			_, found, _ = job.LastContribution(ctx, "c-")
			equal(t, found, false)
		})
	}
}

func TestAPipelineOutlastsARestartThatLosesNothing(t *testing.T) {
	ctx := t.Context()
	server, _, job := durableJob(t, patient)
	pipeline := must(job.Pipeline(ctx, 4))
	must(must(pipeline.Contribute(ctx, batch(1), eddy.WithRequestID("1"))).Wait(ctx))
	must(job.Checkpoint(ctx))
	server.Kill()
	must(pipeline.Contribute(ctx, batch(10), eddy.WithRequestID("2")))
	server.Restart()
	succeeds(t, pipeline.Close(ctx))
	equal(t, weight(ctx, job), -11)
}

func TestAPipelineSendsAgainWhatAServerHeldWhenItShutDown(t *testing.T) {
	ctx := t.Context()
	server, _, job := durableJob(t, patient)
	pipeline := must(job.Pipeline(ctx, 4))
	must(must(pipeline.Contribute(ctx, batch(1))).Wait(ctx))
	must(job.WaitStep(ctx, 1))
	must(job.Pause(ctx))
	held := []*eddy.Pending{must(pipeline.Contribute(ctx, batch(10))), must(pipeline.Contribute(ctx, batch(100)))}
	server.Stop()
	server.Restart()
	must(job.Resume(ctx))
	succeeds(t, pipeline.Close(ctx))
	equal(t, []int64{must(held[0].Wait(ctx)).Step, must(held[1].Wait(ctx)).Step}, []int64{2, 3})
	equal(t, weight(ctx, job), -111)
}

func TestAPipelineHearsOfALossWhateverItsIDsAndWhoeverHeardFirst(t *testing.T) {
	for name, each := range map[string]struct {
		hasIDs    bool
		meanwhile func(*testing.T, *eddy.Job)
	}{
		"without ids": {false, func(*testing.T, *eddy.Job) {}},
		"after a checkpoint": {true, func(t *testing.T, job *eddy.Job) {
			fails(t, errOf(job.Checkpoint(t.Context())), eddy.ErrContributionsLost)
		}},
		"after a search": {true, func(t *testing.T, job *eddy.Job) {
			_, found, err := job.LastContribution(t.Context(), "")
			equal(t, []any{found, err}, []any{false, nil})
		}},
		"after the worker has gone on": {false, func(t *testing.T, job *eddy.Job) {
			for _, id := range []string{"b-1", "b-2"} {
				must(job.Contribute(t.Context(), batch(0), eddy.WithRequestID(id)))
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			server, _, job := durableJob(t, patient)
			pipeline := must(job.Pipeline(ctx, 4))
			send := func(id string) error {
				var option eddy.ContributeOption
				if each.hasIDs {
					option = eddy.WithRequestID(id)
				}
				return errOf(must(pipeline.Contribute(ctx, batch(1), option)).Wait(ctx))
			}
			succeeds(t, send("a-1"))
			server.Restart()
			each.meanwhile(t, job)
			fails(t, send("a-2"), eddy.ErrContributionsLost)
			fails(t, pipeline.Close(ctx), eddy.ErrContributionsLost)
			equal(t, weight(ctx, job), 0)
			succeeds(t, errOf(job.Checkpoint(ctx)))
		})
	}
}

func TestAPipelineDoesNotHideTheLossOfItsWorkersOwnContribution(t *testing.T) {
	ctx := t.Context()
	server, _, job := durableJob(t, patient)
	pipeline := must(job.Pipeline(ctx, 4))
	must(must(pipeline.Contribute(ctx, batch(1), eddy.WithRequestID("a-1"))).Wait(ctx))
	must(job.Checkpoint(ctx))
	must(job.Contribute(ctx, batch(10), eddy.WithRequestID("a-2")))
	server.Restart()
	must(pipeline.Contribute(ctx, batch(100), eddy.WithRequestID("a-3")))
	fails(t, pipeline.Close(ctx), eddy.ErrContributionsLost)
	equal(t, weight(ctx, job), -1)
}

// large is a batch of this mean, which a request has no room for.
func large(mean float64) values { return batch(slices.Repeat([]float64{mean}, 1<<18)...) }

func TestAPipelineUploadsAgainAfterARestartAndKeepsItsOrder(t *testing.T) {
	ctx := t.Context()
	server, client, job := durableJob(t, patient)
	must(job.Pause(ctx))
	pipeline := must(job.Pipeline(ctx, 8))
	reused := large(1)
	pending := []*eddy.Pending{must(pipeline.Contribute(ctx, reused))}
	clear(reused["x"].([]float64))
	for _, each := range []values{batch(10), large(100), large(1000), batch(10_000)} {
		pending = append(pending, must(pipeline.Contribute(ctx, each)))
	}
	resident := must(pipeline.Contribute(ctx, values{"x": must(client.Put(ctx, ramp(2)))}))
	server.Restart()
	must(job.Resume(ctx))
	fails(t, errOf(resident.Wait(ctx)), eddy.ErrStaleHandle)
	succeeds(t, pipeline.Close(ctx))
	for i, each := range pending {
		equal(t, must(each.Wait(ctx)).Step, int64(i+1))
	}
	near(t, weight(ctx, job), -11_111)
	equal(t, must(client.Info(ctx)).Handles, 0)
}

func TestACallUploadsAgainWhatARestartHasLost(t *testing.T) {
	ctx := t.Context()
	var server *eddytest.Server
	var restarts sync.Map
	restartBefore := func(method string) { restarts.Store(method, true) }
	server, client, job := durableJob(t, patient, intercept(func(method string, _, _ any, invoke func() error) error {
		if _, isDue := restarts.LoadAndDelete(method); isDue {
			server.Restart()
		}
		return invoke()
	}))

	restartBefore(eddypb.TrainingService_Contribute_FullMethodName)
	must(job.Contribute(ctx, large(3)))
	near(t, weight(ctx, job), -3)

	restartBefore(eddypb.TrainingService_CreateJob_FullMethodName)
	spec := lineSpec()
	spec.Parameters = large(5)
	equal(t, floats(must(must(client.CreateJob(ctx, "large", spec)).Weights(ctx)).Values["x"])[1<<18-1], 5)

	restartBefore(eddypb.TrainingService_CreateDataset_FullMethodName)
	equal(t, must(client.CreateDataset(ctx, "data", large(7))).Examples, 1<<18)

	restartBefore(eddypb.EddyService_LoadProgram_FullMethodName)
	program := must(client.LoadText(ctx, doubleText, eddy.WithParameters(large(11))))
	equal(t, floats(must(program.Run(ctx, nil)).Outputs[0])[0], 22)
	equal(t, must(client.Info(ctx)).Handles, 1)

	restartBefore(eddypb.EddyService_Run_FullMethodName)
	fails(t, errOf(program.Run(ctx, large(1))), eddy.ErrStaleHandle)
}

func TestACallGivesUpOnAServerThatKeepsLosingItsUploads(t *testing.T) {
	attempts := 0
	var bare eddypb.EddyServiceClient
	lose := intercept(func(_ string, request, _ any, invoke func() error) error {
		if contribution, ok := request.(*eddypb.ContributeRequest); ok {
			attempts++
			handle := contribution.GetBatch().Inputs["x"].GetRemote().Handle
			must(bare.Release(t.Context(), &eddypb.ReleaseRequest{Handles: []string{handle}}))
		}
		return invoke()
	})
	server, _, job := durableJob(t, lose, eddy.WithRetry(eddy.RetryPolicy{Attempts: 3}))
	conn := must(grpc.NewClient(server.Address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	bare = eddypb.NewEddyServiceClient(conn)
	fails(t, errOf(job.Contribute(t.Context(), large(1))), eddy.ErrUnavailable)
	equal(t, attempts, 3)
}
