package eddy_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"testing"
	"time"

	"eddy.example/eddy"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/internal/eddytest"
	"eddy.example/eddy/optim"
	"eddy.example/eddy/tensor"
)

type values = map[string]any

const (
	doubleText = "eddy 1 (%x: f64[n]) { %y = add(%x, %x)  yield %y as twice }"
	// The gradient of x is 2 w x, and that of w is the sum of the squares.
	squaresText = `eddy 1 (%x: f64[n], %w: f64[]) {
		%squares = multiply(%x, %x)
		emit(%squares, name="squares")
		%sum = sum(%squares)
		%y = multiply(%sum, %w)
		yield %y, %squares
	}`
	// Emits 0, 1, 2 and so on, up to n.
	countText = `eddy 1 (%n: i64[]) {
		%zero = constant(value=i64[] 0)
		%one = constant(value=i64[] 1)
		%last = while(%zero) (%i) { %more = less(%i, %n)  yield %more } (%i) {
			emit(%i, name="i")
			%next = add(%i, %one)
			yield %next
		}
		yield %last
	}`
)

// A patient client outwaits a restart on a busy machine.
var patient = eddy.WithRetry(eddy.RetryPolicy{Attempts: 1000, FirstPause: 10 * time.Millisecond, LongestPause: 50 * time.Millisecond})

// must is for what a test only needs on its way. The panic shows the line that failed.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err, want error) {
	t.Helper()
	if _, isOurs := errors.AsType[*eddy.Error](err); !isOurs || !errors.Is(err, want) {
		t.Errorf("got the error %v (%T), want an *eddy.Error that is %q", err, err, want)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %.300s, want %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func near(t *testing.T, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) <= 1e-9) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// eventually collects garbage until a condition holds. Its limit only keeps a failure from hanging.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if runtime.GC(); time.Now().After(limit) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

func connect(t *testing.T, address string, options ...eddy.Option) *eddy.Client {
	t.Helper()
	client, err := eddy.Dial(t.Context(), address, options...)
	succeeds(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// start returns a client of a new server.
func start(t *testing.T, flags ...string) (context.Context, *eddy.Client) {
	t.Helper()
	return t.Context(), connect(t, eddytest.Start(t, flags...).Address)
}

// writeFile returns the path of a new file.
func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	succeeds(t, os.WriteFile(path, content, 0o600))
	return path
}

func floats(value any) []float64 { return must(eddy.As[float64](value)).Data }

func scalar(value any) float64 { return must(eddy.Item[float64](value)) }

func ramp(n int) []float64 {
	data := make([]float64, n)
	for i := range data {
		data[i] = float64(i)
	}
	return data
}

// lineSpec has the loss mean(w x), so that each step takes the mean of x from w, which starts at 0.
func lineSpec() eddy.JobSpec {
	b := graph.New()
	x, w := b.Input("x", tensor.F64, "n"), b.Parameter("w", tensor.Scalar(0.0))
	return eddy.JobSpec{Program: must(b.Build(b.Mean(b.Multiply(w, x)))), Optimizer: optim.SGD{LearningRate: 1}}
}

func batch(x ...float64) values { return values{"x": x} }

func weight(ctx context.Context, source eddy.WeightSource) float64 {
	return scalar(must(source.Weights(ctx)).Values["w"])
}
