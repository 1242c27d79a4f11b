package eddy

import (
	"errors"
	"fmt"
	"reflect"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/wire"
	"eddy.example/eddy/tensor"
)

// A List is the value of an array. Its elements are tensors or further lists. In a gradient, nil is a slot that nothing
// was added to.
type List = []any

// SparseRows is a gradient of which only some rows may differ from 0. Each part is a tensor or a [*Resident].
type SparseRows struct {
	// Indices is a vector of i64 that says which rows these are. In a result it rises strictly.
	Indices any
	Rows    any
}

// As returns a result as a tensor of T, without a copy. It fails if the result is anything else.
func As[T tensor.Element](value any) (tensor.Tensor[T], error) {
	t, ok := value.(tensor.Tensor[T])
	if !ok {
		return t, invalidf("the value is %s, and not a tensor of %v", describe(value), tensor.DTypeOf[T]())
	}
	return t, nil
}

// Item returns the only element of a result that is a tensor of T.
func Item[T tensor.Element](value any) (T, error) {
	t, err := As[T](value)
	if err != nil {
		return *new(T), err
	}
	item, err := t.Item()
	if err != nil {
		return item, invalidf("%w", err)
	}
	return item, nil
}

func describe(value any) string {
	switch value := value.(type) {
	case nil:
		return "nil"
	case List:
		return "a list"
	case *Resident:
		return "resident, until it is fetched"
	case tensor.Any:
		if reflect.TypeOf(value).Kind() == reflect.Struct {
			return value.Type().String()
		}
	}
	return fmt.Sprintf("a %T", value)
}

// More than the fields around an ordinary tensor's elements take.
const framingBytes = 64

// encodeValue returns a message that shares the value's elements, and about its size. Only the dtype and the depth of
// the wanted type matter, and the zero Type admits any tensor.
func encodeValue(value any, want tensor.Type) (*eddypb.Value, int, error) {
	if want.Depth == 0 {
		message, err := encodeTensor(value, want.DType)
		return tensorValue(message), framingBytes + len(message.GetData()), err
	}
	if want.Depth < 0 || want.Depth > tensor.MaxDepth {
		return nil, 0, fmt.Errorf("arrays cannot nest %d deep", want.Depth)
	}
	elements := reflect.ValueOf(value)
	if elements.Kind() != reflect.Slice {
		return nil, 0, fmt.Errorf("an array needs a list, but this is %s", describe(value))
	}
	want.Depth--
	list, total := &eddypb.List{Elements: make([]*eddypb.Value, elements.Len())}, framingBytes
	for i := range list.Elements {
		message, size, err := &eddypb.Value{}, framingBytes, error(nil)
		if element := elements.Index(i).Interface(); element != nil {
			message, size, err = encodeValue(element, want)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("element %d: %w", i, err)
		}
		list.Elements[i] = message
		total += size
	}
	return &eddypb.Value{Kind: &eddypb.Value_List{List: list}}, total, nil
}

func tensorValue(message *eddypb.Tensor) *eddypb.Value {
	return &eddypb.Value{Kind: &eddypb.Value_Tensor{Tensor: message}}
}

// encodeTensor admits any dtype if the one that it is given is not valid.
func encodeTensor(value any, dtype tensor.DType) (*eddypb.Tensor, error) {
	if t, ok := asTensor(value); ok {
		message, err := wire.EncodeTensor(t)
		if got := tensor.DType(message.GetDtype()); err == nil && dtype.IsValid() && got != dtype {
			return nil, fmt.Errorf("its dtype must be %v, but is %v", dtype, got)
		}
		return message, err
	}
	if _, ok := wire.NumberDType(value); ok {
		return wire.EncodeNumber(value, dtype)
	}
	if _, ok := value.(*Resident); ok {
		return nil, errors.New("a resident value cannot be used here")
	}
	return nil, fmt.Errorf("it must be a tensor, a slice of a tensor's elements or a number, but is %s", describe(value))
}

func asTensor(value any) (tensor.Any, bool) {
	switch value := value.(type) {
	case []bool:
		return tensor.Vector(value), true
	case []int8:
		return tensor.Vector(value), true
	case []uint8:
		return tensor.Vector(value), true
	case []int32:
		return tensor.Vector(value), true
	case []int64:
		return tensor.Vector(value), true
	case []tensor.Float16:
		return tensor.Vector(value), true
	case []tensor.BFloat16:
		return tensor.Vector(value), true
	case []float32:
		return tensor.Vector(value), true
	case []float64:
		return tensor.Vector(value), true
	}
	return wire.AsTensor(value)
}

// decodeValue returns a tensor, a list, or nil for a value that is absent.
func decodeValue(message *eddypb.Value) (any, error) {
	switch kind := message.GetKind().(type) {
	case nil:
		if err := wire.RequireKnown(message, "the kind of a value"); err != nil {
			return nil, unreadable(err)
		}
		return nil, nil
	case *eddypb.Value_Tensor:
		return decodeTensor(kind.Tensor)
	case *eddypb.Value_List:
		list := make(List, len(kind.List.GetElements()))
		for i, element := range kind.List.GetElements() {
			var err error
			if list[i], err = decodeValue(element); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	return nil, malformedf("a list holds a handle")
}

func decodeTensor(message *eddypb.Tensor) (any, error) {
	t, err := wire.DecodeTensor(message)
	if err != nil {
		return nil, unreadable(err)
	}
	return t, nil
}
