package graph

import (
	"bytes"
	"errors"
	"fmt"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/wire"
	"eddy.example/eddy/tensor"
)

// An Operand is a [Value], or what becomes a constant: a [tensor.Tensor], a Go number or a bool. A number takes the
// dtype that its place calls for, and must fit it. Where nothing does, an integer is i64 and a float f32. A
// [tensor.Float16] or a [tensor.BFloat16] is a scalar of its own dtype.
type Operand = any

// Operands converts a slice, such as a []Value or a []int, for a method that takes any number of operands:
//
//	b.Concat(0, graph.Operands(parts)...)
func Operands[T any](all []T) []Operand {
	operands := make([]Operand, len(all))
	for i, each := range all {
		operands[i] = each
	}
	return operands
}

// Scalar adds a constant of this dtype.
func (b *Builder) Scalar(dtype tensor.DType, number any) Value {
	number = widen(number)
	if _, isNumber := wire.NumberDType(number); !isNumber || !dtype.IsValid() {
		b.fail("constant", fmt.Errorf("cannot make a scalar of %v from %T", dtype, number))
	}
	return b.operand("constant", number, dtype)
}

// widen returns a half as a Go number, and anything else as it is.
func widen(given Operand) Operand {
	switch half := given.(type) {
	case tensor.Float16:
		return half.Float32()
	case tensor.BFloat16:
		return half.Float32()
	}
	return given
}

// Zeros adds a tensor of zeros, which takes no memory.
func (b *Builder) Zeros(dtype tensor.DType, sizes ...Operand) Value {
	return b.Broadcast(b.Scalar(dtype, 0), sizes...)
}

// Sizes returns the size of each axis, as [Builder.Reshape] and others take them.
func (b *Builder) Sizes(x Value) []Operand {
	sizes := make([]Operand, x.Rank())
	for axis := range sizes {
		sizes[axis] = b.Size(x, axis)
	}
	return sizes
}

func (b *Builder) operands(op string, all []Operand) []Value {
	values := make([]Value, len(all))
	for i, each := range all {
		values[i] = b.operand(op, each, 0)
	}
	return values
}

// operand returns a value that is in scope, or after a mistake the zero Value. A number takes dtype, unless that is 0.
func (b *Builder) operand(op string, given Operand, dtype tensor.DType) Value {
	value, isValue := given.(Value)
	if isValue {
		b.fail(op, b.checkScope(value))
	} else if message, err := encodeConstant(given, dtype); err != nil {
		b.fail(op, err)
	} else {
		value = b.constant(message)
	}
	if b.err != nil {
		return Value{}
	}
	return value
}

func (b *Builder) checkScope(value Value) error {
	switch {
	case value.node == nil:
		return errors.New("an operand is the zero Value")
	case value.node.region.builder != b:
		return fmt.Errorf("%w: this %v belongs to another builder", ErrScope, value)
	case value.node.region.closed:
		return fmt.Errorf("%w: this %v was made within a branch, a loop or a function; return it from there", ErrScope, value)
	}
	return nil
}

func (b *Builder) constant(message *eddypb.Tensor) Value {
	typ := tensor.Type{DType: tensor.DType(message.Dtype)}
	for _, size := range message.Shape {
		typ.Shape = append(typ.Shape, int(size))
	}
	op := &eddypb.Op{Name: "constant", Attributes: map[string]*eddypb.Attribute{"value": tensorAttribute(message)}}
	value := b.add(op, nil, []tensor.Type{typ})[0]
	if len(message.Ints) == 1 && typ.DType == tensor.I64 && message.Ints[0] == int64(int(message.Ints[0])) {
		value.node.known = new(int(message.Ints[0]))
	}
	return value
}

func tensorAttribute(message *eddypb.Tensor) *eddypb.Attribute {
	return &eddypb.Attribute{Kind: &eddypb.Attribute_TensorValue{TensorValue: message}}
}

// dtypeOf returns the dtype of an operand that is not a number, or 0.
func dtypeOf(given Operand) tensor.DType {
	if value, ok := given.(Value); ok {
		return value.DType()
	}
	dense, _ := wire.AsTensor(given)
	message, _ := wire.EncodeTensor(dense)
	return tensor.DType(message.GetDtype())
}

func encodeConstant(given Operand, dtype tensor.DType) (*eddypb.Tensor, error) {
	if dense, ok := wire.AsTensor(given); ok {
		message, err := wire.EncodeTensor(dense)
		if err == nil {
			message.Data = bytes.Clone(message.Data)
		}
		return message, err
	}
	if _, isSlice := given.([]Value); isSlice {
		return nil, errors.New("an operand cannot be a []Value; convert it with graph.Operands, and spread that")
	}
	if _, isNumber := wire.NumberDType(given); !isNumber {
		return nil, fmt.Errorf("an operand must be a Value, a tensor, a number or a bool, but is %T", given)
	}
	return wire.EncodeNumber(given, dtype)
}
