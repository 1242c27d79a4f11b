// Package wire converts types and tensors to and from their messages.
package wire

import (
	"errors"
	"reflect"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/tensor"
)

// EncodeType returns the message of a type.
func EncodeType(t tensor.Type) *eddypb.Type {
	message := &eddypb.Type{Dtype: eddypb.Dtype(t.DType), ArrayDepth: int32(t.Depth)}
	for axis, size := range t.Shape {
		encoded := &eddypb.Size{}
		if size != tensor.Unknown {
			encoded.Kind = &eddypb.Size_Fixed{Fixed: int64(size)}
		} else if name := t.Name(axis); name != "" {
			encoded.Kind = &eddypb.Size_Name{Name: name}
		}
		message.Sizes = append(message.Sizes, encoded)
	}
	return message
}

// DecodeType returns the type of a message.
func DecodeType(message *eddypb.Type) tensor.Type {
	t := tensor.Type{DType: tensor.DType(message.GetDtype()), Depth: int(message.GetArrayDepth())}
	for axis, size := range message.GetSizes() {
		t.Shape = append(t.Shape, tensor.Unknown)
		if fixed, ok := size.GetKind().(*eddypb.Size_Fixed); ok {
			t.Shape[axis] = int(fixed.Fixed)
		} else if size.GetName() != "" {
			if t.Names == nil {
				t.Names = make([]string, len(message.GetSizes()))
			}
			t.Names[axis] = size.GetName()
		}
	}
	return t
}

// AsTensor returns a tensor as it is, and a half as a scalar.
func AsTensor(given any) (tensor.Any, bool) {
	switch given := given.(type) {
	case tensor.Any:
		return given, true
	case tensor.Float16:
		return tensor.Scalar(given), true
	case tensor.BFloat16:
		return tensor.Scalar(given), true
	}
	return nil, false
}

// EncodeTensor returns a message that shares the tensor's elements.
func EncodeTensor(t tensor.Any) (*eddypb.Tensor, error) {
	if value := reflect.ValueOf(t); t == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil, errors.New("the tensor is nil")
	}
	data, err := t.Bytes()
	if err != nil {
		return nil, err
	}
	typ := t.Type()
	return &eddypb.Tensor{Dtype: eddypb.Dtype(typ.DType), Shape: Int64s(typ.Shape), Data: data}, nil
}

// Int64s widens sizes or axes.
func Int64s(values []int) []int64 {
	wide := make([]int64, len(values))
	for i, value := range values {
		wide[i] = int64(value)
	}
	return wide
}
