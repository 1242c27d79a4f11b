package eddy_test

import (
	"fmt"
	"testing"
	"time"

	"eddy.example/eddy"
	"eddy.example/eddy/internal/eddytest"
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
