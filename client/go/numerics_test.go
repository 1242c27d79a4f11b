package eddy_test

import (
	"errors"
	"math"
	"runtime"
	"strings"
	"testing"

	"eddy.example/eddy"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/tensor"
)

func TestCheckNumericsNamesTheOpTheLineAndTheTrip(t *testing.T) {
	ctx, client := start(t)
	b := graph.New()
	x := b.Input("x", tensor.F64)
	_, file, line, _ := runtime.Caller(0)
	total := b.For(0, 5, func(i graph.Value, state []graph.Value) []graph.Value {
		return []graph.Value{b.Add(state[0], b.Sqrt(b.Subtract(x, b.Cast(i, tensor.F64))))}
	}, x)
	program := must(client.Load(ctx, must(b.Build(total[0]))))
	split := must(program.Split(ctx, []string{"x"}))
	check := eddy.CheckNumerics()
	blames := func(err error, words string) {
		t.Helper()
		fails(t, err, eddy.ErrNotFinite)
		found, _ := errors.AsType[*eddy.Error](err)
		if found == nil || found.Op != "sqrt" || found.File != file || found.Line != line+2 || !strings.Contains(found.Message, words) {
			t.Errorf("got %v, want %q at line %d", err, words, line+2)
		}
	}

	blames(errOf(program.Run(ctx, values{"x": 2.5}, check)), "sqrt made a NaN in the run, on trip 3 ")
	blames(errOf(split.Forward(ctx, values{"x": 0.5}, check)), "sqrt made a NaN in forward, on trip 1 ")
	const kink = "the gradient of sqrt made an infinity in backward, on trip 4 "
	blames(errOf(split.ValueAndGrad(ctx, values{"x": 4}, check)), kink)
	forward := must(split.Forward(ctx, values{"x": 4}, check))
	near(t, scalar(forward.Outputs[0]), 4+2+math.Sqrt(3)+math.Sqrt2+1)
	_, _, err := drain(forward.Saved.StreamBackward(ctx, []any{1}, check))
	blames(err, kink)
}
