package eddy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/tensor"
)

// A Contribution is one that a job has accepted. Accepted is not yet durable.
type Contribution struct {
	RequestID string
	// Step is the one that it is part of.
	Step int64
	// Loss is its own, if HasLoss.
	Loss    float64
	HasLoss bool
	// Durable says that a checkpoint holds that step.
	Durable bool
}

func decodeContribution(message *eddypb.Contribution) Contribution {
	return Contribution{message.RequestId, message.Step, message.GetLoss(), message.Loss != nil, message.Durable}
}

// A ContributeOption is a setting of a contribution. One that does not apply to its call is an error.
type ContributeOption func(*contributeOptions)

type contributeOptions struct {
	given        []string
	requestID    *string
	weight, loss *float64
	accumulate   bool
	step         *int64
	metrics      map[string]float64
}

func contributeOption(name string, set func(*contributeOptions)) ContributeOption {
	return func(o *contributeOptions) {
		o.given = append(o.given, name)
		set(o)
	}
}

// WithRequestID names a contribution or a step, in 1 to 128 bytes. A repeat has no second effect, and other content
// under the same id is [ErrRequestIDReused]. A round is summed in the order of its ids. See also [Job].
func WithRequestID(id string) ContributeOption {
	return func(o *contributeOptions) { o.requestID = &id }
}

// WithShare sets a contribution's weight in its step's mean: usually the number of its examples. By default it is 1.
func WithShare(weight float64) ContributeOption {
	return contributeOption("WithShare", func(o *contributeOptions) { o.weight = &weight })
}

// Accumulate adds a contribution to the round's sum at once, and does not count it towards the round's end. [Job.Step]
// ends the round.
func Accumulate() ContributeOption {
	return contributeOption("Accumulate", func(o *contributeOptions) { o.accumulate = true })
}

// AtStep says which step's weights gradients were found for. If that is too old, they fail with [ErrStaleContribution].
func AtStep(step int64) ContributeOption {
	return contributeOption("AtStep", func(o *contributeOptions) { o.step = &step })
}

// WithLoss gives the loss that goes with gradients, for the step's report.
func WithLoss(loss float64) ContributeOption {
	return contributeOption("WithLoss", func(o *contributeOptions) { o.loss = &loss })
}

// WithMetrics gives further figures that go with gradients, for the step's report.
func WithMetrics(metrics map[string]float64) ContributeOption {
	return contributeOption("WithMetrics", func(o *contributeOptions) { o.metrics = metrics })
}

// id makes up one that rises with time if there is none, since a round is summed in the order of its ids.
func (o *contributeOptions) id(c *connection) (string, error) {
	if o.requestID == nil {
		return fmt.Sprintf("%016x-%s", c.opened.UnixNano()+int64(time.Since(c.opened)), newRequestID()), nil
	}
	if *o.requestID == "" {
		return "", invalidf("the request id is empty")
	}
	return *o.requestID, nil
}

// An offer is a contribution that is ready to be sent.
type offer struct {
	request *eddypb.ContributeRequest
	// Whether its id is the worker's own, so that it is part of the worker's trail.
	isTrailed bool
}

// A contentWriter fills in the batch or the gradients of a request.
type contentWriter func(*call, *definition, *contributeOptions, *eddypb.ContributeRequest) error

func (link *jobLink) offer(k *call, write contentWriter, options []ContributeOption) (offer, error) {
	o := apply(options)
	id, err := o.id(link.conn)
	if err != nil {
		return offer{}, err
	}
	d, err := link.defined(k.ctx)
	if err != nil {
		return offer{}, err
	}
	request := &eddypb.ContributeRequest{Job: link.name, Weight: o.weight, Accumulate: o.accumulate, RequestId: id}
	return offer{request, o.requestID != nil}, write(k, d, &o, request)
}

func batchWriter(batch map[string]any) contentWriter {
	return func(k *call, d *definition, o *contributeOptions, request *eddypb.ContributeRequest) error {
		if err := checkApplies("Contribute", o.given, "WithShare", "Accumulate"); err != nil {
			return err
		}
		inputs, err := k.writeAll(batch, d.inputs, "the input")
		request.Content = &eddypb.ContributeRequest_Batch_{Batch: &eddypb.ContributeRequest_Batch{Inputs: inputs}}
		return err
	}
}

func gradientWriter(gradients map[string]any) contentWriter {
	return func(k *call, d *definition, o *contributeOptions, request *eddypb.ContributeRequest) error {
		message := &eddypb.ContributeRequest_Gradients{
			Values:  map[string]*eddypb.Value{},
			Indices: map[string]*eddypb.Value{},
			Step:    o.step,
			Loss:    o.loss,
			Metrics: maps.Clone(o.metrics),
		}
		request.Content = &eddypb.ContributeRequest_Gradients_{Gradients: message}
		for _, name := range d.message.Trained {
			gradient, ok := gradients[name]
			if !ok {
				return invalidf("the gradient of %q is missing", name)
			}
			if err := k.writeGradient(name, gradient, d, message); err != nil {
				return err
			}
		}
		for name := range gradients {
			if message.Values[name] == nil {
				return invalidf("there is a gradient of %q, which the job does not train", name)
			}
		}
		return nil
	}
}

func (k *call) writeGradient(name string, gradient any, d *definition, message *eddypb.ContributeRequest_Gradients) (err error) {
	typ := d.parameters[name]
	rows, isRows := gradient.(SparseRows)
	isSparse := slices.Contains(d.message.Spec.GetSparse(), name)
	if isRows && !isSparse {
		return invalidf("the gradient of %q has only some rows, but the job does not list it as sparse", name)
	}
	if !isRows {
		rows.Rows = gradient
	}
	if message.Values[name], err = k.write(rows.Rows, typ, "the gradient of", name); err != nil || !isSparse {
		return err
	}
	if !isRows {
		if rows.Indices, err = k.allRows(typ); err != nil {
			return err
		}
	}
	message.Indices[name], err = k.write(rows.Indices, tensor.Type{DType: tensor.I64}, "the indices of", name)
	return err
}

func (k *call) allRows(table tensor.Type) ([]int64, error) {
	if _, err := tensor.Count(table.Shape); err != nil || len(table.Shape) == 0 {
		return nil, malformedf("a sparse parameter has the type %v", table)
	}
	if err := k.admit(table.Shape[0]); err != nil {
		return nil, err
	}
	indices := make([]int64, table.Shape[0])
	for i := range indices {
		indices[i] = int64(i)
	}
	return indices, nil
}

// Contribute has the server find the gradient of a batch: the inputs that are not parameters. It returns once that is
// accepted into a round, which is before its step is done. A bad batch fails this call alone.
func (j *Job) Contribute(ctx context.Context, batch map[string]any, options ...ContributeOption) (Contribution, error) {
	return j.contribute(ctx, batchWriter(batch), options)
}

// ContributeGradients is [Job.Contribute] for gradients of your own, one for each trained parameter. That of a sparse
// parameter may be a [SparseRows].
func (j *Job) ContributeGradients(ctx context.Context, gradients map[string]any, options ...ContributeOption) (Contribution, error) {
	return j.contribute(ctx, gradientWriter(gradients), options)
}

func (j *Job) contribute(ctx context.Context, write contentWriter, options []ContributeOption) (Contribution, error) {
	k, err := j.begin(ctx)
	if err != nil {
		return Contribution{}, err
	}
	defer k.end()
	o, err := j.link.offer(k, write, options)
	if err != nil {
		return Contribution{}, err
	}
	trail, answer := &j.link.trail, &eddypb.Contribution{}
	if o.isTrailed {
		o.request.Previous = trail.latest()
	}
	if err := k.submit(eddypb.TrainingService_Contribute_FullMethodName, o.request, &o.request.Release, answer); err != nil {
		trail.heed(err, o.request.Previous)
		return Contribution{}, err
	}
	if o.isTrailed {
		trail.extend(answer)
	}
	return decodeContribution(answer), nil
}

// Step ends the open round with what it has, and returns once its step is done. Its only option is [WithRequestID].
func (j *Job) Step(ctx context.Context, options ...ContributeOption) (Contribution, error) {
	k, err := j.begin(ctx)
	if err != nil {
		return Contribution{}, err
	}
	o := apply(options)
	if err := checkApplies("Step", o.given); err != nil {
		return Contribution{}, err
	}
	id, err := o.id(k.connection)
	if err != nil {
		return Contribution{}, err
	}
	request := &eddypb.ChangeJobRequest{Name: j.link.name, RequestId: id, Previous: j.link.trail.latest()}
	var answer eddypb.Contribution
	if err := k.invoke(ctx, eddypb.TrainingService_StepJob_FullMethodName, request, &answer); err != nil {
		j.link.trail.heed(err, request.Previous)
		return Contribution{}, err
	}
	return decodeContribution(&answer), nil
}

// LastContribution returns the last to be accepted of those whose request ids start with prefix, or after a crash the
// last that survived. A job remembers its last 65,536; found is false if none of them is such.
func (j *Job) LastContribution(ctx context.Context, prefix string) (last Contribution, found bool, err error) {
	k, err := j.begin(ctx)
	if err != nil {
		return Contribution{}, false, err
	}
	request := &eddypb.FindContributionRequest{Job: j.link.name, RequestIdPrefix: prefix}
	var response eddypb.FindContributionResponse
	if err := k.invoke(ctx, eddypb.TrainingService_FindContribution_FullMethodName, request, &response); err != nil {
		return Contribution{}, false, err
	}
	j.link.trail.rewind(prefix, response.Contribution)
	if response.Contribution == nil {
		return Contribution{}, false, nil
	}
	return decodeContribution(response.Contribution), true, nil
}
