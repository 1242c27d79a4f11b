package graph

import (
	"errors"
	"fmt"
	"slices"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/tensor"
)

// A Pullback returns the gradient of each primal, for a cotangent of each output. A cotangent that is nil is absent, and
// adds nothing even where its output's slope is infinite. It may be called any number of times, also in loops.
type Pullback func(cotangents ...Operand) []Value

// VJP runs f once on floating-point primals, and returns its outputs and their pullback. What else f uses is a constant
// for this gradient. Gradients nest, to any order.
func (b *Builder) VJP(f func(primals []Value) []Value, primals ...Operand) ([]Value, Pullback) {
	operands := b.primals("vjp", primals)
	if len(primals) == 0 {
		b.fail("vjp", errors.New("there is no primal"))
	}
	var outputs []Value
	if op := (&eddypb.Op{Name: "vjp"}); b.has("vjp", f == nil) {
		outputs = b.add(op, operands, b.region(op, typesOf(operands), f))
	}
	return slices.Clone(outputs), func(cotangents ...Operand) []Value {
		var seeded, given []Value
		if len(cotangents) != len(outputs) {
			b.fail("pullback", fmt.Errorf("there are %d outputs, but %d cotangents", len(outputs), len(cotangents)))
			cotangents = nil
		}
		for i, cotangent := range cotangents {
			if cotangent != nil {
				seeded = append(seeded, b.primals("pullback", []Operand{outputs[i]})...)
				given = append(given, b.operand("pullback", cotangent, outputs[i].DType()))
			}
		}
		if len(seeded) == 0 {
			b.fail("pullback", errors.New("all the cotangents are absent"))
		}
		b.requireKinds("pullback", "the cotangents", typesOf(given), typesOf(seeded))
		return b.add(&eddypb.Op{Name: "pullback"}, append(seeded, given...), gradientTypes(typesOf(operands)))
	}
}

// ValueAndGrad returns the floating-point scalar that f gives, and its gradient in each primal.
func (b *Builder) ValueAndGrad(f func(primals []Value) Value, primals ...Operand) (Value, []Value) {
	if !b.has("vjp", f == nil) {
		return Value{}, make([]Value, len(primals))
	}
	outputs, pullback := b.VJP(func(primals []Value) []Value { return []Value{f(primals)} }, primals...)
	if typ := outputs[0].Type(); !sameKind(typ, tensor.Type{DType: typ.DType}) || !typ.DType.IsFloat() {
		b.fail("vjp", fmt.Errorf("the function must return a floating-point scalar, but returns %v", typ))
	}
	return outputs[0], pullback(1)
}

// Grad is [Builder.ValueAndGrad] without the value.
func (b *Builder) Grad(f func(primals []Value) Value, primals ...Operand) []Value {
	_, gradients := b.ValueAndGrad(f, primals...)
	return gradients
}

// CustomVJP returns the outputs of forward, and gives them a gradient rule of your own. Backward gets the residuals and
// a cotangent for each floating-point output, and returns a gradient for each primal.
func (b *Builder) CustomVJP(
	forward func(primals []Value) (outputs, residuals []Value),
	backward func(residuals, cotangents []Value) []Value,
	primals ...Operand,
) []Value {
	const name = "custom_vjp"
	operands := b.primals(name, primals)
	if !b.has(name, forward == nil) {
		return nil
	}
	op, count := &eddypb.Op{Name: name}, 0
	types := b.region(op, typesOf(operands), func(primals []Value) []Value {
		outputs, residuals := forward(primals)
		count = len(outputs)
		return slices.Concat(outputs, residuals)
	})
	outputs, kept := types[:count], len(types)-count
	floats := slices.DeleteFunc(slices.Clone(outputs), func(t tensor.Type) bool { return b.err == nil && !t.DType.IsFloat() })
	if b.has(name, backward == nil) {
		rule := func(all []Value) []Value { return backward(all[:kept:kept], all[kept:]) }
		gradients := b.region(op, slices.Concat(types[count:], gradientTypes(floats)), rule)
		b.requireKinds(name, "the gradients", gradients, typesOf(operands))
	}
	return b.add(op, operands, outputs)
}

// Checkpoint returns the values of f. A gradient keeps only what f uses from outside, and runs it again.
func (b *Builder) Checkpoint(f func() []Value) []Value {
	op := &eddypb.Op{Name: "checkpoint"}
	if !b.has(op.Name, f == nil) {
		return nil
	}
	return b.add(op, nil, b.region(op, nil, func([]Value) []Value { return f() }))
}

func (b *Builder) primals(op string, given []Operand) []Value {
	values := b.operands(op, given)
	for _, value := range values {
		if !value.DType().IsFloat() {
			b.fail(op, fmt.Errorf("only floats have a gradient, and this is %v", value))
		}
	}
	return values
}

// A gradient array admits elements of any size.
func gradientTypes(types []tensor.Type) []tensor.Type {
	for i, typ := range types {
		if typ.Depth > 0 {
			types[i] = withoutSizes(typ)
		}
	}
	return types
}
