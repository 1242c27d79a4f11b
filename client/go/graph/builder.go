// Package graph builds Eddy's programs. It needs no server.
//
// A [Builder] has a method for each op, and for branches, loops and gradients. None returns an error: the first mistake
// is kept, with the file and line of the call that made it, and [Builder.Build] reports it. The server's errors name
// those lines too.
//
// No op promotes a dtype; use [Builder.Cast]. Broadcasting is NumPy's.
package graph

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"eddy.example/eddy/eddypb"
	"eddy.example/eddy/internal/wire"
	"eddy.example/eddy/tensor"
	"google.golang.org/protobuf/proto"
)

// A Builder writes one program. Its zero value is ready to use. It is for one goroutine at a time.
type Builder struct {
	program    *eddypb.Program
	parameters map[string]tensor.Any
	// The body, and each region that is being written within it.
	open   []*region
	values uint32
	files  map[string]uint32
	err    *Error
}

type region struct {
	message *eddypb.Region
	builder *Builder
	closed  bool
}

// New returns a Builder of an empty program.
func New() *Builder { return &Builder{} }

// A Value is a tensor or an array within a program. It may be used in the region that made it, and in those within
// that. The zero Value is none.
type Value struct {
	node *node
	// As a loop's first state, its sizes may change.
	varies bool
}

type node struct {
	id     uint32
	typ    tensor.Type
	region *region
	// What an i64[] is, if that is known.
	known *int
}

// Type returns its dtype and rank, and those of its sizes that the builder can tell. The server may know more.
func (v Value) Type() tensor.Type {
	if v.node == nil {
		return tensor.Type{}
	}
	return clone(v.node.typ)
}

// DType returns the type of its elements.
func (v Value) DType() tensor.DType { return v.Type().DType }

// Rank returns the number of its axes.
func (v Value) Rank() int { return len(v.Type().Shape) }

func (v Value) String() string { return v.Type().String() }

func clone(t tensor.Type) tensor.Type {
	t.Shape, t.Names = slices.Clone(t.Shape), slices.Clone(t.Names)
	return t
}

func (b *Builder) start() {
	if b.program == nil {
		b.program = &eddypb.Program{IrVersion: irVersion}
		b.parameters, b.files = map[string]tensor.Any{}, map[string]uint32{}
		b.enter()
	}
}

// enter opens a new region, and returns its index.
func (b *Builder) enter() uint32 {
	b.start()
	r := &region{message: &eddypb.Region{}, builder: b}
	b.open = append(b.open, r)
	b.program.Regions = append(b.program.Regions, r.message)
	return uint32(len(b.program.Regions) - 1)
}

func (b *Builder) leave() {
	b.current().closed = true
	b.open = b.open[:len(b.open)-1]
}

func (b *Builder) current() *region {
	b.start()
	return b.open[len(b.open)-1]
}

func (b *Builder) define(in *region, typ tensor.Type) (Value, *eddypb.Definition) {
	b.values++
	return Value{node: &node{id: b.values, typ: typ, region: in}}, &eddypb.Definition{Id: b.values}
}

// add appends an op whose operands have been checked. The server infers the types again.
func (b *Builder) add(op *eddypb.Op, operands []Value, types []tensor.Type) []Value {
	in := b.current()
	op.Operands = ids(operands)
	results := make([]Value, len(types))
	op.Results = make([]*eddypb.Definition, len(types))
	for i, typ := range types {
		results[i], op.Results[i] = b.define(in, typ)
	}
	file, line := caller()
	if _, ok := b.files[file]; !ok {
		b.files[file] = uint32(len(b.program.Files))
		b.program.Files = append(b.program.Files, file)
	}
	op.Location = &eddypb.SourceLocation{File: b.files[file], Line: int32(line)}
	in.message.Ops = append(in.message.Ops, op)
	return results
}

func ids(values []Value) []uint32 {
	all := make([]uint32, len(values))
	for i, value := range values {
		if value.node != nil {
			all[i] = value.node.id
		}
	}
	return all
}

// Input adds a tensor as an input. Each size is an int; a name, which all sizes that must be equal share; or
// [tensor.Unknown].
func (b *Builder) Input(name string, dtype tensor.DType, sizes ...any) Value {
	typ := tensor.Type{DType: dtype, Shape: make([]int, len(sizes)), Names: make([]string, len(sizes))}
	for axis, size := range sizes {
		switch size := size.(type) {
		case int:
			typ.Shape[axis] = size
		case string:
			typ.Shape[axis], typ.Names[axis] = tensor.Unknown, size
		default:
			b.fail("input", fmt.Errorf("a size of %q must be an int or a name, but is %T", name, size))
		}
	}
	return b.InputOf(name, typ)
}

// InputOf adds an input of any type, such as an array.
func (b *Builder) InputOf(name string, typ tensor.Type) Value {
	b.start()
	b.fail("input", checkName(name, b.program.InputNames))
	malformed := func(size int) bool { return size < tensor.Unknown }
	hasBadDepth := typ.Depth < 0 || typ.Depth > tensor.MaxDepth
	if !typ.DType.IsValid() || hasBadDepth || slices.ContainsFunc(typ.Shape, malformed) || !utf8.ValidString(typ.String()) {
		b.fail("input", fmt.Errorf("%q cannot have the type %v", name, typ))
	}
	body := b.open[0]
	value, definition := b.define(body, clone(typ))
	definition.Type = wire.EncodeType(typ)
	body.message.Arguments = append(body.message.Arguments, definition)
	b.program.InputNames = append(b.program.InputNames, name)
	return value
}

// Parameter adds an input of the value's type, and makes that value one of the program's Parameters. It is not copied.
func (b *Builder) Parameter(name string, value tensor.Any) Value {
	if _, err := wire.EncodeTensor(value); err != nil {
		b.fail("parameter", fmt.Errorf("%q: %w", name, err))
		return Value{}
	}
	input := b.InputOf(name, value.Type())
	b.parameters[name] = value
	return input
}

// Output adds an output. Without a name it is "output_0", "output_1" and so on, by its position.
func (b *Builder) Output(name string, value Operand) {
	b.start()
	if name == "" {
		name = fmt.Sprintf("output_%d", len(b.program.OutputNames))
	}
	b.fail("output", checkName(name, b.program.OutputNames))
	if len(b.open) > 1 {
		b.fail("output", errors.New("a branch, a loop or a function must return its values instead"))
	}
	body := b.open[0].message
	body.Results = append(body.Results, ids(b.operands("output", []Operand{value}))...)
	b.program.OutputNames = append(b.program.OutputNames, name)
}

func checkName(name string, taken []string) error {
	if name == "" || !utf8.ValidString(name) {
		return fmt.Errorf("a name must be UTF-8, and not empty, but is %q", name)
	}
	if slices.Contains(taken, name) {
		return fmt.Errorf("the name %q is taken", name)
	}
	return nil
}

// Build adds these outputs, without names, and returns the program as it is now. If there has been a mistake, it returns
// the first as an [*Error].
func (b *Builder) Build(outputs ...Operand) (*Program, error) {
	b.start()
	for _, output := range outputs {
		b.Output("", output)
	}
	if len(b.open) > 1 {
		b.fail("build", errors.New("a branch, a loop or a function is still being written"))
	}
	if b.err != nil {
		return nil, b.err
	}
	return &Program{Proto: proto.CloneOf(b.program), Parameters: maps.Clone(b.parameters)}, nil
}
