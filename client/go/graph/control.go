package graph

import (
	"errors"
	"fmt"
	"slices"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/wire"
	"eddy.example/eddy/tensor"
)

// region has write fill a new region of the op's, and returns the types of the region's results. It is called even after
// a mistake, since only it knows how many results the caller expects.
func (b *Builder) region(op *eddypb.Op, arguments []tensor.Type, write func([]Value) []Value) []tensor.Type {
	op.Regions = append(op.Regions, b.enter())
	defer b.leave()
	in := b.current()
	values := make([]Value, len(arguments))
	in.message.Arguments = make([]*eddypb.Definition, len(arguments))
	for i, typ := range arguments {
		values[i], in.message.Arguments[i] = b.define(in, typ)
	}
	results := write(values)
	for _, result := range results {
		b.fail(op.Name, b.checkScope(result))
	}
	in.message.Results = ids(results)
	return typesOf(results)
}

func typesOf(values []Value) []tensor.Type {
	types := make([]tensor.Type, len(values))
	for i, value := range values {
		types[i] = value.Type()
	}
	return types
}

// has reports whether none of the op's functions is nil.
func (b *Builder) has(op string, areNil ...bool) bool {
	if slices.Contains(areNil, true) {
		b.fail(op, errors.New("a function is nil"))
		return false
	}
	return true
}

func (b *Builder) requireScalar(op, what string, value Value, dtype tensor.DType) {
	if wanted := (tensor.Type{DType: dtype}); !sameKind(value.Type(), wanted) {
		b.fail(op, fmt.Errorf("%s must be %v, but is %v", what, wanted, value))
	}
}

func (b *Builder) requireKinds(op, what string, got, wanted []tensor.Type) {
	if !slices.EqualFunc(got, wanted, sameKind) {
		b.fail(op, fmt.Errorf("%s must be like %v in number, dtype and rank, but are %v", what, wanted, got))
	}
}

// If returns the values of one of two branches, by a scalar bool. The other is not run, and adds nothing to a gradient.
// Their values may differ in their sizes.
func (b *Builder) If(predicate Operand, ifTrue, ifFalse func() []Value) []Value {
	return b.branch("if", "the predicate", predicate, tensor.Bool, []func() []Value{ifTrue, ifFalse})
}

// Switch is like [Builder.If] for any number of branches, by an i64[].
func (b *Builder) Switch(index Operand, branches ...func() []Value) []Value {
	if len(branches) == 0 {
		b.fail("switch", errors.New("there is no branch"))
	}
	return b.branch("switch", "the index", index, tensor.I64, branches)
}

func (b *Builder) branch(name, what string, selector Operand, dtype tensor.DType, branches []func() []Value) []Value {
	chooser := b.operand(name, selector, dtype)
	b.requireScalar(name, what, chooser, dtype)
	op := &eddypb.Op{Name: name}
	var joint []tensor.Type
	for i, branch := range branches {
		if !b.has(name, branch == nil) {
			continue
		}
		types := b.region(op, nil, func([]Value) []Value { return branch() })
		if i > 0 {
			b.requireKinds(name, fmt.Sprintf("the values of branch %d", i), types, joint)
		}
		if i == 0 || b.err != nil && len(types) > len(joint) {
			joint = types
		}
		for j := 0; j < len(joint) && b.err == nil; j++ {
			if !slices.Equal(joint[j].Shape, types[j].Shape) {
				joint[j] = withoutSizes(joint[j])
			}
		}
	}
	return b.add(op, []Value{chooser}, joint)
}

// While replaces the state by what step returns for as long as more gives true, and returns the last. Each part keeps
// its dtype and rank, so a float that is to be f64 must start as [Builder.Scalar]. Its sizes may change.
func (b *Builder) While(more func(state []Value) Value, step func(state []Value) []Value, state ...Operand) []Value {
	first := b.operands("while", state)
	if !b.has("while", more == nil, step == nil) {
		return first
	}
	types := typesOf(first)
	for i, typ := range types {
		types[i] = withoutSizes(typ)
	}
	op := &eddypb.Op{Name: "while"}
	b.region(op, types, func(state []Value) []Value {
		verdict := more(state)
		b.requireScalar("while", "the condition", verdict, tensor.Bool)
		return []Value{verdict}
	})
	b.requireKinds("while", "the values that the step returns", b.region(op, types, step), types)
	for _, index := range op.Regions {
		for i, argument := range b.program.Regions[index].Arguments {
			if first[i].varies {
				argument.Type = wire.EncodeType(types[i])
			}
		}
	}
	return b.add(op, first, types)
}

// Varying marks the first state of a loop whose step would not be well-formed with its first sizes. The server
// otherwise starts from those, and finds out by itself which of them change.
func Varying(first Value) Value {
	first.varies = true
	return first
}

// For is [Builder.While] with a counter, which goes from start up to end.
func (b *Builder) For(start, end Operand, step func(i Value, state []Value) []Value, state ...Operand) []Value {
	first, limit := b.operand("while", start, tensor.I64), b.operand("while", end, tensor.I64)
	b.requireScalar("while", "the start", first, tensor.I64)
	b.requireScalar("while", "the end", limit, tensor.I64)
	if !b.has("while", step == nil) {
		return make([]Value, len(state))
	}
	more := func(all []Value) Value { return b.Less(all[0], limit) }
	counted := func(all []Value) []Value {
		types, next := typesOf(all[1:]), step(all[0], all[1:])
		b.requireKinds("while", "the values that the step returns", typesOf(next), types)
		return append([]Value{b.Add(all[0], 1)}, next...)
	}
	return b.While(more, counted, append([]Operand{first}, state...)...)[1:]
}
