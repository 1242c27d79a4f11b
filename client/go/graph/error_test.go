package graph_test

import (
	"errors"
	"math"
	"runtime"
	"strings"
	"testing"

	"eddy.example/eddy/graph"
	"eddy.example/eddy/tensor"
)

type values = []graph.Value

func leaked(b *graph.Builder, x graph.Value) (inner graph.Value) {
	branch := func() values {
		inner = b.Exp(x)
		return values{inner}
	}
	b.If(true, branch, branch)
	return inner
}

func TestAMistakeIsAnErrorThatNamesItsCause(t *testing.T) {
	same := func(state values) values { return state }
	never := func(b *graph.Builder) func(values) graph.Value {
		return func(values) graph.Value { return b.Constant(false) }
	}
	gives := func(all ...graph.Value) func() values { return func() values { return all } }
	for cause, mistake := range map[string]func(b *graph.Builder, x graph.Value){
		"was made within a branch":          func(b *graph.Builder, x graph.Value) { b.Sin(leaked(b, x)) },
		"return it from there":              func(b *graph.Builder, x graph.Value) { b.Checkpoint(gives(leaked(b, x))) },
		"belongs to another builder":        func(b *graph.Builder, x graph.Value) { b.Add(x, graph.New().Constant(1.0)) },
		"the zero Value":                    func(b *graph.Builder, x graph.Value) { b.Output("", graph.Value{}) },
		"but is <nil>":                      func(b *graph.Builder, x graph.Value) { b.Add(x, nil) },
		"but is []float32":                  func(b *graph.Builder, x graph.Value) { b.Add(x, []float32{1}) },
		"convert it with graph.Operands":    func(b *graph.Builder, x graph.Value) { b.Concat(0, values{x, x}) },
		"of f32, but is bf16[]":             func(b *graph.Builder, x graph.Value) { b.Add(x, tensor.ToBFloat16(1)) },
		"the tensor is nil":                 func(b *graph.Builder, x graph.Value) { b.Add(x, (*tensor.Tensor[float32])(nil)) },
		"takes 4 elements, but there are 1": func(b *graph.Builder, x graph.Value) { b.Constant(tensor.New([]int8{1}, 2, 2)) },
		`"w": bad shape`:                    func(b *graph.Builder, x graph.Value) { b.Parameter("w", tensor.New([]int8{1}, 2)) },
		"x2 must be a tensor of f32":        func(b *graph.Builder, x graph.Value) { b.Add(x, tensor.Scalar(1.0)) },
		"do not broadcast":                  func(b *graph.Builder, x graph.Value) { b.Add(x, b.Zeros(tensor.F32, 2)) },
		"cannot multiply [2, 3] and [2, 3]": func(b *graph.Builder, x graph.Value) { b.MatMul(x, x) },
		"cannot reshape [2, 3] to [4, 1]":   func(b *graph.Builder, x graph.Value) { b.Reshape(x, 4, -1) },
		"f32[2, 3] has no axis -3":          func(b *graph.Builder, x graph.Value) { b.Size(x, -3) },
		"needs floating-point elements":     func(b *graph.Builder, x graph.Value) { b.Exp(1) },
		"i64 cannot hold 1.5":               func(b *graph.Builder, x graph.Value) { b.Gather(x, 0, 1.5) },
		"u8 cannot hold 256":                func(b *graph.Builder, x graph.Value) { b.Scalar(tensor.U8, 256) },
		"i64 cannot hold 18446744073709551": func(b *graph.Builder, x graph.Value) { b.Constant(uint64(math.MaxUint64)) },
		"f16 cannot hold 65520":             func(b *graph.Builder, x graph.Value) { b.Scalar(tensor.F16, 65520) },
		"f32 cannot hold true":              func(b *graph.Builder, x graph.Value) { b.Add(x, true) },
		"DType(0) is not a dtype":           func(b *graph.Builder, x graph.Value) { b.Cast(x, 0) },
		`no option "strides"`:               func(b *graph.Builder, x graph.Value) { b.Sum(x, graph.Strides(1)) },
		`no option ""`:                      func(b *graph.Builder, x graph.Value) { b.Sum(x, graph.Option{}) },
		"name: it is not UTF-8":             func(b *graph.Builder, x graph.Value) { b.Emit(x, "\xff") },
		`the name "x" is taken`:             func(b *graph.Builder, x graph.Value) { b.Input("x", tensor.F32) },
		"an int or a name, but is float64":  func(b *graph.Builder, x graph.Value) { b.Input("y", tensor.F32, 2.0) },
		"cannot have the type f32[-2]":      func(b *graph.Builder, x graph.Value) { b.Input("y", tensor.F32, -2) },
		"the depth must be from 1 to 256":   func(b *graph.Builder, x graph.Value) { b.Exp(b.ArrayNew(nil, tensor.F32, graph.Depth(math.MaxInt))) },
		"the predicate must be bool[]":      func(b *graph.Builder, x graph.Value) { _ = b.If(x, gives(x), gives(x))[0] },
		"the values of branch 1":            func(b *graph.Builder, x graph.Value) { _ = b.If(true, gives(x), gives(x, x))[1] },
		"there is no branch":                func(b *graph.Builder, x graph.Value) { b.Switch(0) },
		"a function is nil":                 func(b *graph.Builder, x graph.Value) { _ = b.If(true, nil, gives(x))[0] },
		"the condition must be bool[]":      func(b *graph.Builder, x graph.Value) { b.While(func(s values) graph.Value { return s[0] }, same, x) },
		"the values that the step returns":  func(b *graph.Builder, x graph.Value) { _ = b.While(never(b), func(values) values { return nil }, x)[0] },
		"the end must be i64[]":             func(b *graph.Builder, x graph.Value) { _ = b.For(0, x, nil, x)[0] },
		"must return its values instead":    func(b *graph.Builder, x graph.Value) { b.Checkpoint(func() values { b.Output("", x); return nil }) },
		"only floats have a gradient":       func(b *graph.Builder, x graph.Value) { b.VJP(same, 1) },
		"must return a floating-point sca":  func(b *graph.Builder, x graph.Value) { _ = b.Grad(func(p values) graph.Value { return p[0] }, x)[0] },
		"1 outputs, but 2 cotangents":       func(b *graph.Builder, x graph.Value) { _, back := b.VJP(same, x); _ = back(x, x)[0] },
		"the cotangents must be like":       func(b *graph.Builder, x graph.Value) { _, back := b.VJP(same, x); _ = back(1)[0] },
		"the gradients must be like": func(b *graph.Builder, x graph.Value) {
			_ = b.CustomVJP(func(p values) (values, values) { return p, nil }, func(_, _ values) values { return nil }, x)[0]
		},
	} {
		var b graph.Builder
		x := b.Input("x", tensor.F32, 2, 3)
		mistake(&b, x)
		// All of this still runs, and its own mistakes are not reported.
		_, indices := b.TopK(b.MatMul(x, x), 1, 0)
		last := b.For(0, 1, func(i graph.Value, state values) values { return values{b.Add(state[0], i)} }, indices)
		program, err := b.Build(last[0])
		var failure *graph.Error
		if program != nil || !errors.As(err, &failure) || !strings.Contains(err.Error(), cause) || !strings.HasSuffix(failure.File, "error_test.go") {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestAnErrorNamesTheLineOfItsCallAndWrapsItsKind(t *testing.T) {
	b := graph.New()
	x := b.Input("x", tensor.F32, 2)
	_, file, line, _ := runtime.Caller(0)
	b.Grad(func(p values) graph.Value {
		return b.Reshape(p[0], 3)
	}, x)
	_, err := b.Build()
	if failure, ok := errors.AsType[*graph.Error](err); !ok || failure.Op != "reshape" || failure.File != file || failure.Line != line+2 || !errors.Is(err, tensor.ErrShape) {
		t.Errorf("got %v", err)
	}
	b = graph.New()
	if _, err := b.Build(leaked(b, b.Constant(1.0))); !errors.Is(err, graph.ErrScope) {
		t.Errorf("got %v", err)
	}
}

func TestAProgramIsNotChangedByWhatComesLater(t *testing.T) {
	b, data := graph.New(), []uint8{7}
	first, err := b.Build(tensor.Vector(data))
	if err != nil {
		t.Fatal(err)
	}
	data[0] = 8
	b.Output("more", 1)
	body := first.Proto.Regions[0]
	if len(body.Results) != 1 || len(body.Ops) != 1 || body.Ops[0].Attributes["value"].GetTensorValue().Data[0] != 7 {
		t.Errorf("got %v", body)
	}
}
