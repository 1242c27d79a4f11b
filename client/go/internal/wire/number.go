package wire

import (
	"fmt"
	"math"
	"reflect"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/tensor"
)

// NumberDType reports whether given is a Go number or a bool, and the dtype that it has where nothing calls for another.
func NumberDType(given any) (tensor.DType, bool) {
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

// EncodeNumber returns a scalar of the dtype, or of the number's own if that is not valid. The number must fit.
func EncodeNumber(given any, dtype tensor.DType) (*eddypb.Tensor, error) {
	own, isNumber := NumberDType(given)
	if !isNumber {
		return nil, fmt.Errorf("%T is not a number", given)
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

var ranges = [...]struct {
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
