package tensor

import (
	"fmt"
	"math"

	"github.com/x448/float16"
)

// A DType is the type of a tensor's elements. Its numbers are those of the protocol.
type DType int32

// The dtypes.
const (
	Bool DType = iota + 1
	I8
	U8
	I32
	I64
	F16
	BF16
	F32
	F64
)

var dtypes = [...]struct {
	name  string
	width int
}{{}, {"bool", 1}, {"i8", 1}, {"u8", 1}, {"i32", 4}, {"i64", 8}, {"f16", 2}, {"bf16", 2}, {"f32", 4}, {"f64", 8}}

// IsValid reports whether d is one of the dtypes.
func (d DType) IsValid() bool { return Bool <= d && d <= F64 }

// IsFloat reports whether d is floating-point, and so has a gradient.
func (d DType) IsFloat() bool { return F16 <= d && d <= F64 }

// Width returns the bytes of one element, or 0 if d is not valid.
func (d DType) Width() int {
	if !d.IsValid() {
		return 0
	}
	return dtypes[d].width
}

func (d DType) String() string {
	if !d.IsValid() {
		return fmt.Sprintf("DType(%d)", int32(d))
	}
	return dtypes[d].name
}

// Float16 is an element of [F16].
type Float16 = float16.Float16

// ToFloat16 rounds to the nearest Float16, ties to even.
func ToFloat16(x float32) Float16 { return float16.Fromfloat32(x) }

// BFloat16 is an element of [BF16]: the high half of a float32.
type BFloat16 uint16

// ToBFloat16 rounds to the nearest BFloat16, ties to even.
func ToBFloat16(x float32) BFloat16 {
	bits := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		return BFloat16(bits>>16 | 0x40)
	}
	return BFloat16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float32 returns its exact value.
func (x BFloat16) Float32() float32 { return math.Float32frombits(uint32(x) << 16) }

func (x BFloat16) String() string { return fmt.Sprint(x.Float32()) }

// Element is the set of Go types that a tensor can hold.
type Element interface {
	bool | int8 | uint8 | int32 | int64 | Float16 | BFloat16 | float32 | float64
}

// DTypeOf returns the dtype whose elements are T.
func DTypeOf[T Element]() DType {
	switch any(*new(T)).(type) {
	case bool:
		return Bool
	case int8:
		return I8
	case uint8:
		return U8
	case int32:
		return I32
	case int64:
		return I64
	case Float16:
		return F16
	case BFloat16:
		return BF16
	case float32:
		return F32
	default:
		return F64
	}
}
