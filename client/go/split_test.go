package eddy_test

import (
	"iter"
	"testing"

	"eddy.example/eddy"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/tensor"
)

// drain returns a stream's last error or result, and how many emits came first.
func drain(stream iter.Seq2[eddy.Event, error]) (result *eddy.Result, emits int, err error) {
	emits = -1
	for event, each := range stream {
		result, emits, err = event.Result, emits+1, each
	}
	return result, emits, err
}

func TestAllWaysToAGradientAgreeWithArithmetic(t *testing.T) {
	ctx, client := start(t)
	split := must(must(client.LoadText(ctx, squaresText)).Split(ctx, []string{"x", "w"}))
	inputs := values{"x": []float64{1, 2}, "w": 3}
	check := func(result *eddy.Result, x []float64, w float64) {
		t.Helper()
		equal(t, floats(result.Gradients["x"]), x)
		equal(t, scalar(result.Gradients["w"]), w)
	}

	both := must(split.ValueAndGrad(ctx, inputs))
	equal(t, scalar(both.Outputs[0]), 15)
	check(both, []float64{6, 12}, 5)
	check(must(split.ValueAndGrad(ctx, inputs, eddy.WithCotangents(nil, []float64{1, 10}))), []float64{2, 40}, 0)

	saved := must(split.Forward(ctx, inputs)).Saved
	check(must(saved.Backward(ctx, []any{2, nil}, eddy.Retain())), []float64{12, 24}, 10)
	check(must(saved.Backward(ctx, []any{1, nil})), []float64{6, 12}, 5)
	fails(t, errOf(saved.Backward(ctx, []any{1, nil})), eddy.ErrStaleHandle)
	succeeds(t, saved.Release(ctx))

	both, emits, err := drain(split.StreamValueAndGrad(ctx, inputs))
	succeeds(t, err)
	equal(t, emits, 1)
	check(both, []float64{6, 12}, 5)
	forward, _, err := drain(split.StreamForward(ctx, inputs))
	succeeds(t, err)
	backward, _, err := drain(forward.Saved.StreamBackward(ctx, []any{1, nil}))
	succeeds(t, err)
	check(backward, []float64{6, 12}, 5)
}

func TestTheHalvesOfASplitRunByHand(t *testing.T) {
	ctx, client := start(t)
	split := must(must(client.LoadText(ctx, squaresText)).Split(ctx, []string{"w"}))
	inputs := []any{[]float64{1, 2}, 3}
	forward := must(must(client.Load(ctx, must(split.ExportForward(ctx)))).Run(ctx, values{"x": inputs[0], "w": inputs[1]}))
	given := values{split.CotangentNames[0]: 2, split.CotangentNames[1]: []float64{0, 0}}
	for _, saved := range must(split.SavedValues(ctx)) {
		if saved.Origin == eddy.OriginInput {
			given[saved.Name] = inputs[saved.Index]
		} else {
			given[saved.Name] = forward.Outputs[saved.Index]
		}
	}
	equal(t, scalar(must(must(client.Load(ctx, must(split.ExportBackward(ctx)))).Run(ctx, given)).Outputs[0]), 10)
}

// tableProgram sums the rows of a table that i names.
func tableProgram() *graph.Program {
	b := graph.New()
	table := b.Parameter("table", tensor.Vector(make([]float64, 4)))
	return must(b.Build(b.Sum(b.Gather(table, 0, b.Input("i", tensor.I64, "n")))))
}

func TestASparseGradientHasOnlyTheRowsThatWereGathered(t *testing.T) {
	ctx, client := start(t)
	split := must(must(client.Load(ctx, tableProgram())).Split(ctx, []string{"table"}, eddy.WithSparse("table")))
	gradient := must(split.ValueAndGrad(ctx, values{"i": []int64{3, 1, 3}})).Gradients["table"]
	equal[any](t, gradient, eddy.SparseRows{Indices: tensor.Vector([]int64{1, 3}), Rows: tensor.Vector([]float64{1, 2})})
}

func TestABudgetLimitsWhatForwardKeeps(t *testing.T) {
	const size, budget = 1000, 400_000
	ctx, client := start(t)
	b := graph.New()
	last := b.For(0, b.Input("trips", tensor.I64), func(_ graph.Value, state []graph.Value) []graph.Value {
		return []graph.Value{b.Sin(state[0])}
	}, b.Input("x", tensor.F64, size))
	program := must(client.Load(ctx, must(b.Build(b.Sum(last[0])))))
	inputs := values{"trips": 200, "x": make([]float64, size)}

	whole := must(must(program.Split(ctx, []string{"x"})).Forward(ctx, inputs)).Saved
	limited := must(must(program.Split(ctx, []string{"x"}, eddy.WithMemoryBudget(budget))).Forward(ctx, inputs)).Saved
	if whole.Bytes <= budget || limited.Bytes > budget {
		t.Errorf("forward keeps %d bytes, and %d under a budget of %d", whole.Bytes, limited.Bytes, budget)
	}
	near(t, floats(must(limited.Backward(ctx, []any{1})).Gradients["x"])[0], 1)
}
