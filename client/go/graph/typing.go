package graph

import (
	"fmt"
	"slices"

	"eddy.example/eddy/tensor"
)

const unknown = tensor.Unknown

// typing is what a type rule sees. The builder follows static sizes only, and leaves all else to the server.
type typing struct {
	// Without the sizes.
	operands []tensor.Type
	sizes    []int
	// How many of the sizes are the constant -1.
	openSizes int
	settings  attributes
	dtype     tensor.DType
	err       error
}

// require notes a mistake in sizes unless the condition holds. It reports whether there has been none.
func (op *typing) require(holds bool, format string, arguments ...any) bool {
	if !holds && op.err == nil {
		op.err = fmt.Errorf("%w: %s", tensor.ErrShape, fmt.Sprintf(format, arguments...))
	}
	return op.err == nil
}

// shape returns a copy.
func (op *typing) shape(operand int) []int { return slices.Clone(op.operands[operand].Shape) }

func (op *typing) gives(shape []int) []tensor.Type {
	return []tensor.Type{{DType: op.dtype, Shape: shape}}
}

// axis returns the attribute of that name, as an axis of an operand.
func (op *typing) axis(operand int) int {
	return op.axes([]int{op.settings["axis"].(int)}, operand)[0]
}

// axes counts them from the start. After a mistake they may not be used as indices.
func (op *typing) axes(given []int, operand int) []int {
	rank := len(op.operands[operand].Shape)
	axes := make([]int, len(given))
	for i, axis := range given {
		op.require(-rank <= axis && axis < rank, "%v has no axis %d", op.operands[operand], axis)
		if axes[i] = axis; axis < 0 {
			axes[i] += rank
		}
		op.require(!slices.Contains(axes[:i], axes[i]), "axis %d is named twice", axis)
	}
	return axes
}

// list returns an attribute that has so many numbers, none below least; if it is not set, all are that.
func (op *typing) list(name string, length, least int) []int {
	given, isSet := op.settings[name].([]int)
	tooSmall := func(x int) bool { return x < least }
	if isSet && op.require(len(given) == length && !slices.ContainsFunc(given, tooSmall), "%s needs %d numbers of at least %d, but is %v", name, length, least, given) {
		return given
	}
	return slices.Repeat([]int{least}, length)
}

func (op *typing) requireShape(got, wanted []int, what string) bool {
	return op.require(slices.EqualFunc(got, wanted, mayEqual), "%s must have shape %s, but has %s", what, show(wanted), show(got))
}

func (op *typing) broadcast(types ...tensor.Type) []int {
	var joint []int
	for _, typ := range types {
		joint = append(slices.Repeat([]int{1}, max(len(typ.Shape)-len(joint), 0)), joint...)
		tail := joint[len(joint)-len(typ.Shape):]
		for axis, size := range typ.Shape {
			op.require(size == 1 || tail[axis] == 1 || mayEqual(size, tail[axis]), "%v do not broadcast", types)
			if tail[axis] == 1 || size != 1 && size != unknown {
				tail[axis] = size
			}
		}
	}
	return joint
}

func mayEqual(a, b int) bool { return a == b || a == unknown || b == unknown }

func show(shape []int) string {
	return tensor.Type{DType: tensor.I8, Shape: shape}.String()[len("i8"):]
}

func sum(a, b int) int {
	if a == unknown || b == unknown {
		return unknown
	}
	return a + b
}

// product is unknown also if it is too large.
func product(sizes []int) int {
	count, err := tensor.Count(sizes)
	if err != nil {
		return unknown
	}
	return count
}

// sameKind reports whether two types differ at most in their sizes.
func sameKind(a, b tensor.Type) bool {
	return a.DType == b.DType && a.Depth == b.Depth && len(a.Shape) == len(b.Shape)
}

func elementOf(array tensor.Type) tensor.Type {
	array.Depth--
	return array
}

// withoutSizes keeps only the kind.
func withoutSizes(t tensor.Type) tensor.Type {
	return tensor.Type{DType: t.DType, Shape: slices.Repeat([]int{unknown}, len(t.Shape)), Depth: t.Depth}
}
