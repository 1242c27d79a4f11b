// Peer is the Go side of the tests in tests/go. It reads a request as JSON, and writes its answer so.
//
//	peer ADDRESS COMMAND
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"eddy.example/eddy"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/tensor"
)

type request struct {
	// Of a program or a job.
	Name    string
	Batches []map[string]tensor.Tensor[float64]
}

var commands = map[string]func(context.Context, *eddy.Client, request) any{
	"build": func(ctx context.Context, client *eddy.Client, r request) any {
		b := graph.New()
		for _, output := range programs[r.Name](b, b.Input("x", tensor.F64, "n", 4), b.Input("w", tensor.F64, 4, 4)) {
			b.Output("", output)
		}
		return differentiate(ctx, must(client.Load(ctx, must(b.Build()))), r)
	},
	"open": func(ctx context.Context, client *eddy.Client, r request) any {
		return differentiate(ctx, must(client.OpenProgram(ctx, r.Name)), r)
	},
	"contribute": func(ctx context.Context, client *eddy.Client, r request) any {
		job, steps := must(client.Job(ctx, r.Name)), []int64{}
		for i, batch := range r.Batches {
			share, id := eddy.WithShare(float64(batch["x"].Shape[0])), eddy.WithRequestID(fmt.Sprint("go-", i))
			steps = append(steps, must(job.Contribute(ctx, inputs(batch), share, id)).Step)
			must(job.WaitStep(ctx, steps[i]))
		}
		return steps
	},
}

func differentiate(ctx context.Context, program *eddy.Program, r request) []any {
	split := must(program.Split(ctx, []string{"x", "w"}))
	result := must(split.ValueAndGrad(ctx, inputs(r.Batches[0])))
	return append(result.Outputs, result.Gradients["x"], result.Gradients["w"])
}

func inputs(batch map[string]tensor.Tensor[float64]) map[string]any {
	all := map[string]any{}
	for name, value := range batch {
		all[name] = value
	}
	return all
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	var r request
	must(0, json.NewDecoder(os.Stdin).Decode(&r))
	ctx := context.Background()
	client := must(eddy.Dial(ctx, os.Args[1]))
	defer client.Close()
	must(0, json.NewEncoder(os.Stdout).Encode(commands[os.Args[2]](ctx, client, r)))
}
