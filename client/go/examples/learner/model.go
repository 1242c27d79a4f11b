package main

import (
	"context"
	"errors"
	"hash/crc32"
	"strings"
	"sync/atomic"

	"eddy.example/eddy"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/optim"
	"eddy.example/eddy/tensor"
)

// Each word is hashed to one of so many weights, and a step updates only those of its text.
const buckets = 1 << 18

// A model is a logistic regression on words.
type model struct {
	client *eddy.Client
	job    *eddy.Job
	scorer atomic.Pointer[eddy.Program]
}

// program gives the probability, or for training the loss.
func program(trains bool) (*graph.Program, error) {
	b := graph.New()
	weights, bias := b.Input("weights", tensor.F32, buckets), b.Input("bias", tensor.F32)
	logit := b.Add(b.Sum(b.Gather(weights, 0, b.Input("words", tensor.I64, "n"))), bias)
	if !trains {
		return b.Build(b.Sigmoid(logit))
	}
	both := b.LogSoftmax(b.Multiply(tensor.Vector([]float32{0, 1}), logit), 0)
	return b.Build(b.Negative(b.Gather(both, 0, b.Cast(b.Input("label", tensor.Bool), tensor.I64))))
}

// openModel creates the job, or attaches to it.
func openModel(ctx context.Context, client *eddy.Client, name string) (*model, error) {
	loss, err := program(true)
	if err != nil {
		return nil, err
	}
	m := &model{client: client}
	m.job, err = client.CreateJob(ctx, name, eddy.JobSpec{
		Program:    loss,
		Parameters: map[string]any{"weights": make([]float32, buckets), "bias": 0},
		Sparse:     []string{"weights"},
		Optimizer:  optim.Adagrad{LearningRate: 0.5},
		// Requests learn side by side, and none waits for a round to fill.
		MaxStaleness: 16,
		ExistOK:      true,
	})
	if err != nil {
		return nil, err
	}
	return m, m.loadScorer(ctx)
}

func (m *model) loadScorer(ctx context.Context) error {
	built, err := program(false)
	if err != nil {
		return err
	}
	loaded, err := m.client.Load(ctx, built)
	if err == nil {
		m.scorer.Store(loaded)
	}
	return err
}

func words(text string) []int64 {
	hashes := []int64{}
	for word := range strings.FieldsSeq(strings.ToLower(text)) {
		hashes = append(hashes, int64(crc32.ChecksumIEEE([]byte(word))%buckets))
	}
	return hashes
}

type score struct {
	Probability float32 `json:"probability"`
	Step        int64   `json:"step"`
}

func (m *model) score(ctx context.Context, text string) (score, error) {
	run := func() (*eddy.Result, error) {
		return m.scorer.Load().Run(ctx, map[string]any{"words": words(text)}, eddy.WithWeights(m.job))
	}
	result, err := run()
	// The job outlasts a restart of the server, but a handle does not.
	if errors.Is(err, eddy.ErrStaleHandle) {
		if err = m.loadScorer(ctx); err == nil {
			result, err = run()
		}
	}
	if err != nil {
		return score{}, err
	}
	probability, err := eddy.Item[float32](result.Outputs[0])
	return score{probability, result.Step}, err
}

func (m *model) learn(ctx context.Context, text string, label bool) error {
	_, err := m.job.Contribute(ctx, map[string]any{"words": words(text), "label": label})
	return err
}
