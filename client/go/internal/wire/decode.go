package wire

import (
	"cmp"
	"errors"
	"fmt"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/tensor"
)

// DecodeTensor returns a copy of a tensor whose message has all its bytes.
func DecodeTensor(message *eddypb.Tensor) (tensor.Any, error) {
	size, err := ByteSize(message)
	if err != nil {
		return nil, err
	}
	if size != len(message.GetData()) {
		mismatch := fmt.Errorf("a tensor of %d bytes has %d", size, len(message.GetData()))
		return nil, cmp.Or(RequireKnown(message, "the encoding of a tensor"), mismatch)
	}
	t, data, err := Allocate(message)
	if err != nil {
		return nil, err
	}
	copy(data, message.GetData())
	Normalize(t)
	return t, nil
}

// ByteSize returns how many bytes the dtype and the shape of a message call for.
func ByteSize(message *eddypb.Tensor) (int, error) {
	dtype := tensor.DType(message.GetDtype())
	if !dtype.IsValid() {
		return 0, cmp.Or(RequireKnownDType(dtype), fmt.Errorf("%v is not a dtype", dtype))
	}
	for _, size := range message.GetShape() {
		if int64(int(size)) != size {
			return 0, errors.New("a tensor is too large for this machine")
		}
	}
	count, err := tensor.Count(ints(message.GetShape()))
	return count * dtype.Width(), err
}

// Allocate returns zeros of a message's dtype and shape, and their bytes. Call [Normalize] once those are filled.
func Allocate(message *eddypb.Tensor) (tensor.Any, []byte, error) {
	t, err := tensor.Zeros(tensor.DType(message.GetDtype()), ints(message.GetShape())...)
	if err != nil {
		return nil, nil, err
	}
	data, err := t.Bytes()
	return t, data, err
}

// Normalize makes each bool 0 or 1, as Go needs. In the protocol any byte but 0 is true.
func Normalize(t tensor.Any) {
	if bools, ok := t.(tensor.Tensor[bool]); ok {
		data, _ := bools.Bytes()
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
}

func ints(sizes []int64) []int {
	var narrow []int
	for _, size := range sizes {
		narrow = append(narrow, int(size))
	}
	return narrow
}
