package eddy_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"eddy.example/eddy"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/optim"
	"eddy.example/eddy/tensor"
)

func TestAStepIsTheWeightedMeanOfItsRound(t *testing.T) {
	ctx, client := start(t)
	spec := lineSpec()
	spec.ContributionsPerStep, spec.Parameters = 2, values{"w": 1}
	job := must(client.CreateJob(ctx, "job", spec))
	first := must(job.Contribute(ctx, batch(1, 2, 3), eddy.WithShare(3), eddy.WithRequestID("a")))
	equal(t, first, eddy.Contribution{RequestID: "a", Step: 1, Loss: 2, HasLoss: true})
	equal(t, must(job.Contribute(ctx, batch(1, 2, 3), eddy.WithShare(3), eddy.WithRequestID("a"))), first)
	fails(t, errOf(job.Contribute(ctx, batch(9), eddy.WithRequestID("a"))), eddy.ErrRequestIDReused)
	must(job.ContributeGradients(ctx, values{"w": 10}, eddy.AtStep(0), eddy.WithLoss(6), eddy.WithMetrics(map[string]float64{"m": 5})))

	want := eddy.StepReport{
		Step: 1, Loss: 3, HasLoss: true, Metrics: map[string]float64{"m": 5}, LearningRate: 1, GradientNorm: 4, Contributions: 2, Weight: 4,
	}
	equal(t, *must(job.WaitStep(ctx, 1)).LastStep, want)
	equal(t, weight(ctx, job), -3)
	fails(t, errOf(job.ContributeGradients(ctx, values{"w": 1}, eddy.AtStep(0))), eddy.ErrStaleContribution)
}

func TestARoundEndsByHandOrByItsTimeout(t *testing.T) {
	ctx, client := start(t)
	job := must(client.CreateJob(ctx, "by hand", lineSpec()))
	fails(t, errOf(job.Step(ctx)), eddy.ErrJobState)
	must(job.Contribute(ctx, batch(2), eddy.Accumulate()))
	must(job.ContributeGradients(ctx, values{"w": 4}, eddy.Accumulate()))
	equal(t, must(job.Step(ctx, eddy.WithRequestID("end"))).Step, 1)
	equal(t, weight(ctx, job), -3)

	spec := lineSpec()
	spec.ContributionsPerStep, spec.RoundTimeout = 2, time.Millisecond
	job = must(client.CreateJob(ctx, "by time", spec))
	must(job.Contribute(ctx, batch(2)))
	equal(t, must(job.WaitStep(ctx, 1)).LastStep.Contributions, 1)
}

func TestAJobGoesThroughItsStates(t *testing.T) {
	ctx, client := start(t)
	spec := lineSpec()
	spec.Paused = true
	job := must(client.CreateJob(ctx, "job", spec))
	fails(t, errOf(client.CreateJob(ctx, "job", spec)), eddy.ErrNameTaken)
	spec.ExistOK = true
	equal(t, must(must(client.CreateJob(ctx, "job", spec)).Status(ctx)).State, eddy.JobPaused)
	equal(t, must(job.Definition(ctx)).Trained, []string{"w"})
	equal(t, must(job.Resume(ctx)).State, eddy.JobRunning)
	fails(t, errOf(job.Checkpoint(ctx)), eddy.ErrNoStateFolder)
	equal(t, must(job.Pause(ctx)).State, eddy.JobPaused)
	equal(t, must(job.Cancel(ctx)).State, eddy.JobCancelled)
	equal(t, must(job.Wait(ctx)).State.Ended(), true)
	fails(t, errOf(job.WaitStep(ctx, 1)), eddy.ErrJobState)
	equal(t, must(client.Jobs(ctx))[0].Name, "job")
	succeeds(t, job.Delete(ctx))
	fails(t, errOf(job.Status(ctx)), eddy.ErrNoSuchName)
}

func TestWaitReturnsTheErrorOfAJobThatFails(t *testing.T) {
	ctx, client := start(t)
	b := graph.New()
	b.Check(b.Less(b.Input("step", tensor.I64), 0), "never")
	b.Output("parameter/w", b.Input("parameter/w", tensor.F64))
	spec := lineSpec()
	spec.Optimizer = optim.Custom{Program: must(b.Build())}
	job := must(client.CreateJob(ctx, "job", spec))
	must(job.Contribute(ctx, batch(1)))
	status, err := job.Wait(ctx)
	fails(t, err, eddy.ErrCheckFailed)
	fails(t, status.Err, eddy.ErrCheckFailed)
	equal(t, status.State, eddy.JobFailed)
}

func TestPatternsFreezeParametersAndStatesFollowOutputs(t *testing.T) {
	ctx, client := start(t)
	b := graph.New()
	zero := tensor.Scalar(0.0)
	b.Output("loss", b.Add(b.Parameter("w", zero), b.Parameter("base/layer/w", zero)))
	b.Output("next", b.Add(b.Parameter("seen", tensor.Scalar[int64](10)), b.Input("step", tensor.I64)))
	b.Input("key", tensor.I64)
	job := must(client.CreateJob(ctx, "job", eddy.JobSpec{
		Program: must(b.Build()), Optimizer: optim.SGD{LearningRate: 1},
		Frozen: []string{"base*"}, State: map[string]string{"seen": "next"}, StepInput: "step", KeyInput: "key",
	}))
	for range 3 {
		must(job.Contribute(ctx, nil))
	}
	want := values{"w": tensor.Scalar(-3.0), "base/layer/w": zero, "seen": tensor.Scalar[int64](13)}
	equal(t, must(job.Weights(ctx)), eddy.Weights{Step: 3, Values: want})
	equal(t, must(job.Weights(ctx, eddy.Only("*/w"))).Values, values{"base/layer/w": zero})
}

func TestASparseParameterTakesSomeRowsOrAll(t *testing.T) {
	ctx, client := start(t)
	spec := eddy.JobSpec{Program: tableProgram(), Optimizer: optim.SGD{LearningRate: 1}, Sparse: []string{"table"}}
	job := must(client.CreateJob(ctx, "job", spec))
	must(job.ContributeGradients(ctx, values{"table": eddy.SparseRows{Indices: []int64{2}, Rows: []float64{10}}}))
	must(job.ContributeGradients(ctx, values{"table": ramp(4)}))
	table := must(job.Weights(ctx, eddy.KeepResident())).Values["table"].(*eddy.Resident)
	equal(t, floats(must(table.Fetch(ctx))), []float64{0, -1, -12, -3})
}

func TestASnapshotKeepsItsStep(t *testing.T) {
	ctx, client := start(t)
	job := must(client.CreateJob(ctx, "job", lineSpec()))
	program := must(job.Program(ctx))
	must(job.Contribute(ctx, batch(1)))
	snapshot := must(job.Snapshot(ctx))
	must(job.Contribute(ctx, batch(1)))
	for source, step := range map[eddy.WeightSource]int64{snapshot: 1, job: 2} {
		result := must(program.Run(ctx, batch(5), eddy.WithWeights(source)))
		equal(t, result.Step, step)
		equal(t, scalar(result.Outputs[0]), -5*float64(step))
	}
	succeeds(t, job.Delete(ctx))
	equal(t, weight(ctx, snapshot), -1)
	succeeds(t, snapshot.Release(ctx))
	fails(t, errOf(snapshot.Weights(ctx)), eddy.ErrStaleHandle)
}

func TestNoScorerSeesHalfAnUpdate(t *testing.T) {
	const scorers, steps, size = 64, 40, 2000
	ctx, client := start(t)
	// Each step takes 1 from every element of both parameters.
	b := graph.New()
	first, second := b.Parameter("a", tensor.Vector(make([]float64, size))), b.Parameter("b", tensor.Vector(make([]float64, size)))
	model := must(b.Build(b.Add(b.Sum(first), b.Sum(second)), first, second))
	job := must(client.CreateJob(ctx, "job", eddy.JobSpec{Program: model, Optimizer: optim.SGD{LearningRate: 1}}))
	program := must(client.Load(ctx, model))

	var group sync.WaitGroup
	scored := make(chan struct{})
	for range scorers {
		group.Go(func() {
			for last := int64(0); last < steps; {
				result, err := program.Run(ctx, nil, eddy.WithWeights(job))
				if err != nil || result.Step < last {
					t.Errorf("after step %d: %v, %v", last, result, err)
					return
				}
				last = result.Step
				differs := func(x float64) bool { return x != -float64(last) }
				if slices.ContainsFunc(floats(result.Outputs[1]), differs) || slices.ContainsFunc(floats(result.Outputs[2]), differs) {
					t.Errorf("the weights of step %d are mixed with others", last)
				}
				select {
				case scored <- struct{}{}:
				default:
				}
			}
		})
	}
	for range steps {
		<-scored
		must(job.Contribute(ctx, nil))
	}
	group.Wait()
}

func TestAJobFeedsItselfAndIsEvaluated(t *testing.T) {
	ctx, client := start(t)
	data := must(client.CreateDataset(ctx, "data", batch(1, 2, 3, 4, 5)))
	equal(t, fmt.Sprint(data.Examples, data.Columns), "5 [{x f64[]}]")
	fails(t, errOf(client.CreateDataset(ctx, "data", batch(1, 2, 3, 4, 5))), eddy.ErrNameTaken)
	equal(t, must(client.CreateDataset(ctx, "data", batch(1, 2, 3, 4, 5), eddy.ExistOK())), data)
	equal(t, must(client.Dataset(ctx, "data")), data)
	equal(t, must(client.Datasets(ctx)), []eddy.Dataset{data})

	spec := lineSpec()
	spec.Feed = &eddy.Feed{Dataset: "data", BatchSize: 2, Epochs: 2, InOrder: true, DropRemainder: true}
	spec.Evaluation = &eddy.Evaluation{Dataset: "data", Program: spec.Program}
	job := must(client.CreateJob(ctx, "job", spec))
	succeeds(t, client.DeleteDataset(ctx, "data"))
	status := must(job.Wait(ctx))
	equal(t, []any{status.State, status.Step, status.TotalSteps}, []any{eddy.JobSucceeded, int64(4), int64(4)})
	equal(t, weight(ctx, job), -2*(1.5+3.5))
	near(t, status.LastEvaluation.Loss, -10*3)

	var kinds []eddy.JobEventKind
	for event, err := range job.Watch(ctx) {
		if succeeds(t, err); event.Kind != eddy.EventState {
			kinds = append(kinds, event.Kind)
		}
	}
	equal(t, fmt.Sprint(kinds), "[step step evaluation step step evaluation]")
}

func TestARaggedColumnGivesItsExamplesJoined(t *testing.T) {
	ctx, client := start(t)
	for name, column := range map[string]any{
		"slices":  [][]float64{{1, 3}, {}, {8}, {10}},
		"offsets": eddy.Ragged{Values: must(client.Put(ctx, []float64{1, 3, 8, 10})), Offsets: []int64{0, 2, 2, 3, 4}},
	} {
		equal(t, fmt.Sprint(must(client.CreateDataset(ctx, name, values{"x": column})).Columns), "[{x f64[?]}]")
		spec := lineSpec()
		spec.Feed = &eddy.Feed{Dataset: name, BatchSize: 2, Epochs: 1, InOrder: true}
		job := must(client.CreateJob(ctx, name, spec))
		must(job.Wait(ctx))
		equal(t, weight(ctx, job), -2-9)
	}
}
