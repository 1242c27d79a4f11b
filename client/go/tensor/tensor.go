// Package tensor has Eddy's tensors, over plain slices, and their types.
package tensor

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// ErrShape is wrapped by the errors for a shape that is malformed, or that the elements do not fill.
var ErrShape = errors.New("bad shape")

// A Tensor has its elements in row-major order. Whatever takes one checks that they fill its shape.
type Tensor[T Element] struct {
	// Shape is empty for a scalar.
	Shape []int
	Data  []T
}

// New returns a tensor that shares data. Without a shape it is a scalar, so data must have one element.
func New[T Element](data []T, shape ...int) Tensor[T] { return Tensor[T]{shape, data} }

// Vector returns a tensor of rank 1 that shares data.
func Vector[T Element](data []T) Tensor[T] { return New(data, len(data)) }

// Scalar returns a tensor of rank 0.
func Scalar[T Element](x T) Tensor[T] { return Tensor[T]{Data: []T{x}} }

// Any is a [Tensor] of any dtype.
type Any interface {
	Type() Type
	// Bytes returns the elements in little-endian order, without a copy.
	Bytes() ([]byte, error)
	isTensor()
}

func (Tensor[T]) isTensor() {}

// Type returns its dtype and shape.
func (t Tensor[T]) Type() Type { return Type{DType: DTypeOf[T](), Shape: t.Shape} }

// Bytes returns the elements in little-endian order, without a copy. It fails unless they fill the shape.
func (t Tensor[T]) Bytes() ([]byte, error) {
	count, err := Count(t.Shape)
	if err != nil {
		return nil, err
	}
	if count != len(t.Data) {
		return nil, fmt.Errorf("%w: %v takes %d elements, but there are %d", ErrShape, t.Shape, count, len(t.Data))
	}
	return bytesOf(t.Data), nil
}

// Item returns the only element.
func (t Tensor[T]) Item() (T, error) {
	if len(t.Data) != 1 {
		return *new(T), fmt.Errorf("%w: %v has %d elements, not one", ErrShape, t.Type(), len(t.Data))
	}
	return t.Data[0], nil
}

// Count returns how many elements a shape has.
func Count(shape []int) (int, error) {
	// Even the widest elements then have a number of bytes.
	const most = math.MaxInt / 8
	count := 1
	for _, size := range shape {
		if size < 0 || size > most/count {
			return 0, fmt.Errorf("%w: %v has a size that is negative, or too large", ErrShape, shape)
		}
		count *= max(size, 1)
	}
	if slices.Contains(shape, 0) {
		return 0, nil
	}
	return count, nil
}

// Zeros returns a new tensor, which is a Tensor of the dtype's elements.
func Zeros(dtype DType, shape ...int) (Any, error) {
	if !dtype.IsValid() {
		return nil, fmt.Errorf("%v is not a dtype", dtype)
	}
	count, err := Count(shape)
	if err != nil {
		return nil, err
	}
	if int64(count)*int64(dtype.Width()) > mostBytes {
		return nil, fmt.Errorf("%w: %v is too large to allocate", ErrShape, shape)
	}
	return makers[dtype](slices.Clone(shape), count), nil
}

// Past some such size, make panics.
const mostBytes = 1 << 46

var makers = [...]func([]int, int) Any{
	Bool: zeros[bool], I8: zeros[int8], U8: zeros[uint8], I32: zeros[int32], I64: zeros[int64],
	F16: zeros[Float16], BF16: zeros[BFloat16], F32: zeros[float32], F64: zeros[float64],
}

func zeros[T Element](shape []int, count int) Any { return Tensor[T]{shape, make([]T, count)} }
