package eddy

import (
	"slices"

	"eddy.example/eddy/eddypb"
)

// A CallOption is a setting of a call that executes a program, or reads weights. One that does not apply to its call is
// an error.
type CallOption func(*callOptions)

type callOptions struct {
	// The names of those that not every call takes.
	given      []string
	resident   bool
	tier       Tier
	profile    bool
	numerics   bool
	weights    WeightSource
	cotangents []any
	retain     bool
	names      []string
}

func callOption(name string, set func(*callOptions)) CallOption {
	return func(o *callOptions) {
		o.given = append(o.given, name)
		set(o)
	}
}

// checkApplies fails if an option was given that is not among those that a method takes.
func checkApplies(method string, given []string, takes ...string) error {
	for _, name := range given {
		if !slices.Contains(takes, name) {
			return invalidf("%s does not take the option %s", method, name)
		}
	}
	return nil
}

// KeepResident leaves the results on the server, and returns each as a [*Resident].
func KeepResident() CallOption { return func(o *callOptions) { o.resident = true } }

// A Tier says which code runs. The results have the same bits, except for those of a NaN.
type Tier int

// The tiers.
const (
	// TierAuto uses what has been compiled in the background by now, and never waits for the compiler.
	TierAuto Tier = iota
	// TierInterpreted uses only precompiled kernels.
	TierInterpreted
	// TierCompiled waits until all that the call runs is compiled.
	TierCompiled
)

// WithTier chooses the code that executes a program.
func WithTier(tier Tier) CallOption {
	return callOption("WithTier", func(o *callOptions) { o.tier = tier })
}

// WithProfile times each op, which slows small ones, and sets [Result.Profile].
func WithProfile() CallOption {
	return callOption("WithProfile", func(o *callOptions) { o.profile = true })
}

// CheckNumerics has a call fail with [ErrNotFinite] at its first NaN or new infinity. The error names the op, its source
// line and the trips of the loops around it. It slows the call, and does not change the results.
func CheckNumerics() CallOption {
	return callOption("CheckNumerics", func(o *callOptions) { o.numerics = true })
}

// WithWeights gives the weights of one step of a job to the inputs of their names, unless the call supplies those
// itself, and sets [Result.Step]. It is not for Backward, which has the weights of its Forward.
func WithWeights(source WeightSource) CallOption {
	return callOption("WithWeights", func(o *callOptions) { o.weights = source })
}

// WithCotangents gives ValueAndGrad one for each output, as [Saved.Backward] takes them.
func WithCotangents(cotangents ...any) CallOption {
	return callOption("WithCotangents", func(o *callOptions) { o.cotangents = cotangents })
}

// Retain has Backward keep its saved state, for another.
func Retain() CallOption { return callOption("Retain", func(o *callOptions) { o.retain = true }) }

// Only has [Job.Weights] or [Snapshot.Weights] return just the parameters that these names or glob patterns match.
func Only(names ...string) CallOption {
	return callOption("Only", func(o *callOptions) { o.names = append(o.names, names...) })
}

func (o *callOptions) has(name string) bool { return slices.Contains(o.given, name) }

// encode gives a request id only to a call that needs one, since the server keeps the answers to those.
func (o *callOptions) encode(changesState bool) (*eddypb.CallOptions, error) {
	if o.tier < TierAuto || o.tier > TierCompiled {
		return nil, invalidf("%d is not a tier", o.tier)
	}
	message := &eddypb.CallOptions{
		Resident: o.resident, Tier: eddypb.CallOptions_Tier(o.tier), Profile: o.profile, CheckNumerics: o.numerics,
	}
	if changesState || o.resident {
		message.RequestId = newRequestID()
	}
	return message, nil
}
