package tensor

import (
	"strconv"
	"strings"
)

// Unknown is a size that is not known until a program runs.
const Unknown = -1

// MaxDepth is how deeply arrays may nest.
const MaxDepth = 256

// A Type is that of a tensor, or of an array of tensors.
type Type struct {
	DType DType
	// Shape has each axis's size, or Unknown. The elements of an array may differ in a size that is unknown.
	Shape []int
	// Names is nil, or has a name or "" for each axis. The unknown sizes of inputs that share a name must be equal.
	Names []string
	// Depth is 0 for a tensor, 1 for an array of tensors, 2 for an array of those, and so on up to MaxDepth.
	Depth int
}

// Name returns the name of an axis's size, or "".
func (t Type) Name(axis int) string {
	if axis < 0 || axis >= len(t.Names) {
		return ""
	}
	return t.Names[axis]
}

// String returns the type as the text form has it, such as "array<f32[n, 3, ?]>". A depth that no type can have is
// shown as a number, as in "array(-1)<f32[]>".
func (t Type) String() string {
	sizes := make([]string, len(t.Shape))
	for axis, size := range t.Shape {
		switch {
		case size != Unknown:
			sizes[axis] = strconv.Itoa(size)
		case t.Name(axis) != "":
			sizes[axis] = t.Name(axis)
		default:
			sizes[axis] = "?"
		}
	}
	innermost := t.DType.String() + "[" + strings.Join(sizes, ", ") + "]"
	if t.Depth < 0 || t.Depth > MaxDepth {
		return "array(" + strconv.Itoa(t.Depth) + ")<" + innermost + ">"
	}
	return strings.Repeat("array<", t.Depth) + innermost + strings.Repeat(">", t.Depth)
}
