package eddy_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"eddy.example/eddy"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/internal/eddytest"
	"eddy.example/eddy/tensor"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestAProgramRunsWithItsParametersUnlessACallSuppliesThem(t *testing.T) {
	ctx, client := start(t)
	program := must(client.Load(ctx, lineSpec().Program, eddy.WithParameters(values{"w": 2}), eddy.WithLabel("line")))
	equal(t, program.Label, "line")
	equal(t, program.Parameters, []string{"w"})
	equal(t, fmt.Sprint(program.Inputs, program.Outputs), "[{x f64[n]} {w f64[]}] [{output_0 f64[]}]")
	equal(t, scalar(must(program.Run(ctx, batch(1, 2))).Output("output_0")), 3)
	equal(t, scalar(must(program.Run(ctx, values{"x": []float64{1, 2}, "w": 10})).Outputs[0]), 15)
}

func TestExportedProgramsLoadAgain(t *testing.T) {
	ctx, client := start(t)
	program := must(client.LoadText(ctx, doubleText))
	for _, again := range []*eddy.Program{
		must(client.Load(ctx, must(program.Export(ctx)))),
		must(client.LoadText(ctx, must(program.Text(ctx)))),
	} {
		equal(t, floats(must(again.Run(ctx, batch(4))).Output("twice")), []float64{8})
	}
}

func TestProgramsAreListedAcrossPagesAndClients(t *testing.T) {
	ctx, client := start(t)
	var loaded []*eddy.Program
	for i := range 101 {
		loaded = append(loaded, must(client.LoadText(ctx, doubleText, eddy.WithLabel(fmt.Sprint(i)))))
	}
	other := connect(t, client.Address())
	listed := must(other.Programs(ctx))
	equal(t, len(listed), 101)
	equal(t, listed[100].Label, "100")
	succeeds(t, listed[0].Delete(ctx))
	succeeds(t, listed[1].Release(ctx))
	succeeds(t, other.Close())
	fails(t, errOf(loaded[0].Run(ctx, batch(1))), eddy.ErrStaleHandle)
	for _, program := range loaded[1:] {
		succeeds(t, errOf(program.Run(ctx, batch(1))))
	}
}

func TestASavedProgramOpensByNameAfterARestart(t *testing.T) {
	ctx, server := t.Context(), eddytest.Start(t, "--state_dir="+t.TempDir())
	client := connect(t, server.Address, patient)
	program := must(client.LoadText(ctx, squaresText, eddy.WithParameters(values{"w": tensor.Scalar(2.0)})))
	succeeds(t, program.Save(ctx, "squares"))
	fails(t, program.Save(ctx, "squares"), eddy.ErrNameTaken)
	succeeds(t, program.Save(ctx, "squares", eddy.Overwrite()))
	server.Restart()

	fails(t, errOf(program.Run(ctx, batch(3))), eddy.ErrStaleHandle)
	equal(t, must(client.SavedPrograms(ctx))[0].Name, "squares")
	equal(t, scalar(must(must(client.OpenProgram(ctx, "squares")).Run(ctx, batch(3))).Outputs[0]), 18)
	succeeds(t, client.DeleteSavedProgram(ctx, "squares"))
	fails(t, errOf(client.OpenProgram(ctx, "squares")), eddy.ErrNoSuchName)
}

func TestEachTierGivesTheResultAndAProfileNamesItsOps(t *testing.T) {
	ctx, client := start(t)
	program := must(client.LoadText(ctx, doubleText))
	for _, tier := range []eddy.Tier{eddy.TierAuto, eddy.TierInterpreted, eddy.TierCompiled} {
		result := must(program.Run(ctx, batch(1, 2), eddy.WithTier(tier), eddy.WithProfile()))
		equal(t, floats(result.Outputs[0]), []float64{2, 4})
		isAdd := func(row eddy.ProfileRow) bool { return row.Origin == "add" && row.Calls == 1 && row.Phase == "run" }
		equal(t, slices.ContainsFunc(result.Profile.Rows, isAdd), true)
	}
}

func TestAnErrorNamesItsOpAndItsLine(t *testing.T) {
	ctx, client := start(t)
	program := must(client.LoadText(ctx, `eddy 1 (%x: f64[n], %i: i64[]) { %y = gather(%x, %i, axis=0) at "model.go":12  yield %y }`))
	_, err := program.Run(ctx, values{"x": []float64{1}, "i": 7})
	err = fmt.Errorf("wrapped: %w", err)
	fails(t, err, eddy.ErrIndexOutOfRange)
	e, _ := errors.AsType[*eddy.Error](err)
	equal(t, []any{e.Code, e.Reason, e.Op, e.File, e.Line}, []any{codes.OutOfRange, "INDEX_OUT_OF_RANGE", "gather", "model.go", 12})
	equal(t, strings.HasPrefix(e.Message, "gather at model.go:12: index 7"), true)
	equal(t, status.Code(err), codes.OutOfRange)
	equal(t, errors.Is(err, eddy.ErrInvalidInput) || errors.Is(err, context.Canceled), false)
	fails(t, errOf(client.LoadText(ctx, "nonsense")), eddy.ErrInvalidProgram)
}

func TestAContextStopsARun(t *testing.T) {
	ctx, client := start(t)
	job := must(client.CreateJob(ctx, "endless", lineSpec()))
	limited, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	_, err := job.Wait(limited)
	fails(t, err, context.DeadlineExceeded)
	equal(t, status.Code(err), codes.DeadlineExceeded)

	cause := errors.New("enough")
	cancellable, stop := context.WithCancelCause(ctx)
	for _, err = range must(client.LoadText(ctx, countText)).StreamRun(cancellable, values{"n": int64(1) << 60}) {
		stop(cause)
	}
	stop(nil)
	fails(t, err, context.Canceled)
	fails(t, err, cause)
}

func TestAStreamYieldsItsEmitsAndThenItsResult(t *testing.T) {
	ctx, client := start(t)
	stream := must(client.LoadText(ctx, countText)).StreamRun(ctx, values{"n": 3})
	for range 2 {
		var seen []string
		for event, err := range stream {
			if succeeds(t, err); event.Result != nil {
				event.Name, event.Value = "result", event.Result.Outputs[0]
			}
			seen = append(seen, fmt.Sprint(event.Name, must(eddy.Item[int64](event.Value))))
		}
		equal(t, seen, []string{"i0", "i1", "i2", "result3"})
	}
}

func TestLeavingAStreamFreesWhatItsRunHeld(t *testing.T) {
	ctx, client := start(t)
	b := graph.New()
	x := b.Input("x", tensor.F64, "n")
	last := b.For(0, int64(1)<<60, func(i graph.Value, state []graph.Value) []graph.Value {
		b.Emit(i, "i")
		return []graph.Value{b.Add(state[0], x)}
	}, x)
	program := must(client.Load(ctx, must(b.Build(last[0]))))
	before := must(client.Info(ctx))
	for _, err := range program.StreamRun(ctx, batch(ramp(200_000)...), eddy.WithTier(eddy.TierInterpreted)) {
		succeeds(t, err)
		break
	}
	eventually(t, "the run ended", func() bool { return must(client.Info(ctx)) == before })
	runtime.KeepAlive(program)
}
