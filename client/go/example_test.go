package eddy_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"

	"eddy.example/eddy"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/optim"
	"eddy.example/eddy/tensor"
)

// orExit keeps the examples short.
func orExit[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// The gradient of a loop whose length depends on its data.
func Example() {
	b := graph.New()
	x, w := b.Input("x", tensor.F64, "n"), b.Input("w", tensor.F64)
	last := b.While(
		func(s []graph.Value) graph.Value { return b.Less(b.Sum(b.Multiply(s[0], s[0])), 100) },
		func(s []graph.Value) []graph.Value { return []graph.Value{b.Multiply(s[0], w), b.Add(s[1], 1)} },
		x, 0)
	b.Output("total", b.Sum(last[0]))
	b.Output("trips", last[1])

	ctx := context.Background()
	client := orExit(eddy.Start(ctx, eddy.ServerConfig{}))
	defer client.Close()
	split := orExit(orExit(client.Load(ctx, orExit(b.Build()))).Split(ctx, []string{"w"}))
	result := orExit(split.ValueAndGrad(ctx, map[string]any{"x": []float64{1, 2}, "w": 2}))
	fmt.Println(orExit(eddy.Item[int64](result.Output("trips"))), orExit(eddy.Item[float64](result.Gradients["w"])))
	// Output: 3 36
}

// Newton's method, with its derivative inside the program and each estimate sent as it is made.
func ExampleProgram_StreamRun() {
	b := graph.New()
	miss := func(x []graph.Value) graph.Value { return b.Subtract(b.Multiply(x[0], x[0]), 2) }
	root := b.For(0, 3, func(_ graph.Value, x []graph.Value) []graph.Value {
		value, slopes := b.ValueAndGrad(miss, x[0])
		next := b.Subtract(x[0], b.Divide(value, slopes[0]))
		b.Emit(next, "estimate")
		return []graph.Value{next}
	}, b.Scalar(tensor.F64, 1))

	ctx := context.Background()
	client := orExit(eddy.Start(ctx, eddy.ServerConfig{}))
	defer client.Close()
	for event, err := range orExit(client.Load(ctx, orExit(b.Build(root[0])))).StreamRun(ctx, nil) {
		if orExit(event, err).Result == nil {
			fmt.Printf("%s %.4f\n", event.Name, orExit(eddy.Item[float64](event.Value)))
		}
	}
	// Output:
	// estimate 1.5000
	// estimate 1.4167
	// estimate 1.4142
}

// A slice of values, or of sizes, is spread with graph.Operands.
func Example_operands() {
	b := graph.New()
	var rows []graph.Value
	for scale := range 3 {
		rows = append(rows, b.Multiply(tensor.Vector([]int64{1, 10}), scale))
	}
	table := b.Reshape(b.Concat(0, graph.Operands(rows)...), graph.Operands([]int{3, 2})...)

	ctx := context.Background()
	client := orExit(eddy.Start(ctx, eddy.ServerConfig{}))
	defer client.Close()
	result := orExit(orExit(client.Load(ctx, orExit(b.Build(table)))).Run(ctx, nil))
	fmt.Println(orExit(eddy.As[int64](result.Outputs[0])))
	// Output: {[3 2] [0 0 1 10 2 20]}
}

// Forward keeps what backward needs on the server, and the cotangent comes later.
func ExampleSplit_Forward() {
	b := graph.New()
	x := b.Input("x", tensor.F32, "n")

	ctx := context.Background()
	client := orExit(eddy.Start(ctx, eddy.ServerConfig{}))
	defer client.Close()
	split := orExit(orExit(client.Load(ctx, orExit(b.Build(b.Multiply(x, x))))).Split(ctx, []string{"x"}))
	forward := orExit(split.Forward(ctx, map[string]any{"x": orExit(client.Put(ctx, []float32{1, 2, 3}))}))
	backward := orExit(forward.Saved.Backward(ctx, []any{[]float32{1, 10, 100}}))
	fmt.Println(orExit(eddy.As[float32](backward.Gradients["x"])).Data)
	// Output: [2 40 600]
}

// A job that feeds itself, and halves its distance from the mean on each step.
func ExampleClient_CreateJob() {
	b := graph.New()
	miss := b.Subtract(b.Parameter("w", tensor.Scalar(0.0)), b.Input("x", tensor.F64, "n"))

	ctx := context.Background()
	client := orExit(eddy.Start(ctx, eddy.ServerConfig{}))
	defer client.Close()
	orExit(client.CreateDataset(ctx, "points", map[string]any{"x": []float64{7, 9}}))
	job := orExit(client.CreateJob(ctx, "mean", eddy.JobSpec{
		Program:   orExit(b.Build(b.Mean(b.Multiply(miss, miss)))),
		Optimizer: optim.SGD{LearningRate: 0.25},
		Feed:      &eddy.Feed{Dataset: "points", BatchSize: 2, Epochs: 3},
	}))
	for event, err := range job.Watch(ctx) {
		if orExit(event, err).Kind == eddy.EventStep {
			fmt.Println("step", event.Step, "loss", event.Report.Loss)
		}
	}
	fmt.Println("w", orExit(eddy.Item[float64](orExit(job.Weights(ctx)).Values["w"])))
	// Output:
	// step 1 loss 65
	// step 2 loss 17
	// step 3 loss 5
	// w 7
}

// An error at run time names its op, and the call of the builder that made that.
func ExampleError() {
	b := graph.New()
	element := b.Gather(tensor.Vector([]float32{1, 2, 3}), 0, b.Input("i", tensor.I64))

	ctx := context.Background()
	client := orExit(eddy.Start(ctx, eddy.ServerConfig{}))
	defer client.Close()
	_, err := orExit(client.Load(ctx, orExit(b.Build(element)))).Run(ctx, map[string]any{"i": 7})
	if failure, ok := errors.AsType[*eddy.Error](err); ok {
		fmt.Println(errors.Is(err, eddy.ErrIndexOutOfRange), failure.Op, filepath.Base(failure.File))
	}
	// Output: true gather example_test.go
}
