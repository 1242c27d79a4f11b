package graph

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/wire"
	"eddy.example/eddy/tensor"
)

// An Operand is a [Value], or what becomes a constant: a [tensor.Tensor], a Go number or a bool. A number takes the
// dtype that its place calls for, and must fit it. Where nothing does, an integer is i64 and a float f32.
type Operand = any

// Scalar adds a constant of this dtype.
func (b *Builder) Scalar(dtype tensor.DType, number any) Value {
	if _, isNumber := numberDType(number); !isNumber || !dtype.IsValid() {
		b.fail("constant", fmt.Errorf("cannot make a scalar of %v from %T", dtype, number))
	}
	return b.operand("constant", number, dtype)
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

// numberDType returns the dtype that a number or a bool has on its own.
func numberDType(given Operand) (tensor.DType, bool) {
	switch given.(type) {
	case tensor.Float16, tensor.BFloat16:
		// To reflect these are integers.
		return 0, false
	}
	switch value := reflect.ValueOf(given); {
	case value.Kind() == reflect.Bool:
		return tensor.Bool, true
	case value.CanInt(), value.CanUint():
		return tensor.I64, true
	default:
		return tensor.F32, value.CanFloat()
	}
}

// dtypeOf returns the dtype of an operand that is not a number, or 0.
func dtypeOf(given Operand) tensor.DType {
	if value, ok := given.(Value); ok {
		return value.DType()
	}
	dense, _ := given.(tensor.Any)
	message, _ := wire.EncodeTensor(dense)
	return tensor.DType(message.GetDtype())
}

func encodeConstant(given Operand, dtype tensor.DType) (*eddypb.Tensor, error) {
	if dense, ok := given.(tensor.Any); ok {
		message, err := wire.EncodeTensor(dense)
		if err == nil {
			message.Data = bytes.Clone(message.Data)
		}
		return message, err
	}
	own, isNumber := numberDType(given)
	if !isNumber {
		return nil, fmt.Errorf("an operand must be a Value, a tensor, a number or a bool, but is %T", given)
	}
	if !dtype.IsValid() {
		dtype = own
	}
	message := &eddypb.Tensor{Dtype: eddypb.Dtype(dtype)}
	whole, approximate, isWhole := readNumber(reflect.ValueOf(given))
	limits := ranges[dtype]
	switch {
	case own == tensor.Bool && dtype != tensor.Bool:
	case dtype.IsFloat() && !(math.Abs(approximate) >= limits.overflow && !math.IsInf(approximate, 0)):
		message.Floats = []float64{approximate}
		return message, nil
	case !dtype.IsFloat() && isWhole && limits.least <= whole && whole <= limits.greatest:
		message.Ints = []int64{whole}
		return message, nil
	}
	return nil, fmt.Errorf("%v cannot hold %v", dtype, given)
}

var ranges = map[tensor.DType]struct {
	least, greatest int64
	// From here on a number rounds to infinity.
	overflow float64
}{
	tensor.Bool: {greatest: 1},
	tensor.I8:   {least: math.MinInt8, greatest: math.MaxInt8},
	tensor.U8:   {greatest: math.MaxUint8},
	tensor.I32:  {least: math.MinInt32, greatest: math.MaxInt32},
	tensor.I64:  {least: math.MinInt64, greatest: math.MaxInt64},
	tensor.F16:  {overflow: 0x1p16 - 0x1p4},
	tensor.BF16: {overflow: 0x1p128 - 0x1p119},
	tensor.F32:  {overflow: 0x1p128 - 0x1p103},
	tensor.F64:  {overflow: math.Inf(1)},
}

func readNumber(value reflect.Value) (whole int64, approximate float64, isWhole bool) {
	switch {
	case value.CanInt():
		return value.Int(), float64(value.Int()), true
	case value.CanUint():
		return int64(value.Uint()), float64(value.Uint()), value.Uint() <= math.MaxInt64
	case value.CanFloat():
		x := value.Float()
		return int64(x), x, x == math.Trunc(x) && -0x1p63 <= x && x < 0x1p63
	case value.Bool():
		return 1, 1, true
	}
	return 0, 0, true
}
