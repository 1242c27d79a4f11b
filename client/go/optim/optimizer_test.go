package optim_test

import (
	"math"
	"testing"

	"eddy.example/eddy"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/internal/eddytest"
	"eddy.example/eddy/optim"
	"eddy.example/eddy/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newJob trains one weight, which starts at 1.
func newJob(t *testing.T, client *eddy.Client, optimizer optim.Optimizer, state map[string]any) *eddy.Job {
	b := graph.New()
	program := must(b.Build(b.Parameter("w", tensor.Scalar(1.0))))
	job := must(client.CreateJob(t.Context(), "job", eddy.JobSpec{Program: program, Optimizer: optimizer, OptimizerState: state}))
	return job
}

// train returns the weight after a step with each gradient.
func train(t *testing.T, job *eddy.Job, gradients ...float64) float64 {
	for _, gradient := range gradients {
		must(job.ContributeGradients(t.Context(), map[string]any{"w": gradient}))
	}
	return must(eddy.Item[float64](must(job.Weights(t.Context())).Values["w"]))
}

func connect(t *testing.T) *eddy.Client {
	client := must(eddy.Dial(t.Context(), eddytest.Start(t).Address))
	t.Cleanup(func() { client.Close() })
	return client
}

// adam returns the weight after the gradients 2 and 4.
func adam(rate, beta1, beta2, epsilon, decay float64) float64 {
	w, mean, square := 1.0, 0.0, 0.0
	for i, gradient := range []float64{2, 4} {
		step := float64(i + 1)
		mean, square = beta1*mean+(1-beta1)*gradient, beta2*square+(1-beta2)*gradient*gradient
		w = w*(1-rate*decay) - rate*mean/(1-math.Pow(beta1, step))/(math.Sqrt(square/(1-math.Pow(beta2, step)))+epsilon)
	}
	return w
}

// sumRule takes the sum of all gradients so far from the weight. That sum starts at 10.
func sumRule() *graph.Program {
	b := graph.New()
	sum := b.Add(b.Parameter("state/sum", tensor.Scalar(10.0)), b.Input("gradient/w", tensor.F64))
	b.Output("parameter/w", b.Subtract(b.Input("parameter/w", tensor.F64), b.Multiply(b.Input("learning_rate", tensor.F64), sum)))
	b.Output("state/sum", sum)
	return must(b.Build())
}

func TestEachOptimizerFollowsItsFormula(t *testing.T) {
	client := connect(t)
	for name, each := range map[string]struct {
		optimizer optim.Optimizer
		want      float64
	}{
		"SGD":           {optim.SGD{}, 1 - 0.001*6},
		"a pointer":     {&optim.SGD{LearningRate: 1, Schedule: (*optim.Cosine)(nil)}, 1 - 6},
		"a rate of 0":   {optim.SGD{LearningRate: optim.Zero}, 1},
		"momentum":      {optim.SGD{LearningRate: 1, Momentum: 0.5}, 1 - 2 - 5},
		"Nesterov":      {optim.SGD{LearningRate: 1, Momentum: 0.5, Nesterov: true}, 1 - 3 - 6.5},
		"decay":         {optim.SGD{LearningRate: 1, WeightDecay: 0.5}, 1 - 2.5 - (4 - 0.75)},
		"no decay":      {optim.SGD{LearningRate: 1, WeightDecay: 0.5, NoDecay: []string{"*"}}, 1 - 6},
		"clipping":      {optim.SGD{LearningRate: 1, MaxGradientNorm: 3}, 1 - 2 - 4*3/(4+1e-6)},
		"Adam":          {optim.Adam{}, adam(0.001, 0.9, 0.999, 1e-8, 0)},
		"Adam's fields": {optim.Adam{LearningRate: 1, Beta1: optim.Zero, Beta2: 0.5, Epsilon: 1}, adam(1, 0, 0.5, 1, 0)},
		"AdamW":         {optim.AdamW{}, adam(0.001, 0.9, 0.999, 1e-8, 0.01)},
		"AdamW at 0":    {optim.AdamW{WeightDecay: optim.Zero}, adam(0.001, 0.9, 0.999, 1e-8, 0)},
		"Adagrad":       {optim.Adagrad{}, 1 - 0.01*(2/(2+1e-10)+4/(math.Sqrt(20)+1e-10))},
		"accumulator":   {optim.Adagrad{LearningRate: 1, Epsilon: 1, InitialAccumulator: 5}, 1 - 2.0/4 - 4.0/6},
		"custom":        {optim.Custom{Program: sumRule()}, 1 - 12 - 16},
	} {
		job := newJob(t, client, each.optimizer, nil)
		if got := train(t, job, 2, 4); !(math.Abs(got-each.want) < 1e-12) {
			t.Errorf("%s: got %v, want %v", name, got, each.want)
		}
		job.Delete(t.Context())
	}
}

func TestEachScheduleGivesItsFactors(t *testing.T) {
	client := connect(t)
	b := graph.New()
	byCount := must(b.Build(b.Cast(b.Input("steps", tensor.I64), tensor.F64)))
	for _, each := range []struct {
		schedule optim.Schedule
		want     []float64
	}{
		{optim.Constant{WarmupSteps: 2}, []float64{0.5, 1, 1}},
		{optim.Linear{Steps: 2, FinalFactor: 0.5}, []float64{1, 0.75, 0.5, 0.5}},
		{optim.Cosine{Steps: 3}, []float64{1, 0.75, 0.25, 0}},
		{optim.Exponential{Steps: 2, Factor: 0.25}, []float64{1, 0.5, 0.25}},
		{optim.Exponential{Steps: 2, Factor: 0.25, Staircase: true}, []float64{1, 1, 0.25}},
		{optim.Piecewise{Boundaries: []int64{2}, Factors: []float64{3}}, []float64{1, 1, 3}},
		{optim.CustomSchedule{Program: byCount}, []float64{0, 1, 2}},
	} {
		job := newJob(t, client, optim.SGD{LearningRate: 1, Schedule: each.schedule}, nil)
		w := 1.0
		for step, factor := range each.want {
			if w -= factor; !(math.Abs(train(t, job, 1)-w) < 1e-12) {
				t.Errorf("%#v: step %d does not have the factor %v", each.schedule, step+1, factor)
			}
		}
		job.Delete(t.Context())
	}
}

func TestAnOptimizersStateMovesToANewJob(t *testing.T) {
	client, optimizer := connect(t), optim.SGD{LearningRate: 1, Momentum: 0.5}
	job := newJob(t, client, optimizer, nil)
	train(t, job, 8)
	state := must(job.OptimizerState(t.Context())).Values
	job.Delete(t.Context())
	if got := train(t, newJob(t, client, optimizer, state), 1); got != 1-(4+1) {
		t.Errorf("got %v, want -4", got)
	}
}
