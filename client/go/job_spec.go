package eddy

import (
	"context"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/optim"
	"google.golang.org/protobuf/types/known/durationpb"
)

// A JobSpec defines a job. Only Program and Optimizer are required.
//
// A glob pattern is as for [path.Match], but a slash is an ordinary character. Each must match some parameter.
type JobSpec struct {
	// Program has as output 0 the loss: the mean over a batch. Other scalars that it returns or emits are metrics.
	Program *graph.Program
	// Parameters has first weights, beside and over the program's own.
	Parameters map[string]any
	Optimizer  optim.Optimizer
	// OptimizerState has first values for the optimiser's states, as [Job.OptimizerState] gives them.
	OptimizerState map[string]any

	// Frozen has the names or glob patterns of the parameters that never change.
	Frozen []string
	// Sparse has those of the tables of which a step reads and updates only the rows that its batches gather.
	Sparse []string
	// State has, for each parameter that is not trained, the name of the output that is its next value.
	State map[string]string
	// KeyInput and StepInput name inputs of type i64[] that the job supplies: a new random key for each batch, and the
	// number of steps done.
	KeyInput, StepInput string
	// Seed is for those keys, and for shuffling.
	Seed int64
	// MemoryBudget, unless it is nil, is as for [WithMemoryBudget].
	MemoryBudget *int64

	// ContributionsPerStep is how many contributions, or batches of the feed, complete a round. By default it is 1.
	// In a group, each member counts its own contributions, and a feed gives each one batch by default.
	ContributionsPerStep int
	// RoundTimeout, unless it is 0, also ends a round so long after its first contribution.
	RoundTimeout time.Duration
	// MaxStaleness is by how many steps the weights of a gradient may be out of date when it is applied.
	MaxStaleness int
	// Steps, unless it is 0, is after how many the job succeeds.
	Steps int64

	// Feed, unless it is nil, has the job make its own batches and take no contributions.
	Feed        *Feed
	Evaluation  *Evaluation
	Checkpoints Checkpoints
	// History is how many events are kept for watchers. By default it is 100,000.
	History int

	// Paused has the job wait for [Job.Resume].
	Paused bool
	// ExistOK returns a job of this name, program and settings as it is, with the weights that it has.
	ExistOK bool
}

// A Feed makes batches from a data set. A batch gives each column's rows to the input of that name.
type Feed struct {
	// Dataset is its name.
	Dataset   string
	BatchSize int
	// Epochs, unless it is 0, is after how many the job succeeds.
	Epochs int64
	// InOrder keeps each epoch from being shuffled.
	InOrder bool
	// DropRemainder leaves out an epoch's last batch if that is smaller.
	DropRemainder bool
}

// An Evaluation finds the mean loss and metrics over a data set, now and then, and after the last step.
type Evaluation struct {
	// Dataset is its name.
	Dataset string
	// BatchSize is by default the feed's, or else 256.
	BatchSize int
	// EverySteps is by default once after each of the feed's epochs.
	EverySteps int64
	// Program is by default the job's. It gets the job's parameters by their names.
	Program *graph.Program
}

// Checkpoints says when a job is saved in the background, on a server with a state folder.
type Checkpoints struct {
	// EverySteps, unless it is 0, saves after each step whose number is a multiple.
	EverySteps int64
	// Every is the longest that a step goes unsaved. By default it is a minute; if it is negative, there is no limit.
	Every time.Duration
	// Keep is how many are kept. By default it is 3.
	Keep int
}

// CreateJob starts a job, under a name of 1 to 256 bytes that belongs to the caller's tenant and does not start
// with "@".
func (c *Client) CreateJob(ctx context.Context, name string, spec JobSpec) (*Job, error) {
	k, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer k.end()
	types, err := inputTypes(spec.Program, "the job's program")
	if err != nil {
		return nil, err
	}
	optimizer, firstState, err := optim.Encode(spec.Optimizer)
	if err != nil {
		return nil, invalidf("%w", err)
	}
	parameters := merge(spec.Program.Parameters, spec.Parameters)
	request := &eddypb.CreateJobRequest{Name: name, ExistOk: spec.ExistOK, Paused: spec.Paused, RequestId: newRequestID()}
	if request.Spec, err = spec.encode(optimizer, slices.Sorted(maps.Keys(parameters))); err != nil {
		return nil, err
	}
	if request.Parameters, err = k.writeAll(parameters, types, "the parameter"); err != nil {
		return nil, err
	}
	if request.OptimizerState, err = k.writeAll(merge(firstState, spec.OptimizerState), nil, "the optimiser's state"); err != nil {
		return nil, err
	}
	var created eddypb.Job
	if err := k.submit(eddypb.TrainingService_CreateJob_FullMethodName, request, &request.Release, &created); err != nil {
		return nil, err
	}
	return k.newJob(name, &created), nil
}

// encode writes defaults as the Python client does, so that ExistOK finds a job that either has created.
func (spec JobSpec) encode(optimizer *eddypb.Optimizer, parameters []string) (*eddypb.JobSpec, error) {
	for _, count := range []int{spec.ContributionsPerStep, spec.MaxStaleness, spec.History, spec.Checkpoints.Keep} {
		if count < 0 || count > math.MaxInt32 {
			return nil, invalidf("ContributionsPerStep, MaxStaleness, History and Checkpoints.Keep cannot be %d", count)
		}
	}
	message := &eddypb.JobSpec{
		Program:              spec.Program.Proto,
		Optimizer:            optimizer,
		State:                spec.State,
		KeyInput:             spec.KeyInput,
		StepInput:            spec.StepInput,
		Seed:                 spec.Seed,
		MemoryBudget:         spec.MemoryBudget,
		ContributionsPerStep: int32(spec.ContributionsPerStep),
		MaxStaleness:         int32(spec.MaxStaleness),
		Steps:                spec.Steps,
		Checkpoints:          &eddypb.JobSpec_Checkpoints{EverySteps: spec.Checkpoints.EverySteps, Keep: int32(spec.Checkpoints.Keep)},
		History:              int32(spec.History),
	}
	if spec.RoundTimeout != 0 {
		message.RoundTimeout = durationpb.New(spec.RoundTimeout)
	}
	if every := spec.Checkpoints.Every; every != 0 {
		message.Checkpoints.Every = durationpb.New(max(every, 0))
	}
	if feed := spec.Feed; feed != nil {
		message.Feed = &eddypb.JobSpec_Feed{
			Dataset:       feed.Dataset,
			BatchSize:     int64(feed.BatchSize),
			Epochs:        feed.Epochs,
			InOrder:       feed.InOrder,
			DropRemainder: feed.DropRemainder,
		}
	}
	var err error
	if message.Evaluation, err = spec.Evaluation.encode(parameters); err != nil {
		return nil, err
	}
	if message.Frozen, err = matching(spec.Frozen, parameters, "Frozen"); err != nil {
		return nil, err
	}
	if message.Sparse, err = matching(spec.Sparse, parameters, "Sparse"); err != nil {
		return nil, err
	}
	optimizer.NoDecay, err = matching(optimizer.NoDecay, parameters, "NoDecay")
	return message, err
}

func (e *Evaluation) encode(parameters []string) (*eddypb.JobSpec_Evaluation, error) {
	if e == nil {
		return nil, nil
	}
	message := &eddypb.JobSpec_Evaluation{Dataset: e.Dataset, BatchSize: int64(e.BatchSize), EverySteps: e.EverySteps}
	if e.Program == nil {
		return message, nil
	}
	if _, err := inputTypes(e.Program, "the evaluation's program"); err != nil {
		return nil, err
	}
	for name := range e.Program.Parameters {
		if !slices.Contains(parameters, name) {
			return nil, invalidf("the evaluation's program has the parameter %q, which the job lacks", name)
		}
	}
	message.Program = e.Program.Proto
	return message, nil
}

// matching returns the parameters that some names or glob patterns select, sorted.
func matching(patterns, parameters []string, what string) ([]string, error) {
	hideSlashes := strings.NewReplacer("/", "\x00").Replace
	var selected []string
	for _, pattern := range patterns {
		if slices.Contains(parameters, pattern) {
			selected = append(selected, pattern)
			continue
		}
		before := len(selected)
		for _, name := range parameters {
			if matches, _ := path.Match(hideSlashes(pattern), hideSlashes(name)); matches {
				selected = append(selected, name)
			}
		}
		if len(selected) == before {
			return nil, invalidf("%s has %q, which matches none of the parameters %q", what, pattern, parameters)
		}
	}
	slices.Sort(selected)
	return slices.Compact(selected), nil
}
