package graph

import (
	"cmp"
	"slices"

	"eddy.example/eddy/tensor"
)

// rules has the result types for each kind of rule in the op table. After a mistake they may return anything.
var rules = map[string]func(*typing) []tensor.Type{
	"iota":            sized,
	"scalar":          scalar,
	"elementwise":     func(op *typing) []tensor.Type { return op.gives(op.broadcast(op.operands...)) },
	"same":            same,
	"reduce":          reduce,
	"top_k":           topK,
	"take_along_axis": takeAlongAxis,
	"matmul":          matMul,
	"reshape":         reshape,
	"transpose":       transpose,
	"broadcast":       broadcast,
	"slice":           slice,
	"slice_update":    sliceUpdate,
	"concat":          concat,
	"pad":             pad,
	"gather":          func(op *typing) []tensor.Type { return op.gives(gathered(op, op.operands[1:])) },
	"scatter":         scatter,
	"conv":            func(op *typing) []tensor.Type { return op.gives(convolved(op, op.shape(0), op.shape(1))) },
	"conv_input_grad": convInputGrad,
	"pool":            pool,
	"attention":       attention,
	"segment":         segment,
	"array_new":       arrayNew,
	"array_unstack":   arrayUnstack,
	"array_update":    arrayUpdate,
	"array_read":      func(op *typing) []tensor.Type { return []tensor.Type{elementOf(op.operands[0])} },
	"array_pop":       func(op *typing) []tensor.Type { return []tensor.Type{op.operands[0], elementOf(op.operands[0])} },
	"array_stack":     arrayStack,
	"effect":          effect,
}

func sized(op *typing) []tensor.Type {
	op.require(op.openSizes == 0, "the size -1 is negative")
	return op.gives(op.sizes)
}

func scalar(op *typing) []tensor.Type {
	if _, hasAxis := op.settings["axis"]; hasAxis {
		op.axis(0)
	}
	return op.gives(nil)
}

func same(op *typing) []tensor.Type {
	scalar(op)
	typ := op.operands[0]
	typ.DType = op.dtype
	return []tensor.Type{typ}
}

func effect(op *typing) []tensor.Type {
	if _, isCheck := op.settings["message"]; isCheck {
		op.requireShape(op.shape(0), nil, "the condition")
	}
	return nil
}

func reduce(op *typing) []tensor.Type {
	given, hasAxes := op.settings["axes"].([]int)
	if axis, hasAxis := op.settings["axis"].(int); hasAxis {
		given, hasAxes = []int{axis}, true
	}
	axes := op.axes(given, 0)
	var shape []int
	for axis, size := range op.shape(0) {
		if hasAxes && !slices.Contains(axes, axis) {
			shape = append(shape, size)
		} else if op.settings["keepdims"] != nil {
			shape = append(shape, 1)
		}
	}
	return op.gives(shape)
}

func topK(op *typing) []tensor.Type {
	shape, axis, k := op.shape(0), op.axis(0), op.sizes[0]
	if sized(op); op.err != nil || !op.require(shape[axis] == unknown || k <= shape[axis], "cannot take %d of %d elements", k, shape[axis]) {
		return nil
	}
	shape[axis] = k
	return append(op.gives(shape), tensor.Type{DType: tensor.I64, Shape: shape})
}

func takeAlongAxis(op *typing) []tensor.Type {
	shape, axis := op.shape(0), op.axis(0)
	if !op.require(len(shape) == len(op.shape(1)), "%v must have one rank", op.operands) {
		return nil
	}
	shape[axis] = 1
	return op.gives(op.broadcast(op.gives(shape)[0], op.operands[1]))
}

func matMul(op *typing) []tensor.Type {
	a, b := op.shape(0), op.shape(1)
	row, inner := max(len(a)-2, 0), max(len(b)-2, 0)
	if !op.require(len(a) > 0 && len(b) > 0 && mayEqual(a[len(a)-1], b[inner]), "cannot multiply %s and %s", show(a), show(b)) {
		return nil
	}
	batch := op.broadcast(op.gives(a[:row])[0], op.gives(b[:inner])[0])
	return op.gives(slices.Concat(batch, a[row:len(a)-1], b[inner+1:]))
}

func reshape(op *typing) []tensor.Type {
	shape, have := op.sizes, product(op.shape(0))
	op.require(op.openSizes <= 1, "at most one size may be -1")
	if open := slices.Index(shape, unknown); op.openSizes == 1 && have != unknown {
		if others := product(slices.Concat(shape[:open], shape[open+1:])); others > 0 {
			shape[open] = have / others
		}
	}
	op.require(mayEqual(have, product(shape)), "cannot reshape %s to %s", show(op.shape(0)), show(shape))
	return op.gives(shape)
}

func transpose(op *typing) []tensor.Type {
	from, shape := op.shape(0), op.axes(op.settings["permutation"].([]int), 0)
	if !op.require(len(shape) == len(from), "the permutation must name each axis of %v", op.operands[0]) {
		return nil
	}
	for i, axis := range shape {
		shape[i] = from[axis]
	}
	return op.gives(shape)
}

func broadcast(op *typing) []tensor.Type {
	from, stretches := op.shape(0), func(a, b int) bool { return a == 1 || mayEqual(a, b) }
	tail := op.sizes[max(len(op.sizes)-len(from), 0):]
	op.require(slices.EqualFunc(from, tail, stretches), "%s does not broadcast to %s", show(from), show(op.sizes))
	return sized(op)
}

// sliced returns the first operand's shape, with these sizes on the op's axes.
func sliced(op *typing, starts int, sizes []int) []int {
	shape, axes := op.shape(0), op.axes(op.settings["axes"].([]int), 0)
	if op.require(starts == len(axes) && len(sizes) == starts, "each of the %d axes needs one start and one size", len(axes)) {
		for i, axis := range axes {
			shape[axis] = sizes[i]
		}
	}
	return shape
}

func slice(op *typing) []tensor.Type {
	sized(op)
	return op.gives(sliced(op, len(op.operands)-1, op.sizes))
}

func sliceUpdate(op *typing) []tensor.Type {
	starts := len(op.operands) - 2
	op.requireShape(op.shape(1), sliced(op, starts, slices.Repeat([]int{unknown}, starts)), "the update")
	return op.operands[:1]
}

func concat(op *typing) []tensor.Type {
	if !op.require(len(op.operands) > 0, "there is nothing to join") {
		return nil
	}
	shape, axis, total := op.shape(0), op.axis(0), 0
	if op.err != nil {
		return nil
	}
	for _, part := range op.operands {
		if shape[axis] = unknown; !op.requireShape(part.Shape, shape, "each part") {
			return nil
		}
		total = sum(total, part.Shape[axis])
		for i, size := range part.Shape {
			shape[i] = max(shape[i], size)
		}
	}
	shape[axis] = total
	return op.gives(shape)
}

func pad(op *typing) []tensor.Type {
	shape := op.shape(0)
	op.requireShape(op.shape(1), nil, "the value")
	low, high := op.list("pad_low", len(shape), 0), op.list("pad_high", len(shape), 0)
	for axis, size := range shape {
		shape[axis] = sum(size, low[axis]+high[axis])
	}
	return op.gives(shape)
}

func gathered(op *typing, indices []tensor.Type) []int {
	shape, axis := op.shape(0), op.axis(0)
	if !op.require(len(indices) > 0 && axis+len(indices) <= len(shape), "%v cannot take %d indices from axis %d on", op.operands[0], len(indices), axis) {
		return nil
	}
	return slices.Concat(shape[:axis], op.broadcast(indices...), shape[axis+len(indices):])
}

func scatter(op *typing) []tensor.Type {
	op.requireShape(op.shape(1), gathered(op, op.operands[2:]), "the update")
	return op.operands[:1]
}

// slide returns the shape that a window gives over images. Its strides are these unless they are set.
func slide(op *typing, x []int, channels int, window, strides []int) []int {
	space := len(window)
	if _, isSet := op.settings["strides"]; isSet || strides == nil {
		strides = op.list("strides", space, 1)
	}
	low, high, dilations := op.list("pad_low", space, 0), op.list("pad_high", space, 0), op.list("dilations", space, 1)
	shape := []int{x[0], channels}
	for axis, size := range x[2:] {
		places := unknown
		if size != unknown && window[axis] > 0 {
			spare := size + low[axis] + high[axis] - (window[axis]-1)*dilations[axis] - 1
			places = max(spare+strides[axis], 0) / strides[axis]
		}
		shape = append(shape, places)
	}
	return shape
}

func (op *typing) requireImages(x []int) bool {
	return op.require(len(x) == 3 || len(x) == 4, "it needs [batch, channels] and 1 or 2 axes of space, but has %s", show(x))
}

func allChannels(op *typing, w []int) int {
	groups, _ := op.settings["groups"].(int)
	op.require(groups >= 0, "groups is negative")
	return product([]int{w[1], cmp.Or(groups, 1)})
}

func convolved(op *typing, x, w []int) []int {
	if !op.requireImages(x) || !op.require(len(w) == len(x) && mayEqual(x[1], allChannels(op, w)), "the weights %s do not suit %s", show(w), show(x)) {
		return nil
	}
	return slide(op, x, w[0], w[2:], nil)
}

func convInputGrad(op *typing) []tensor.Type {
	dy, w := op.shape(0), op.shape(1)
	if sized(op); !op.requireImages(dy) || !op.requireImages(w) {
		return nil
	}
	shape := slices.Concat([]int{dy[0], allChannels(op, w)}, op.sizes)
	op.requireShape(dy, convolved(op, shape, w), "dy")
	return op.gives(shape)
}

func pool(op *typing) []tensor.Type {
	x := op.shape(0)
	if !op.requireImages(x) {
		return nil
	}
	window := op.list("window", len(x)-2, 1)
	return op.gives(slide(op, x, x[1], window, window))
}

func attention(op *typing) []tensor.Type {
	q, k, v := op.shape(0), op.shape(1), op.shape(2)
	last := len(q) - 1
	if !op.require(last > 0, "q needs at least 2 axes") ||
		!op.requireShape(k, slices.Concat(q[:last-1], []int{unknown, q[last]}), "k") ||
		!op.requireShape(v, append(k[:last], unknown), "v") {
		return nil
	}
	sums := tensor.Type{DType: max(op.dtype, tensor.F32), Shape: q[:last]}
	return append(op.gives(slices.Concat(q[:last], v[last:])), sums)
}

func segment(op *typing) []tensor.Type {
	shape, offsets := op.shape(0), op.shape(1)
	if !op.require(len(shape) > 0 && len(offsets) == 1 && offsets[0] != 0, "it needs rows and a vector of offsets, but has %v", op.operands) {
		return nil
	}
	shape[0] = max(offsets[0]-1, unknown)
	return op.gives(shape)
}

func arrayNew(op *typing) []tensor.Type {
	depth, isSet := op.settings["depth"].(int)
	op.require(!isSet || 1 <= depth && depth <= tensor.MaxDepth, "the depth must be from 1 to %d", tensor.MaxDepth)
	return []tensor.Type{{DType: op.dtype, Shape: op.sizes, Depth: max(depth, 1)}}
}

func arrayUnstack(op *typing) []tensor.Type {
	if !op.require(len(op.shape(0)) > 0, "cannot unstack a scalar") {
		return nil
	}
	return []tensor.Type{{DType: op.dtype, Shape: op.shape(0)[1:], Depth: 1}}
}

func arrayUpdate(op *typing) []tensor.Type {
	op.requireShape(op.shape(len(op.operands)-1), op.shape(0), "an element")
	return op.operands[:1]
}

func arrayStack(op *typing) []tensor.Type {
	op.require(op.operands[0].Depth == 1, "cannot stack an array of arrays")
	return op.gives(slices.Concat([]int{unknown}, op.shape(0)))
}
