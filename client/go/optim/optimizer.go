// Package optim has the settings of a job's optimiser, which runs on the server.
//
// The formulas are PyTorch's, and a field that is left at zero has PyTorch's default. A parameter of a half type has a
// master copy in f32. A step whose loss, gradient or results are not finite changes nothing.
package optim

import (
	"errors"
	"math"
	"reflect"
	"slices"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/graph"
	"eddy.example/eddy/tensor"
)

// Zero stands for 0 in a field whose zero value means a default, as in AdamW{WeightDecay: optim.Zero}.
const Zero = math.SmallestNonzeroFloat64

// An Optimizer turns a step's mean gradient into new weights. It is an [SGD], [Adam], [AdamW], [Adagrad] or [Custom].
type Optimizer interface {
	encode() (*eddypb.Optimizer, error)
	firstState() map[string]tensor.Any
}

// Encode returns the optimiser's message, in which no_decay may still have patterns, and its first states.
func Encode(o Optimizer) (*eddypb.Optimizer, map[string]tensor.Any, error) {
	if isNil(o) {
		return nil, nil, errors.New("there is no optimiser")
	}
	message, err := o.encode()
	return message, o.firstState(), err
}

// SGD is gradient descent, with or without momentum.
type SGD struct {
	// LearningRate is by default 0.001.
	LearningRate float64
	Momentum     float64
	Nesterov     bool
	// WeightDecay times a parameter is added to its gradient.
	WeightDecay float64
	// NoDecay has the names or glob patterns of the parameters that WeightDecay does not apply to.
	NoDecay []string
	// Schedule, unless it is nil, gives a factor on the learning rate.
	Schedule Schedule
	// MaxGradientNorm, unless it is 0, is what the norm of all the gradients together is scaled down to.
	MaxGradientNorm float64
}

func (o SGD) encode() (*eddypb.Optimizer, error) {
	return finish(&eddypb.Optimizer{
		Rule:         &eddypb.Optimizer_Sgd_{Sgd: &eddypb.Optimizer_Sgd{Momentum: or(o.Momentum, 0), Nesterov: o.Nesterov}},
		LearningRate: or(o.LearningRate, 1e-3),
		WeightDecay:  or(o.WeightDecay, 0),
		NoDecay:      slices.Clone(o.NoDecay),
	}, o.Schedule, o.MaxGradientNorm)
}

// Adam scales each element's step by running means of its gradient and of the square of that.
type Adam struct {
	// LearningRate is by default 0.001.
	LearningRate float64
	// These are by default 0.9, 0.999 and 1e-8.
	Beta1, Beta2, Epsilon float64
	// The rest are as for [SGD].
	WeightDecay     float64
	NoDecay         []string
	Schedule        Schedule
	MaxGradientNorm float64
}

func (o Adam) encode() (*eddypb.Optimizer, error) { return o.encodeWith(false, 0) }

func (o Adam) encodeWith(decoupled bool, defaultDecay float64) (*eddypb.Optimizer, error) {
	return finish(&eddypb.Optimizer{
		Rule: &eddypb.Optimizer_Adam_{Adam: &eddypb.Optimizer_Adam{
			Beta1:     new(or(o.Beta1, 0.9)),
			Beta2:     new(or(o.Beta2, 0.999)),
			Epsilon:   new(or(o.Epsilon, 1e-8)),
			Decoupled: decoupled,
		}},
		LearningRate: or(o.LearningRate, 1e-3),
		WeightDecay:  or(o.WeightDecay, defaultDecay),
		NoDecay:      slices.Clone(o.NoDecay),
	}, o.Schedule, o.MaxGradientNorm)
}

// AdamW is [Adam] whose WeightDecay, by default 0.01, shrinks the weights and does not pass through the gradient.
type AdamW Adam

func (o AdamW) encode() (*eddypb.Optimizer, error) { return Adam(o).encodeWith(true, 0.01) }

// Adagrad divides each element's step by the root of the sum of the squares of its gradients.
type Adagrad struct {
	// LearningRate is by default 0.01.
	LearningRate float64
	// Epsilon is by default 1e-10.
	Epsilon float64
	// InitialAccumulator is what each sum starts from.
	InitialAccumulator float64
	// The rest are as for [SGD].
	WeightDecay     float64
	NoDecay         []string
	Schedule        Schedule
	MaxGradientNorm float64
}

func (o Adagrad) encode() (*eddypb.Optimizer, error) {
	return finish(&eddypb.Optimizer{
		Rule: &eddypb.Optimizer_Adagrad_{Adagrad: &eddypb.Optimizer_Adagrad{
			Epsilon:            new(or(o.Epsilon, 1e-10)),
			InitialAccumulator: or(o.InitialAccumulator, 0),
		}},
		LearningRate: or(o.LearningRate, 1e-2),
		WeightDecay:  or(o.WeightDecay, 0),
		NoDecay:      slices.Clone(o.NoDecay),
	}, o.Schedule, o.MaxGradientNorm)
}

// Custom is an update rule of your own.
type Custom struct {
	// Program may have any of these inputs:
	//
	//	"step"            i64[], which is 1 for the first update, and does not count those that were skipped
	//	"learning_rate"   f64[], as scheduled
	//	"parameter/NAME"  for a trained parameter, in f32 if that is of a half type
	//	"gradient/NAME"   the same; dense, and clipped
	//	"state/ANYTHING"  a tensor of static sizes: at first zeros, or its value if it is one of the program's Parameters
	//
	// It must have an output "parameter/NAME" for each trained parameter, and one for each of its states. The scalars
	// that it emits are metrics.
	Program *graph.Program
	// LearningRate is by default 1.
	LearningRate float64
	// The rest are as for [SGD].
	Schedule        Schedule
	MaxGradientNorm float64
}

func (o Custom) encode() (*eddypb.Optimizer, error) {
	if o.Program == nil || o.Program.Proto == nil {
		return nil, errors.New("a custom optimiser needs a program")
	}
	return finish(&eddypb.Optimizer{
		Rule:         &eddypb.Optimizer_Custom{Custom: o.Program.Proto},
		LearningRate: or(o.LearningRate, 1),
	}, o.Schedule, o.MaxGradientNorm)
}

func (SGD) firstState() map[string]tensor.Any     { return nil }
func (Adam) firstState() map[string]tensor.Any    { return nil }
func (AdamW) firstState() map[string]tensor.Any   { return nil }
func (Adagrad) firstState() map[string]tensor.Any { return nil }

func (o Custom) firstState() map[string]tensor.Any {
	if o.Program == nil {
		return nil
	}
	return o.Program.Parameters
}

// finish adds what all optimisers have.
func finish(message *eddypb.Optimizer, schedule Schedule, maxGradientNorm float64) (*eddypb.Optimizer, error) {
	if maxGradientNorm != 0 {
		message.MaxGradientNorm = new(or(maxGradientNorm, 0))
	}
	var err error
	if !isNil(schedule) {
		message.Schedule, err = schedule.encode()
	}
	return message, err
}

func or(given, byDefault float64) float64 {
	switch given {
	case 0:
		return byDefault
	case Zero:
		return 0
	}
	return given
}

func isNil(given any) bool {
	value := reflect.ValueOf(given)
	return given == nil || value.Kind() == reflect.Pointer && value.IsNil()
}
