package optim

import (
	"errors"
	"slices"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/graph"
)

// A Schedule gives a factor on the learning rate, by the number of steps that are done. It is a [Constant], [Cosine],
// [Linear], [Exponential], [Piecewise] or [CustomSchedule].
//
// Each has WarmupSteps. Step i of those, counted from 1, has the factor i / WarmupSteps, and the curve counts from
// their end.
type Schedule interface {
	encode() (*eddypb.Schedule, error)
}

// Constant is 1, after the warm-up.
type Constant struct {
	WarmupSteps int64
}

func (s Constant) encode() (*eddypb.Schedule, error) {
	return &eddypb.Schedule{WarmupSteps: s.WarmupSteps}, nil
}

// Cosine is half a wave from 1 to FinalFactor in so many steps, and constant from then on.
type Cosine struct {
	Steps       int64
	FinalFactor float64
	WarmupSteps int64
}

func (s Cosine) encode() (*eddypb.Schedule, error) {
	curve := &eddypb.Schedule_Decay{Steps: s.Steps, FinalFactor: s.FinalFactor}
	return &eddypb.Schedule{WarmupSteps: s.WarmupSteps, Curve: &eddypb.Schedule_Cosine{Cosine: curve}}, nil
}

// Linear is a line from 1 to FinalFactor in so many steps, and constant from then on.
type Linear struct {
	Steps       int64
	FinalFactor float64
	WarmupSteps int64
}

func (s Linear) encode() (*eddypb.Schedule, error) {
	curve := &eddypb.Schedule_Decay{Steps: s.Steps, FinalFactor: s.FinalFactor}
	return &eddypb.Schedule{WarmupSteps: s.WarmupSteps, Curve: &eddypb.Schedule_Linear{Linear: curve}}, nil
}

// Exponential shrinks by Factor in every so many steps: smoothly, or with Staircase at their end.
type Exponential struct {
	Steps       int64
	Factor      float64
	Staircase   bool
	WarmupSteps int64
}

func (s Exponential) encode() (*eddypb.Schedule, error) {
	curve := &eddypb.Schedule_Exponential{Steps: s.Steps, Factor: s.Factor, Staircase: s.Staircase}
	return &eddypb.Schedule{WarmupSteps: s.WarmupSteps, Curve: &eddypb.Schedule_Exponential_{Exponential: curve}}, nil
}

// Piecewise is 1 at first, and Factors[i] once Boundaries[i] steps are done. The boundaries rise.
type Piecewise struct {
	Boundaries  []int64
	Factors     []float64
	WarmupSteps int64
}

func (s Piecewise) encode() (*eddypb.Schedule, error) {
	curve := &eddypb.Schedule_Piecewise{Boundaries: slices.Clone(s.Boundaries), Factors: slices.Clone(s.Factors)}
	return &eddypb.Schedule{WarmupSteps: s.WarmupSteps, Curve: &eddypb.Schedule_Piecewise_{Piecewise: curve}}, nil
}

// CustomSchedule is a curve of your own.
type CustomSchedule struct {
	// Program has one input, an i64[] of the steps done, and one output, a floating-point scalar.
	Program     *graph.Program
	WarmupSteps int64
}

func (s CustomSchedule) encode() (*eddypb.Schedule, error) {
	if s.Program == nil || s.Program.Proto == nil || len(s.Program.Parameters) > 0 {
		return nil, errors.New("a custom schedule needs a program, without parameters")
	}
	return &eddypb.Schedule{WarmupSteps: s.WarmupSteps, Curve: &eddypb.Schedule_Custom{Custom: s.Program.Proto}}, nil
}
