package eddy_test

import (
	"context"
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"eddy.example/eddy"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/tensor"
)

// evaluate runs a program that has no inputs and one output.
func evaluate(ctx context.Context, client *eddy.Client, write func(*graph.Builder) graph.Value) any {
	b := graph.New()
	return must(must(client.Load(ctx, must(b.Build(write(b))))).Run(ctx, nil)).Outputs[0]
}

func TestANumberThatIsCastIsRoundedOnlyByTheCast(t *testing.T) {
	ctx, client := start(t)
	for _, each := range []struct {
		number any
		want   tensor.Any
	}{
		{float64(1<<24 + 1), tensor.Scalar[int64](1<<24 + 1)},
		{float64(math.MaxInt32 - 1), tensor.Scalar[int32](math.MaxInt32 - 1)},
		{1 - 0x1p-30, tensor.Scalar[uint8](0)},
		{1e-60, tensor.Scalar(true)},
		{0.1, tensor.Scalar(0.1)},
		{true, tensor.Scalar[float32](1)},
		// It is just past the middle of two f32s, but as an f64 it would be the middle.
		{int64(1<<60 + 1<<36 + 1), tensor.Scalar[float32](1<<60 + 1<<37)},
		{uint64(1 << 63), tensor.Scalar[float64](1 << 63)},
	} {
		got := evaluate(ctx, client, func(b *graph.Builder) graph.Value { return b.Cast(each.number, each.want.Type().DType) })
		equal[any](t, got, each.want)
	}
}

func TestAnInputMayNestAsDeeplyAsTheServerAllowsAndNoMore(t *testing.T) {
	ctx, client := start(t)
	build := func(depth int) (*graph.Program, error) {
		b := graph.New()
		return b.Build(b.InputOf("x", tensor.Type{DType: tensor.F32, Depth: depth}))
	}
	equal(t, must(client.Load(ctx, must(build(tensor.MaxDepth)))).Inputs[0].Type.Depth, 256)
	for _, depth := range []int{-1, 257, math.MaxInt} {
		if _, err := build(depth); err == nil || !strings.Contains(err.Error(), "array("+strconv.Itoa(depth)+")<f32[]>") {
			t.Errorf("depth %d: got %v", depth, err)
		}
	}
}

func TestAHalfIsAScalarOfItsOwnDType(t *testing.T) {
	ctx, client := start(t)
	half, brain := tensor.ToFloat16(1.5), tensor.ToBFloat16(-3)
	for want, write := range map[any]func(*graph.Builder) graph.Value{
		half:                   func(b *graph.Builder) graph.Value { return b.Constant(half) },
		tensor.ToFloat16(1.75): func(b *graph.Builder) graph.Value { return b.Add(0.25, half) },
		tensor.ToBFloat16(9):   func(b *graph.Builder) graph.Value { return b.Multiply(brain, brain) },
		brain:                  func(b *graph.Builder) graph.Value { return b.Scalar(tensor.BF16, brain) },
		1.5:                    func(b *graph.Builder) graph.Value { return b.Scalar(tensor.F64, half) },
		int64(-3):              func(b *graph.Builder) graph.Value { return b.Cast(brain, tensor.I64) },
	} {
		got := reflect.ValueOf(evaluate(ctx, client, write))
		equal(t, got.FieldByName("Data").Index(0).Interface(), want)
	}
}
