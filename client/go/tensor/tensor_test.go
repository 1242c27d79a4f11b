package tensor_test

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"eddy.example/eddy/tensor"
)

func TestElementsMustFillTheShape(t *testing.T) {
	for _, shape := range [][]int{nil, {5}, {2, 2}, {-2, -3}, {0}, {1 << 40, 1 << 40}, {0, 1 << 40, 1 << 40}} {
		if _, err := tensor.New(make([]float32, 6), shape...).Bytes(); !errors.Is(err, tensor.ErrShape) {
			t.Errorf("shape %v: got %v", shape, err)
		}
	}
	if _, err := (tensor.Tensor[int8]{}).Bytes(); !errors.Is(err, tensor.ErrShape) {
		t.Errorf("a scalar without an element: got %v", err)
	}
	if got, err := tensor.New([]int8(nil), 3, 0).Bytes(); len(got) != 0 || err != nil {
		t.Errorf("an empty tensor: got %v, %v", got, err)
	}
}

func TestBytesAreLittleEndian(t *testing.T) {
	got, err := tensor.Vector([]int32{0x01020304, -2}).Bytes()
	if want := []byte{4, 3, 2, 1, 0xfe, 0xff, 0xff, 0xff}; err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestZerosHasEachDType(t *testing.T) {
	for dtype, width := range []int{1: 1, 1, 1, 4, 8, 2, 2, 4, 8, 0} {
		made, err := tensor.Zeros(tensor.DType(dtype), 2, 3)
		if (err != nil) != (width == 0) {
			t.Fatalf("dtype %d: got %v", dtype, err)
		}
		if err == nil {
			if data, _ := made.Bytes(); len(data) != 6*width || made.Type().DType != tensor.DType(dtype) {
				t.Errorf("dtype %d: got %v of %d bytes", dtype, made.Type(), len(data))
			}
		}
	}
	if _, err := tensor.Zeros(tensor.F64, 1<<25, 1<<25); !errors.Is(err, tensor.ErrShape) {
		t.Errorf("8 PiB: got %v", err)
	}
}

func TestBFloat16RoundsToEven(t *testing.T) {
	inf := float32(math.Inf(1))
	for x, want := range map[float32]float32{256: 256, 257: 256, 257.01: 258, 259: 260, -259: -260, math.MaxFloat32: inf, inf: inf} {
		if got := tensor.ToBFloat16(x).Float32(); got != want {
			t.Errorf("%v: got %v, want %v", x, got, want)
		}
	}
	if got := tensor.ToBFloat16(math.Float32frombits(0x7f800001)).Float32(); !math.IsNaN(float64(got)) {
		t.Errorf("a NaN became %v", got)
	}
}
