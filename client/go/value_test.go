package eddy_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"eddy.example/eddy"
	"eddy.example/eddy/tensor"
)

// echo passes a value through a program whose input has a type.
func echo(ctx context.Context, client *eddy.Client, typ string, value any) (any, error) {
	program := must(client.LoadText(ctx, fmt.Sprintf("eddy 1 (%%x: %s) { yield %%x }", typ)))
	defer program.Release(ctx)
	result, err := program.Run(ctx, values{"x": value})
	if err != nil {
		return nil, err
	}
	return result.Outputs[0], nil
}

func TestEachDTypeComesBackAsItWent(t *testing.T) {
	ctx, client := start(t)
	for _, value := range []tensor.Any{
		tensor.Vector([]bool{true, false}),
		tensor.Vector([]int8{-128, 127}),
		tensor.Vector([]uint8{0, 255}),
		tensor.New([]int32{1, 2, 3, 4, 5, 6}, 2, 3),
		tensor.Scalar[int64](math.MinInt64),
		tensor.Scalar(tensor.ToFloat16(1.5)),
		tensor.Scalar(tensor.ToBFloat16(-2)),
		tensor.New([]float32{}, 3, 0),
		tensor.Scalar(math.Inf(1)),
	} {
		equal[any](t, must(echo(ctx, client, value.Type().String(), value)), value)
		equal[any](t, must(must(client.Put(ctx, value)).Fetch(ctx)), value)
	}
}

func TestANumberTakesTheDTypeOfItsInputIfItFits(t *testing.T) {
	ctx, client := start(t)
	for _, each := range []struct {
		typ          string
		number, want any
	}{
		{"f32[]", 3, tensor.Scalar[float32](3)},
		{"f16[]", 0.5, tensor.Scalar(tensor.ToFloat16(0.5))},
		{"i8[]", 127.0, tensor.Scalar[int8](127)},
		{"i64[]", uint64(math.MaxInt64), tensor.Scalar[int64](math.MaxInt64)},
		{"bool[]", true, tensor.Scalar(true)},
		{"i8[]", 128, nil},
		{"u8[]", -1, nil},
		{"i32[]", 0.5, nil},
		{"i64[]", uint64(math.MaxUint64), nil},
		{"i64[]", math.NaN(), nil},
		{"f16[]", 70000, nil},
		{"f32[]", 1e300, nil},
		{"f32[]", true, nil},
	} {
		got, err := echo(ctx, client, each.typ, each.number)
		if equal(t, got, each.want); each.want == nil {
			fails(t, err, eddy.ErrInvalidInput)
		}
	}
}

func TestValuesOfAnySizeTravelAndLeaveNoHandle(t *testing.T) {
	ctx, client := start(t)
	// Around a chunk, and past gRPC's limit on a message.
	for _, size := range []int{1<<17 - 8, 1 << 17, 1<<17 + 1, 5<<17 + 3} {
		want := tensor.Vector(ramp(size))
		got := floats(must(echo(ctx, client, "f64[n]", want)))
		resident := must(client.Put(ctx, want))
		fetched := floats(must(resident.Fetch(ctx)))
		succeeds(t, resident.Release(ctx))
		if !slices.Equal(got, want.Data) || !slices.Equal(fetched, want.Data) {
			t.Errorf("a vector of %d elements has changed", size)
		}
	}
	equal(t, must(client.Info(ctx)).Handles, 0)
}

func TestListsTravelInlineAndInPieces(t *testing.T) {
	ctx, client := start(t)
	typ := tensor.Type{DType: tensor.F64, Shape: []int{tensor.Unknown}, Depth: 2}
	for _, size := range []int{3, 600_000} {
		list := eddy.List{eddy.List{tensor.Vector(ramp(2)), tensor.Vector(ramp(size)), tensor.Vector(ramp(0))}, eddy.List{}}
		equal[any](t, must(echo(ctx, client, typ.String(), list)), list)
		equal[any](t, must(must(client.PutList(ctx, list, typ)).Fetch(ctx)), list)
	}
	equal[any](t, must(echo(ctx, client, "array<i32[]>", []int{4})), eddy.List{tensor.Scalar[int32](4)})

	const depth = 100
	var deep any = tensor.Scalar(1.0)
	for range depth {
		deep = eddy.List{deep}
	}
	equal(t, must(echo(ctx, client, strings.Repeat("array<", depth)+"f64[]"+strings.Repeat(">", depth), deep)), deep)
}

func TestResidentResultsFeedLaterCalls(t *testing.T) {
	ctx, client := start(t)
	program := must(client.LoadText(ctx, doubleText))
	for _, size := range []int{2, 1000} {
		var x any = must(client.Put(ctx, ramp(size)))
		for range 3 {
			x = must(program.Run(ctx, values{"x": x}, eddy.KeepResident())).Outputs[0]
		}
		resident := x.(*eddy.Resident)
		equal(t, resident.Type.Shape, []int{size})
		equal(t, floats(must(resident.Fetch(ctx)))[1], 8)
		fails(t, errOf(eddy.As[float64](x)), eddy.ErrInvalidInput)
		succeeds(t, resident.Release(ctx))
		succeeds(t, resident.Release(ctx))
		fails(t, errOf(resident.Fetch(ctx)), eddy.ErrStaleHandle)
		fails(t, errOf(program.Run(ctx, values{"x": x})), eddy.ErrStaleHandle)
	}
}

func TestAnUploadThatIsRefusedLeavesTheSliceToItsOwner(t *testing.T) {
	ctx, client := start(t, "--memory_limit=4000000")
	data := make([]float64, 4<<20)
	fails(t, errOf(client.Put(ctx, data)), eddy.ErrMemoryLimit)
	// The race detector would see gRPC still reading it.
	clear(data)
}

func TestATensorWithoutAShapeIsAScalar(t *testing.T) {
	ctx, client := start(t)
	equal(t, must(client.Put(ctx, tensor.New([]float32{7}))).Type.String(), "f32[]")
	equal(t, must(client.Put(ctx, tensor.New([]float32{7}, []int{}...))).Type.String(), "f32[]")
	equal(t, must(client.Put(ctx, tensor.Vector([]float32{7}))).Type.String(), "f32[1]")
}
