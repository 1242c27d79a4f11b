package eddy_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"eddy.example/eddy"
)

func pausedJob(ctx context.Context, client *eddy.Client) *eddy.Job {
	spec := lineSpec()
	spec.Paused = true
	return must(client.CreateJob(ctx, "job", spec))
}

func TestClosingAPipelineStopsItWhenTheContextEnds(t *testing.T) {
	ctx, client := start(t)
	pipeline := must(pausedJob(ctx, client).Pipeline(ctx, 1))
	pending := must(pipeline.Contribute(ctx, batch(1)))
	limited, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	fails(t, pipeline.Close(limited), context.DeadlineExceeded)
	fails(t, errOf(pending.Wait(ctx)), context.Canceled)
}

func TestAPipelineKeepsItsOrderAndABadBatchFailsAlone(t *testing.T) {
	ctx, client := start(t)
	job := must(client.CreateJob(ctx, "job", lineSpec()))
	pipeline := must(job.Pipeline(ctx, 4))
	var pending []*eddy.Pending
	reused := make([]float64, 1)
	for i := range 20 {
		reused[0] = float64(i)
		pending = append(pending, must(pipeline.Contribute(ctx, values{"x": reused})))
	}
	seen := must(pipeline.ContributeGradients(ctx, values{"w": 1}, eddy.AtStep(0)))
	must(pipeline.Contribute(ctx, values{"x": 1}))
	fails(t, errOf(pipeline.Contribute(ctx, batch(1), eddy.WithRequestID("\xff"))), eddy.ErrInvalidInput)
	pending = append(pending, must(pipeline.Contribute(ctx, values{"x": slices.Repeat([]float64{10}, 200_000)})))
	for i, each := range pending {
		equal(t, must(each.Wait(ctx)).Step, int64(i+1))
	}
	fails(t, errOf(seen.Wait(ctx)), eddy.ErrStaleContribution)
	fails(t, pipeline.Close(ctx), eddy.ErrInvalidInput)
	equal(t, errOf(pipeline.Contribute(ctx, batch(1))) != nil, true)
	near(t, weight(ctx, job), -190-10)
	equal(t, must(client.Info(ctx)).Handles, 0)
}

func TestAFullPipelineWaitsAndEndsWithItsContext(t *testing.T) {
	ctx, client := start(t)
	cancellable, cancel := context.WithCancel(ctx)
	pipeline := must(pausedJob(ctx, client).Pipeline(cancellable, 1))
	pending := must(pipeline.Contribute(ctx, batch(1)))
	limited, stop := context.WithTimeout(ctx, 20*time.Millisecond)
	defer stop()
	fails(t, errOf(pipeline.Contribute(limited, batch(1))), context.DeadlineExceeded)
	cancel()
	fails(t, errOf(pending.Wait(ctx)), context.Canceled)
	fails(t, pipeline.Close(ctx), context.Canceled)
}

func TestAReleasedValueLastsUntilItsContributionsAreAnswered(t *testing.T) {
	ctx, client := start(t)
	job := pausedJob(ctx, client)
	pipeline := must(job.Pipeline(ctx, 4))
	x := must(client.Put(ctx, []float64{10}))
	// The server reads nothing past the first until the job resumes.
	must(pipeline.Contribute(ctx, batch(1)))
	must(pipeline.Contribute(ctx, values{"x": x}))
	must(pipeline.Contribute(ctx, values{"x": x}))
	succeeds(t, x.Release(ctx))
	succeeds(t, x.Release(ctx))
	equal(t, must(client.Info(ctx)).Handles, 1)
	fails(t, errOf(pipeline.Contribute(ctx, values{"x": x})), eddy.ErrStaleHandle)
	must(job.Resume(ctx))
	succeeds(t, pipeline.Close(ctx))
	equal(t, weight(ctx, job), -21)
	equal(t, must(client.Info(ctx)).Handles, 0)
}
