package eddy

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"eddy.example/eddy/eddypb"
)

// A WeightSource is a [*Job], for its latest weights, or a [*Snapshot]. A call sees one whole step, never half an
// update, and on a job first waits for the step of any round that is complete.
type WeightSource interface {
	// Weights returns the parameters. It takes the options [KeepResident] and [Only].
	Weights(ctx context.Context, options ...CallOption) (Weights, error)
	encodeSource(*call) (*eddypb.WeightSource, error)
}

// Weights are tensors of a job, by name, as they were after one step.
type Weights struct {
	Step   int64
	Values map[string]any
}

func (k *call) writeWeightSource(source WeightSource) (*eddypb.WeightSource, error) {
	if value := reflect.ValueOf(source); source == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil, notMade("source of the weights")
	}
	return source.encodeSource(k)
}

func (j *Job) encodeSource(k *call) (*eddypb.WeightSource, error) {
	if j == nil || j.link == nil {
		return nil, notMade("job")
	}
	if j.link.conn != k.connection {
		return nil, invalidf("the job belongs to another client")
	}
	return &eddypb.WeightSource{Kind: &eddypb.WeightSource_Job{Job: j.link.name}}, nil
}

// Weights returns the latest parameters. It takes the options [KeepResident] and [Only].
func (j *Job) Weights(ctx context.Context, options ...CallOption) (Weights, error) {
	k, err := j.begin(ctx)
	if err != nil {
		return Weights{}, err
	}
	d, err := j.link.defined(ctx)
	if err != nil {
		return Weights{}, err
	}
	return k.parameters(j, d, apply(options))
}

// OptimizerState returns the optimiser's states and master copies, by the names that [JobSpec] takes. It takes the
// option [KeepResident].
func (j *Job) OptimizerState(ctx context.Context, options ...CallOption) (Weights, error) {
	k, err := j.begin(ctx)
	if err != nil {
		return Weights{}, err
	}
	o := apply(options)
	if err := checkApplies("OptimizerState", o.given); err != nil {
		return Weights{}, err
	}
	return k.weights(j, &eddypb.GetWeightsRequest{OptimizerState: true}, o)
}

func (k *call) parameters(source WeightSource, d *definition, o callOptions) (Weights, error) {
	if err := checkApplies("Weights", o.given, "Only"); err != nil {
		return Weights{}, err
	}
	request := &eddypb.GetWeightsRequest{}
	if o.has("Only") {
		if len(o.names) == 0 {
			return Weights{}, invalidf("Only needs at least one name")
		}
		var err error
		if request.Names, err = matching(o.names, slices.Sorted(maps.Keys(d.parameters)), "Only"); err != nil {
			return Weights{}, err
		}
	}
	return k.weights(source, request, o)
}

func (k *call) weights(source WeightSource, request *eddypb.GetWeightsRequest, o callOptions) (_ Weights, err error) {
	defer k.end()
	if request.Weights, err = source.encodeSource(k); err != nil {
		return Weights{}, err
	}
	if request.Options, err = o.encode(false); err != nil {
		return Weights{}, err
	}
	var response eddypb.GetWeightsResponse
	err = k.invokeReleasing(k.ctx, eddypb.TrainingService_GetWeights_FullMethodName, request, &request.Options.Release, &response)
	if err != nil {
		return Weights{}, err
	}
	values, err := k.read(response.Values, o.resident)
	if err != nil {
		return Weights{}, err
	}
	if len(values) != len(response.Names) {
		return Weights{}, malformedf("it has %d weights, and %d names", len(values), len(response.Names))
	}
	weights := Weights{response.Step, make(map[string]any, len(values))}
	for i, name := range response.Names {
		weights.Values[name] = values[i]
	}
	return weights, nil
}

// A Snapshot pins the weights of one step, so that many calls see the same. It stays usable if its job is deleted.
type Snapshot struct {
	Step int64

	lease      *lease
	definition *definition
}

func (s *Snapshot) held() *lease {
	if s == nil {
		return nil
	}
	return s.lease
}

// Snapshot pins the current weights.
func (j *Job) Snapshot(ctx context.Context) (*Snapshot, error) {
	k, err := j.begin(ctx)
	if err != nil {
		return nil, err
	}
	d, err := j.link.defined(ctx)
	if err != nil {
		return nil, err
	}
	request := &eddypb.SnapshotJobRequest{Name: j.link.name, RequestId: newRequestID()}
	var snapshot eddypb.Snapshot
	if err := k.invokeReleasing(ctx, eddypb.TrainingService_SnapshotJob_FullMethodName, request, &request.Release, &snapshot); err != nil {
		return nil, err
	}
	l, err := k.adopt(snapshot.Handle)
	if err != nil {
		return nil, err
	}
	return &Snapshot{Step: snapshot.Step, lease: l, definition: d}, nil
}

func (s *Snapshot) encodeSource(k *call) (*eddypb.WeightSource, error) {
	handle, err := k.hold(s.held())
	if err != nil {
		return nil, errorf(err.Code, err.Reason, "the snapshot: %s", err.Message)
	}
	return &eddypb.WeightSource{Kind: &eddypb.WeightSource_Snapshot{Snapshot: handle}}, nil
}

// Weights returns the parameters. It takes the options [KeepResident] and [Only].
func (s *Snapshot) Weights(ctx context.Context, options ...CallOption) (Weights, error) {
	k, err := s.held().begin(ctx, "snapshot")
	if err != nil {
		return Weights{}, err
	}
	return k.parameters(s, s.definition, apply(options))
}

// Release frees the weights, once the calls that were given them have ended. Repeats do nothing.
func (s *Snapshot) Release(ctx context.Context) error { return s.held().release(ctx, "snapshot") }
