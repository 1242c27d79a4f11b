package eddy_test

import (
	"context"
	"errors"
	"math"
	"reflect"
	"testing"

	"eddy.example/eddy"
	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/optim"
	"eddy.example/eddy/tensor"
)

// callEach calls every method that takes a context, with zero values for its other arguments, and reports its error.
func callEach(ctx context.Context, receiver any, report func(method string, err error)) {
	contextType := reflect.TypeFor[context.Context]()
	for method, bound := range reflect.ValueOf(receiver).Methods() {
		typ := bound.Type()
		if typ.NumIn() == 0 || typ.In(0) != contextType {
			continue
		}
		arguments := []reflect.Value{reflect.ValueOf(&ctx).Elem()}
		for i := 1; i < typ.NumIn(); i++ {
			arguments = append(arguments, reflect.Zero(typ.In(i)))
		}
		call := bound.Call
		if typ.IsVariadic() {
			call = bound.CallSlice
		}
		results := call(arguments)
		last := results[len(results)-1]
		if last.Kind() == reflect.Func {
			for _, err := range last.Seq2() {
				last = err
			}
		}
		err, _ := last.Interface().(error)
		report(reflect.TypeOf(receiver).String()+"."+method.Name, err)
	}
}

func allFail(t *testing.T, ctx context.Context, want error, receivers ...any) {
	t.Helper()
	for _, receiver := range receivers {
		callEach(ctx, receiver, func(method string, err error) {
			if _, isOurs := err.(*eddy.Error); !isOurs || !errors.Is(err, want) {
				t.Errorf("%s gives %v, want %q", method, err, want)
			}
		})
	}
}

func TestNilAndZeroReceiversGiveErrors(t *testing.T) {
	for _, zero := range []any{
		&eddy.Client{}, &eddy.Program{}, &eddy.Split{}, &eddy.Saved{}, &eddy.Resident{},
		&eddy.Job{}, &eddy.Snapshot{}, &eddy.Pipeline{}, &eddy.Pending{},
	} {
		allFail(t, t.Context(), eddy.ErrInvalidInput, zero, reflect.Zero(reflect.TypeOf(zero)).Interface())
	}
	fails(t, (*eddy.Client)(nil).Close(), eddy.ErrInvalidInput)
	equal(t, (*eddy.Client)(nil).Address(), "")
	equal(t, (*eddy.Result)(nil).Output("x"), nil)
}

func TestEveryCallRefusesABadContextAndAClosedClient(t *testing.T) {
	ctx, client := start(t)
	program := must(client.LoadText(ctx, doubleText))
	split := must(program.Split(ctx, []string{"x"}))
	job := must(client.CreateJob(ctx, "job", lineSpec()))
	all := []any{
		client, program, split, must(split.Forward(ctx, batch(1))).Saved, must(client.Put(ctx, 1)),
		job, must(job.Snapshot(ctx)), must(job.Pipeline(ctx, 1)),
	}
	var none context.Context
	allFail(t, none, eddy.ErrInvalidInput, all...)
	fails(t, errOf(eddy.Dial(none, client.Address())), eddy.ErrInvalidInput)
	fails(t, errOf(eddy.Start(none, eddy.ServerConfig{})), eddy.ErrInvalidInput)
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	allFail(t, cancelled, context.Canceled, all...)
	succeeds(t, client.Close())
	succeeds(t, client.Close())
	allFail(t, ctx, eddy.ErrClosed, all...)
}

func TestABadValueIsRefusedWhereverItGoes(t *testing.T) {
	ctx, client := start(t)
	program := must(client.LoadText(ctx, doubleText))
	split := must(program.Split(ctx, []string{"x"}))
	job := must(client.CreateJob(ctx, "job", lineSpec()))
	cycle := eddy.List{nil}
	cycle[0] = cycle
	for name, bad := range map[string]any{
		"nil":                    nil,
		"a string":               "1",
		"a map":                  values{},
		"a zero tensor":          tensor.Tensor[float64]{},
		"a nil tensor":           (*tensor.Tensor[float64])(nil),
		"too few elements":       tensor.New([]float64{1}, 2),
		"too many elements":      tensor.New([]float64{1, 2}, 1),
		"a negative size":        tensor.New([]float64{1}, -1, -1),
		"sizes that overflow":    tensor.New([]float64{}, math.MaxInt/2+1, 4),
		"a nil resident":         (*eddy.Resident)(nil),
		"a zero resident":        &eddy.Resident{},
		"another client's":       must(connect(t, client.Address()).Put(ctx, []float64{1})),
		"a list within itself":   cycle,
		"zero rows":              eddy.SparseRows{},
		"a zero ragged column":   eddy.Ragged{},
		"examples that disagree": []tensor.Any{tensor.Vector([]float64{1}), tensor.Vector([]float32{1})},
	} {
		t.Run(name, func(t *testing.T) {
			spec := lineSpec()
			spec.Parameters = values{"w": bad}
			for _, err := range []error{
				errOf(client.Put(ctx, bad)),
				errOf(client.PutList(ctx, eddy.List{eddy.List{bad}, 1}, tensor.Type{DType: tensor.F64, Depth: 2})),
				errOf(client.LoadText(ctx, doubleText, eddy.WithParameters(values{"x": bad}))),
				errOf(program.Run(ctx, values{"x": bad})),
				errOf(split.ValueAndGrad(ctx, batch(1), eddy.WithCotangents(bad, bad))),
				errOf(client.CreateJob(ctx, "other", spec)),
				errOf(client.CreateDataset(ctx, "data", values{"x": bad})),
				errOf(job.Contribute(ctx, values{"x": bad})),
				errOf(job.ContributeGradients(ctx, values{"w": bad})),
				errOf(eddy.Item[int8](bad)),
			} {
				fails(t, err, eddy.ErrInvalidInput)
			}
		})
	}
	fails(t, errOf(program.Run(ctx, values{"x": tensor.New([]float64{1}, 2)})), tensor.ErrShape)
}

func TestABadSettingIsRefused(t *testing.T) {
	ctx, client := start(t)
	program := must(client.LoadText(ctx, doubleText, nil))
	split := must(program.Split(ctx, []string{"x"}, nil))
	job := must(client.CreateJob(ctx, "job", lineSpec()))
	foreign := must(connect(t, client.Address(), nil, eddy.WithDialOptions(nil)).Job(ctx, "job"))
	run := func(option eddy.CallOption) error { return errOf(program.Run(ctx, batch(1), nil, option)) }
	create := func(change func(*eddy.JobSpec)) error {
		spec := lineSpec()
		change(&spec)
		return errOf(client.CreateJob(ctx, "other", spec))
	}
	for name, err := range map[string]error{
		"no address":               errOf(eddy.Dial(ctx, "")),
		"negative attempts":        errOf(eddy.Dial(ctx, client.Address(), eddy.WithRetry(eddy.RetryPolicy{Attempts: -1}))),
		"no program":               errOf(client.Load(ctx, nil)),
		"a zero program":           errOf(client.Load(ctx, &graph.Program{})),
		"a text that is not UTF-8": errOf(client.LoadText(ctx, "\xff")),
		"a name that is not UTF-8": errOf(client.Job(ctx, "\xff")),
		"a list without a type":    errOf(client.PutList(ctx, eddy.List{}, tensor.Type{})),
		"a list that is too deep":  errOf(client.PutList(ctx, eddy.List{}, tensor.Type{DType: tensor.F32, Depth: math.MaxInt})),
		"a missing input":          errOf(program.Run(ctx, nil)),
		"an unknown input":         errOf(program.Run(ctx, values{"y": 1})),
		"another dtype":            errOf(program.Run(ctx, values{"x": []float32{1}})),
		"no cotangents":            errOf(split.ValueAndGrad(ctx, batch(1), eddy.WithCotangents())),
		"an unknown tier":          run(eddy.WithTier(9)),
		"another call's option":    run(eddy.Retain()),
		"no weights":               run(eddy.WithWeights(nil)),
		"a nil job":                run(eddy.WithWeights((*eddy.Job)(nil))),
		"a zero snapshot":          run(eddy.WithWeights(&eddy.Snapshot{})),
		"another client's job":     run(eddy.WithWeights(foreign)),
		"another's snapshot":       run(eddy.WithWeights(must(foreign.Snapshot(ctx)))),
		"a zero spec":              create(func(s *eddy.JobSpec) { *s = eddy.JobSpec{} }),
		"no optimiser":             create(func(s *eddy.JobSpec) { s.Optimizer = nil }),
		"a nil optimiser":          create(func(s *eddy.JobSpec) { s.Optimizer = (*optim.Adam)(nil) }),
		"a zero rule":              create(func(s *eddy.JobSpec) { s.Optimizer = optim.Custom{} }),
		"a zero schedule":          create(func(s *eddy.JobSpec) { s.Optimizer = optim.SGD{Schedule: optim.CustomSchedule{}} }),
		"a pattern without match":  create(func(s *eddy.JobSpec) { s.Frozen = []string{"["} }),
		"a negative count":         create(func(s *eddy.JobSpec) { s.History = -1 }),
		"a negative timeout":       create(func(s *eddy.JobSpec) { s.RoundTimeout = -1 }),
		"a zero evaluation":        create(func(s *eddy.JobSpec) { s.Evaluation = &eddy.Evaluation{Program: &graph.Program{}} }),
		"no gradients":             errOf(job.ContributeGradients(ctx, nil)),
		"a gradient too many":      errOf(job.ContributeGradients(ctx, values{"w": 1, "x": 1})),
		"an empty id":              errOf(job.Contribute(ctx, batch(1), eddy.WithRequestID(""))),
		"a share of 0":             errOf(job.Contribute(ctx, batch(1), eddy.WithShare(0))),
		"a batch with a loss":      errOf(job.Contribute(ctx, batch(1), eddy.WithLoss(1))),
		"a step with a share":      errOf(job.Step(ctx, eddy.WithShare(1))),
		"a pipeline of no depth":   errOf(job.Pipeline(ctx, 0)),
		"none of the weights":      errOf(job.Weights(ctx, eddy.Only())),
	} {
		t.Run(name, func(t *testing.T) { fails(t, err, eddy.ErrInvalidInput) })
	}
	for _, message := range []*eddypb.Program{{}, {Regions: []*eddypb.Region{nil}, InputNames: []string{"x"}}} {
		fails(t, errOf(client.Load(ctx, &graph.Program{Proto: message})), eddy.ErrInvalidProgram)
	}
}
