package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/wire"
	"eddy.example/eddy/tensor"
)

type operandKind int

const (
	dataOperand operandKind = iota
	maskOperand
	indexOperand
	offsetOperand
	sizeOperand
	arrayOperand
	elementOperand
	anyOperand
)

type operandInfo struct {
	name string
	kind operandKind
}

// opInfo is a row of the server's op table.
type opInfo struct {
	rule, dtypeSet, resultDType string
	operands                    []operandInfo
	options                     []string
}

// An Option sets an attribute that an op may do without. It is then false, or 1, or as the op's description says.
type Option struct {
	name  string
	value any
}

type attributes map[string]any

// literal is an attribute that is a tensor.
type literal struct{ Operand }

// apply adds an op without regions. It has a group of operands for each of the table's. After a mistake it returns as
// many zero Values as any such op has results.
func (b *Builder) apply(name string, groups [][]Operand, settings attributes, options []Option) []Value {
	if name == "constant" {
		return []Value{b.operand(name, settings["value"].(literal).Operand, 0)}
	}
	results, err := b.tryApply(name, groups, settings, options)
	b.fail(name, err)
	if b.err != nil {
		return make([]Value, 2)
	}
	return results
}

func (b *Builder) tryApply(name string, groups [][]Operand, settings attributes, options []Option) ([]Value, error) {
	info := opTable[name]
	if settings == nil {
		settings = attributes{}
	}
	for _, option := range options {
		if !slices.Contains(info.options, option.name) {
			return nil, fmt.Errorf("it has no option %q, but only %q", option.name, info.options)
		}
		settings[option.name] = option.value
	}
	message := &eddypb.Op{Name: name, Attributes: map[string]*eddypb.Attribute{}}
	for key, setting := range settings {
		var err error
		if message.Attributes[key], err = encodeAttribute(setting); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}

	op := &typing{settings: settings, dtype: leadingDType(info, groups, settings)}
	var operands []Value
	for i, role := range info.operands {
		for _, given := range groups[i] {
			value := b.operand(name, given, role.dtype(op.dtype))
			if b.err != nil {
				return nil, nil
			}
			if err := op.admit(role, value); err != nil {
				return nil, err
			}
			operands = append(operands, value)
		}
	}
	if !slices.Contains(dtypeSets[info.dtypeSet], op.dtype) {
		return nil, fmt.Errorf("it needs %s elements, but has %v; convert them with Cast", info.dtypeSet, op.dtype)
	}
	op.dtype = resultDType(info, op)
	types := rules[info.rule](op)
	if op.err != nil {
		return nil, op.err
	}
	results := b.add(message, operands, types)
	if name == "size" {
		if size := op.shape(0)[op.axis(0)]; size != tensor.Unknown {
			results[0].node.known = &size
		}
	}
	return results, nil
}

// leadingDType returns the op's dtype: that of the first operand that has one of its own, or else the widest kind of
// number's.
func leadingDType(info opInfo, groups [][]Operand, settings attributes) tensor.DType {
	stated, _ := settings["dtype"].(tensor.DType)
	var ofNumbers tensor.DType
	for i, role := range info.operands {
		if role.kind != dataOperand && role.kind != arrayOperand && role.kind != anyOperand {
			continue
		}
		for _, given := range groups[i] {
			if dtype, isNumber := wire.NumberDType(given); isNumber && info.resultDType == "attribute" {
				return dtypeToCastFrom(given, dtype, stated)
			} else if isNumber {
				ofNumbers = max(ofNumbers, dtype)
			} else if dtype := dtypeOf(given); dtype != 0 {
				return dtype
			}
		}
	}
	return cmp.Or(ofNumbers, stated, tensor.I64)
}

// dtypeToCastFrom returns one that holds a number exactly, if there is one, so that only the cast rounds it.
func dtypeToCastFrom(number Operand, own, target tensor.DType) tensor.DType {
	if _, err := wire.EncodeNumber(number, own); own.IsFloat() || err != nil && target.IsFloat() {
		return tensor.F64
	}
	return own
}

func (role operandInfo) dtype(ofOp tensor.DType) tensor.DType {
	switch role.kind {
	case maskOperand:
		return tensor.Bool
	case indexOperand, offsetOperand, sizeOperand:
		return tensor.I64
	}
	return ofOp
}

func resultDType(info opInfo, op *typing) tensor.DType {
	switch info.resultDType {
	case "bool":
		return tensor.Bool
	case "i64":
		return tensor.I64
	case "attribute":
		return op.settings["dtype"].(tensor.DType)
	}
	return op.dtype
}

// admit checks an operand against its role, and notes it.
func (op *typing) admit(role operandInfo, value Value) error {
	typ, wanted := value.node.typ, role.dtype(op.dtype)
	switch role.kind {
	case dataOperand, maskOperand, indexOperand:
		if typ.Depth > 0 || typ.DType != wanted {
			return fmt.Errorf("%s must be a tensor of %v, but is %v", role.name, wanted, typ)
		}
	case offsetOperand, sizeOperand:
		if !sameKind(typ, tensor.Type{DType: wanted}) {
			return fmt.Errorf("%s must be i64[], but is %v", role.name, typ)
		}
	case arrayOperand:
		if typ.Depth == 0 {
			return fmt.Errorf("%s must be an array, but is %v", role.name, typ)
		}
	case elementOperand:
		if element := elementOf(op.operands[0]); !sameKind(typ, element) {
			return fmt.Errorf("an element of this array must be %v, but is %v", element, typ)
		}
	}
	if role.kind != sizeOperand {
		op.operands = append(op.operands, typ)
		return nil
	}
	size := tensor.Unknown
	if known := value.node.known; known != nil {
		if size = *known; size < -1 {
			return fmt.Errorf("%w: the size %d is negative", tensor.ErrShape, size)
		}
		if size == -1 {
			op.openSizes++
		}
	}
	op.sizes = append(op.sizes, size)
	return nil
}

func encodeAttribute(setting any) (*eddypb.Attribute, error) {
	encoded := &eddypb.Attribute{}
	switch setting := setting.(type) {
	case int:
		encoded.Kind = &eddypb.Attribute_IntValue{IntValue: int64(setting)}
	case bool:
		encoded.Kind = &eddypb.Attribute_BoolValue{BoolValue: setting}
	case []int:
		encoded.Kind = &eddypb.Attribute_IntsValue{IntsValue: &eddypb.Attribute_Ints{Values: wire.Int64s(setting)}}
	case string:
		if !utf8.ValidString(setting) {
			return nil, errors.New("it is not UTF-8")
		}
		encoded.Kind = &eddypb.Attribute_StringValue{StringValue: setting}
	case tensor.DType:
		if !setting.IsValid() {
			return nil, fmt.Errorf("%v is not a dtype", setting)
		}
		encoded.Kind = &eddypb.Attribute_DtypeValue{DtypeValue: eddypb.Dtype(setting)}
	case literal:
		message, err := encodeConstant(widen(setting.Operand), tensor.F64)
		return tensorAttribute(message), err
	}
	return encoded, nil
}
