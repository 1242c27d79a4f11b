package main

import (
	"eddy.example/eddy/graph"
	"eddy.example/eddy/tensor"
)

type (
	value  = graph.Value
	values = []graph.Value
	list   = []graph.Operand
)

// Each has a twin of the same name in tests/go/programs.py. It takes x: f64[n, 4] and w: f64[4, 4], and its first output
// is a scalar.
var programs = map[string]func(b *graph.Builder, x, w value) values{
	"dense": func(b *graph.Builder, x, w value) values {
		logits := b.Tanh(b.Add(b.MatMul(x, w), 0.5))
		labels := b.ArgMax(x, 1, graph.KeepDims())
		return values{b.Negative(b.Mean(b.TakeAlongAxis(b.LogSoftmax(logits, -1), labels, 1))), labels}
	},
	"until": func(b *graph.Builder, x, w value) values {
		last := b.While(
			func(s values) value { return b.Less(b.Sum(b.Multiply(s[0], s[0])), 1000) },
			func(s values) values { return values{b.MatMul(s[0], w), b.Add(s[1], 1)} },
			x, 0)
		return values{b.Sum(last[0]), last[1]}
	},
	"branches": func(b *graph.Builder, x, w value) values {
		last := b.For(0, b.Size(x, 0), func(i value, s values) values {
			row := b.Gather(x, 0, i)
			return b.Switch(b.Remainder(i, 3),
				func() values { return values{b.Add(s[0], row)} },
				func() values { return values{b.MatMul(w, s[0])} },
				func() values {
					return b.If(b.Greater(b.Sum(row), 0),
						func() values { return values{b.Sin(s[0])} },
						func() values { return values{b.Multiply(s[0], row)} })
				})
		}, b.Zeros(tensor.F64, 4))
		return values{b.LogSumExp(last[0])}
	},
	"arrays": func(b *graph.Builder, x, w value) values {
		rows := b.ArrayUnstack(x)
		filled := b.For(0, b.ArraySize(rows), func(i value, s values) values {
			return values{b.ArrayAppend(s[0], b.MatMul(b.ArrayRead(rows, i), w))}
		}, b.ArrayNew(list{4}, tensor.F64))
		rest, top := b.ArrayPop(filled[0])
		stacked := b.ArrayStack(b.ArrayWrite(rest, 0, b.Exp(top)))
		return values{b.Sum(b.CumulativeSum(stacked, 0)), stacked}
	},
	"growing": func(b *graph.Builder, x, w value) values {
		// The step would not be well-formed for the 4 rows that it starts with.
		last := b.For(0, 3, func(i value, s values) values {
			return b.If(b.Equal(b.Size(s[0], 0), 4),
				func() values { return values{b.Concat(0, s[0], b.Slice(x, list{0}, list{2}, []int{0}))} },
				func() values { return values{b.Reshape(b.Sin(s[0]), 6, 4)} })
		}, graph.Varying(w))
		return values{b.Sum(last[0]), last[0]}
	},
	"second_order": func(b *graph.Builder, x, w value) values {
		energy := func(p values) value { return b.Sum(b.Sin(b.MatMul(x, p[0]))) }
		norm, slopes := b.ValueAndGrad(func(p values) value { return b.Sum(b.Pow(b.Grad(energy, p[0])[0], 2)) }, w)
		return values{b.Add(norm, b.Max(slopes[0])), slopes[0]}
	},
	"rules": func(b *graph.Builder, x, w value) values {
		clipped := b.CustomVJP(
			func(p values) (values, values) { y := b.Exp(p[0]); return values{y}, values{y} },
			func(kept, dy values) values { return values{b.Minimum(b.Multiply(kept[0], dy[0]), 1.5)} },
			x)
		again := b.Checkpoint(func() values { return values{b.Sigmoid(b.MatMul(clipped[0], w))} })
		_, pullback := b.VJP(func(p values) values { return values{b.Sqrt(b.Multiply(p[0], 0)), b.Cos(p[0])} }, w)
		return values{b.Add(b.Sum(again[0]), b.Sum(clipped[0])), pullback(nil, w)[0]}
	},
	"images": func(b *graph.Builder, x, w value) values {
		images, filters := b.Reshape(x, 1, 1, -1, 4), b.Reshape(w, 4, 1, 2, 2)
		pooled := b.MaxPool(b.Conv(images, filters, graph.PadLow(1, 1), graph.PadHigh(1, 1), graph.Strides(2, 1)), []int{2, 2})
		attended, _ := b.Attention(x, x, b.MatMul(x, w), 0.5, graph.Causal())
		return values{b.Add(b.Sum(pooled), b.Sum(attended)), pooled}
	},
	"indexing": func(b *graph.Builder, x, w value) values {
		top, places := b.TopK(x, 2, 1, graph.Descending())
		spread := b.ScatterAdd(w, b.Gather(x, 0, tensor.Vector([]int64{0, -1, 2})), 0, tensor.Vector([]int64{1, 1, 3}))
		sums := b.SegmentSum(b.Transpose(spread, []int{1, 0}), tensor.Vector([]int64{0, 3, 3, 4}))
		padded := b.Pad(b.Select(b.Less(sums, 0), 0, sums), 2, []int{1, 0}, []int{0, 1})
		return values{b.Multiply(b.Sum(top), b.Sum(padded)), places, padded}
	},
	"random": func(b *graph.Builder, x, w value) values {
		keys := b.RandomSplit(7, 2)
		noise := b.RandomNormal(b.Gather(keys, 0, 0), tensor.F64, b.Sizes(x)...)
		kept := b.Dropout(b.MatMul(b.Add(x, noise), w), 0.25, b.Gather(keys, 0, 1))
		return values{b.Sum(kept), b.Cast(b.Cast(kept, tensor.BF16), tensor.F64)}
	},
}
