package eddy

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/wire"
	"google.golang.org/protobuf/proto"
)

// A Result is what a program gave. Each way of executing sets only some of its fields.
type Result struct {
	// Outputs is set by all but Backward.
	Outputs []any
	// Gradients is set by Backward and ValueAndGrad, by the names of the inputs. A sparse one is a [SparseRows].
	Gradients map[string]any
	// Saved is set by Forward.
	Saved *Saved
	// Step is that of the weights, for a call [WithWeights].
	Step int64
	// Profile is set by a call [WithProfile].
	Profile *Profile

	outputs []Port
}

// Output returns the output of this name, or nil if there is none.
func (r *Result) Output(name string) any {
	if r == nil {
		return nil
	}
	i := slices.IndexFunc(r.outputs, func(port Port) bool { return port.Name == name })
	if i < 0 || i >= len(r.Outputs) {
		return nil
	}
	return r.Outputs[i]
}

// An Event is one of a stream's emits, or its end.
//
// A method that returns a stream reads nothing yet. Each loop over the stream makes the call anew, with the inputs and
// the options as they are then, so do not change or release those until the loop has ended.
//
// The last thing that a stream yields is an event with a Result, or else an error. A stream is repeated for an
// unavailable server only before its first event; if the first attempt had finished and changed state, the repeat has
// its result but not its emits.
//
// Leaving the loop cancels the call, and frees the emits and the results that have arrived unread. One that is still on
// its way, and is resident or too large for a message, stays on the server until its lease ends.
type Event struct {
	// Name and Value are those of an emit. The value is never resident.
	Name  string
	Value any
	// Result is nil for an emit.
	Result *Result
}

// An execution is a request to execute a program, which can be sent in either form.
type execution struct {
	*call
	unaryMethod, streamMethod string
	request                   proto.Message
	options                   *eddypb.CallOptions
	// What the results must have.
	outputs []Port
	// If gradients are due, or a saved state.
	differentiates, saves *splitShape
	// A saved state that success uses up.
	consumes *lease
}

// A preparation begins an execution's call, and writes its request.
type preparation func(*execution) error

func execute(prepare preparation) (*Result, error) {
	var e execution
	defer e.finish()
	if err := prepare(&e); err != nil {
		return nil, err
	}
	var results eddypb.Results
	if err := e.submit(e.unaryMethod, e.request, &e.options.Release, &results); err != nil {
		return nil, err
	}
	return e.result(&results)
}

func (e *execution) finish() {
	if e.call != nil {
		e.end()
	}
}

// errStopped ends a stream whose reader has left.
var errStopped = &Error{Message: "the loop has ended"}

func stream(prepare preparation) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		var e execution
		defer e.finish()
		var result *Result
		err := prepare(&e)
		if err == nil {
			result, err = e.stream(func(emit Event) bool { return yield(emit, nil) })
		}
		if !errors.Is(err, errStopped) {
			yield(Event{Result: result}, err)
		}
	}
}

func (e *execution) stream(yield func(Event) bool) (*Result, error) {
	// A stream may last long before it shows that the server has its request, so releases do not ride on it.
	if err := e.flush(e.ctx); err != nil {
		return nil, err
	}
	var results *eddypb.Results
	var last *eddypb.Event
	hasEmitted := false
	each := func(event *eddypb.Event) error {
		if results != nil {
			return nil
		}
		if last, results = event, event.GetResults(); event.GetEmit() == nil {
			return nil
		}
		values, err := e.read([]*eddypb.Value{event.GetEmit().GetValue()}, false)
		if err != nil {
			return err
		}
		if hasEmitted = true; !yield(Event{Name: event.GetEmit().GetName(), Value: values[0]}) {
			return errStopped
		}
		return e.check(e.ctx)
	}
	err := e.retry(e.ctx, e.streamMethod, func() error {
		err := receiveOrDiscard(e.ctx, e.connection, e.streamMethod, e.request, each, e.discard)
		switch {
		case results != nil:
			return nil
		case err == nil:
			later := wire.RequireKnown(last, "the event with which a stream ended")
			return unreadable(cmp.Or(later, errors.New("a stream ended without results")))
		case hasEmitted:
			return e.translate(e.ctx, e.streamMethod, err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return e.result(results)
}

// discard frees the handles of an event that nobody will read.
func (e *execution) discard(event *eddypb.Event) {
	results := event.GetResults()
	if results != nil && e.consumes != nil {
		e.consumes.forget()
	}
	handles := []string{event.GetEmit().GetValue().GetRemote().GetHandle(), results.GetSaved().GetHandle()}
	for _, value := range slices.Concat(results.GetOutputs(), results.GetGradients(), results.GetGradientIndices()) {
		handles = append(handles, value.GetRemote().GetHandle())
	}
	e.keeper.putBack(slices.DeleteFunc(handles, func(handle string) bool { return handle == "" }))
}

func (e *execution) result(message *eddypb.Results) (*Result, error) {
	if e.consumes != nil {
		e.consumes.forget()
	}
	result := &Result{Step: message.GetStep(), outputs: e.outputs}
	var savedErr error
	if e.saves != nil {
		result.Saved, savedErr = e.newSaved(message.GetSaved(), e.saves)
	}
	messages := message.Outputs
	var wrt, sparse []string
	if e.differentiates != nil {
		wrt, sparse = e.differentiates.wrt, e.differentiates.sparse
		messages = slices.Concat(messages, message.Gradients, message.GradientIndices)
	}
	values, err := e.read(messages, e.options.Resident)
	switch {
	case err != nil:
	case savedErr != nil:
		err = savedErr
	case len(message.Outputs) != len(e.outputs) || len(message.Gradients) != len(wrt) || len(message.GradientIndices) != len(sparse):
		err = malformedf("it has the wrong number of results")
	case e.options.Profile:
		result.Profile, err = decodeProfile(message.Profile)
	}
	if err != nil {
		if result.Saved != nil {
			result.Saved.lease.drop()
		}
		return nil, err
	}

	if count := len(e.outputs); count > 0 {
		result.Outputs, values = values[:count:count], values[count:]
	}
	if e.differentiates != nil {
		result.Gradients = make(map[string]any, len(wrt))
		for i, name := range wrt {
			result.Gradients[name] = values[i]
		}
		for i, name := range sparse {
			result.Gradients[name] = SparseRows{Indices: values[len(wrt)+i], Rows: result.Gradients[name]}
		}
	}
	return result, nil
}

// writeInputs does what is alike for all calls that start from a program's inputs.
func (e *execution) writeInputs(
	inputs map[string]any, of *signature, o *callOptions,
) (messages map[string]*eddypb.Value, weights *eddypb.WeightSource, err error) {
	e.outputs = of.outputs
	if e.options, err = o.encode(e.saves != nil); err != nil {
		return nil, nil, err
	}
	if o.has("WithWeights") {
		if weights, err = e.writeWeightSource(o.weights); err != nil {
			return nil, nil, err
		}
	}
	messages, err = e.writeAll(inputs, of.inputs, "the input")
	return messages, weights, err
}
