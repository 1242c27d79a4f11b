"""The expressions that random programs are made of.

Every value has a kind, and an expression is a template whose fields name the kinds of its operands. `{kind:label}` also
lets a later `{label}` repeat the operand. The templates keep these invariants, whatever floats the inputs hold:

- No program fails. Only a bag may be empty, and indices are taken modulo a size.
- Few are ill-conditioned. Products pass through a bounded function, and what grows is cut short.
- Few come near an edge. Floats are compared only after adding a constant that no computation gives, and are ordered
  only after `untied`.
"""

# A row has the length of the input `r`, and a matrix is square with such rows. A vector has any length from 1, and a
# bag any from 0. An image is [batch, 2, height, width], of at least 2 by 2.
TENSORS = ["scalar", "row", "vector", "bag", "matrix", "image"]
ELEMENTS = {"scalars": "scalar", "rows": "row", "vectors": "vector", "nest": "scalars"}
FLOATS = [*TENSORS, *ELEMENTS]
INTEGERS = ["int", "ints", "key"]
# The kinds `kernel` and `table` are those of one input each, and a `pullback` is that of a function from row to row.

PRELUDE = """\
real = x.dtype
def untied(t, slope):
    flat = e.reshape(t, (-1,))
    return e.reshape(e.sin(flat + slope * e.arange(flat.shape[0], dtype=real)), t.shape)
def offsets(cuts, size):
    return e.concat([e.zeros([1], 'i64'), e.sort(cuts % (size + 1)), e.full([1], size, 'i64')])"""

# SAME has the result's kind, and LESSER broadcasts to it.
_ELEMENTWISE = [
    "{SAME} + {LESSER}",
    "{SAME} - {constant} * {LESSER}",
    "-{SAME}",
    "e.sin({SAME} * {LESSER})",
    "e.tanh({SAME}) * {LESSER}",
    "{SAME} / (2 + e.cos({LESSER}))",
    "e.sqrt(1.5 + e.sin({SAME}))",
    "e.exp(e.sin({SAME}))",
    "e.expm1(e.cos({SAME}))",
    "e.log(1.5 + e.sin({SAME}))",
    "e.log1p({SAME} ** 2)",
    "e.tan(e.sin({SAME}))",
    "e.asin(0.9 * e.sin({SAME}))",
    "e.acos(0.9 * e.tanh({SAME}))",
    "e.atan({SAME})",
    "e.sinh(e.cos({SAME}))",
    "e.cosh(e.sin({SAME}))",
    "e.asinh({SAME})",
    "e.acosh(2.5 + e.sin({SAME}))",
    "e.atanh(0.8 * e.sin({SAME}))",
    "e.erf({SAME})",
    "e.sigmoid({SAME})",
    "e.pow(1.5 + e.sin({SAME}), e.cos({LESSER}))",
    "e.atan2({SAME}, 1.5 + e.sin({LESSER}))",
    "{SAME} + e.stop_gradient({LESSER})",
    # How often a gradient is rounded to f32 is left open, so none passes here.
    "{SAME:a} * e.astype(e.astype(e.stop_gradient(e.sin({a})), 'f32'), real)",
    "e.abs(e.sin({SAME}) - {constant})",
    "e.relu(e.sin({SAME}) + {constant})",
    "e.maximum(e.sin({SAME}), e.cos({LESSER}) + {constant})",
    "e.minimum(e.cos({SAME}), e.sin({LESSER}) + {constant})",
    "e.clip(e.sin({SAME}), -0.71237, 0.63417)",
    "e.where({SAME:a} < {constant}, e.sin({a}), {LESSER})",
    "e.where(e.signbit({SAME:a} + {constant}), {LESSER}, {a})",
    "e.sign({SAME:a} + {constant}) * e.cos({a})",
    "e.sin(e.floor({SAME:a} + {constant}) + {a})",
    "e.sin(e.ceil({SAME} + {constant}) + {LESSER})",
    "e.sin(e.round({SAME:a} + {constant}) - {a})",
    "e.sin(e.trunc({SAME} + {constant}) + {LESSER})",
    "(3 * e.sin({SAME}) + {constant}) % (1.5 + e.cos({LESSER}))",
    "e.sin(({SAME:a} + {constant}) // 0.7 + {a})",
    "(lambda root: e.where(e.isnan(root), {LESSER}, root))(e.sqrt(e.stop_gradient({SAME}) + {constant}))",
]
_LESSER = {"row": ["row", "scalar"], "matrix": ["matrix", "row", "scalar"]}

_RANDOM = [
    "{SAME:a} * e.random.uniform({key}, {a}.shape, real)",
    "{SAME:a} + 0.5 * e.random.normal({key}, {a}.shape, real)",
    "e.where(e.random.bernoulli({key}, e.sigmoid({SAME:a})), {a}, {scalar})",
    "e.random.dropout({key}, e.sin({SAME}), 0.25)",
    "e.random.dropout({key}, e.sin({SAME}), e.where(e.isnan({scalar:s}), 0.0, 0.5 * e.sigmoid({s})))",
]

_ARRAY_UPDATES = [
    "{SAME}.append({ELEMENT})",
    "{SAME:a}.write({int} % ({a}.size() + 1), {ELEMENT})",
    "{SAME}.write(-1, {ELEMENT})",
    "e.cond({SAME:a}.size() > 1, lambda: {a}.pop()[0], lambda: {a})",
]


def _for_tensors(templates):
    return {
        kind: [
            template.replace("SAME", kind).replace("LESSER", lesser)
            for template in templates
            for lesser in _LESSER.get(kind, ["scalar"])
        ]
        for kind in TENSORS
    }


# By family, and then by the result's kind.
FAMILIES = {
    "elementwise": _for_tensors(_ELEMENTWISE),
    "scaled noise": _for_tensors(_RANDOM),
    "array updates": {
        kind: [template.replace("SAME", kind).replace("ELEMENT", element) for template in _ARRAY_UPDATES]
        for kind, element in ELEMENTS.items()
    },
    "arrays": {
        "scalar": ["{scalars:a}.read({int} % {a}.size())", "{scalars}.pop()[1]"],
        "row": ["{rows:a}.read(-1 - {int} % {a}.size())", "e.sin(e.sum({rows}.stack(), axis=0))"],
        "vector": ["{scalars}.stack()[-6:]", "{vectors:a}.read({int} % {a}.size())", "{vectors}.pop()[1]"],
        "int": ["{scalars}.size()"],
        "scalars": [
            "e.TensorArray.unstack({vector})",
            "e.TensorArray(real, []).append({scalar})",
            "{nest:a}.read({int} % {a}.size())",
        ],
        "rows": ["e.TensorArray.unstack({matrix})"],
        "vectors": ["e.TensorArray(real, [None]).append({vector})"],
        "nest": ["e.TensorArray(real, [], depth=2).append({scalars})"],
    },
    "integers": {
        "scalar": ["e.sin({scalar} + e.astype({int}, real))", "e.asarray({constant}, real)"],
        "vector": ["e.sin({scalar} + e.astype({ints}, real))"],
        "int": [
            "{int} + 1",
            "({int} * 3 + {int}) % 7",
            "{int} - {vector}.shape[0]",
            "-{int} // 2",
            "({int} & 6) | ({int} & 1)",
            "~{int} ^ {int}",
            "({int} % 16 << {int} % 3) >> 1",
            "e.abs({int}) * e.sign({int}) % 11",
            "e.pow({int} % 4, {int} % 3)",
            "e.astype(e.astype({int} * 50, 'i8') + 100, 'i64') // 16",
            "e.astype(e.astype({int}, 'u8') >> 4, 'i64')",
            "e.astype(4 * e.sin({scalar}) + {constant}, 'i64') % 9",
            "e.astype({scalar} < {constant}, 'i64')",
            "e.sum({ints}) % 13",
            "e.max({ints})",
            "e.argmin({ints})",
            "{key} & 7",
        ],
        "ints": [
            "e.arange({int} % 4 + 1)",
            "e.stack([{int}, {int}])",
            "({ints} * 5 + {int}) % 9",
            "e.maximum({ints}, {int}) - e.minimum({int}, 2)",
            "e.astype(e.astype({ints}, 'i32') ^ 5, 'i64')",
            "e.cumulative_sum({ints}) % 8",
            "e.where({ints:a} != {int}, {a}, 3)",
        ],
    },
    "reductions": {
        "scalar": [
            "e.mean({vector})",
            "e.sin(e.sum({bag}))",
            "e.prod(e.sin({bag}))",
            "e.prod(e.cos({row}))",
            "e.max(untied({vector}, {constant}))",
            "e.min(untied({matrix}, {constant}))",
            "e.logsumexp({vector})",
            "e.tanh(e.var({vector}))",
            "e.mean({image})",
        ],
        "row": [
            "e.mean({matrix}, axis=0)",
            "e.prod(e.sin({matrix}), axis=1)",
            "e.max(untied({matrix}, {constant}), axis=1)",
            "e.logsumexp({matrix}, axis=0)",
            "e.softmax({row}, -1)",
        ],
        "vector": ["e.log_softmax({vector}, 0)", "e.sin(e.sum({image}, axis=(0, 1, 3)))"],
        "matrix": ["e.softmax({matrix}, 0)", "{matrix:m} - e.min(untied({m}, {constant}), axis=1, keepdims=True)"],
        "image": ["e.log_softmax({image}, 1)"],
        "int": ["e.argmax(untied({vector}, {constant}))"],
        "ints": ["e.argmin(untied({matrix}, {constant}), axis=0)"],
    },
    "scans": {
        "row": ["e.cumulative_prod(e.cos({row}))"],
        "vector": ["e.sin(e.cumulative_sum({vector}))", "e.cumulative_prod(e.sin({vector}))"],
        "bag": ["e.sin(e.cumulative_sum({bag}))"],
        "matrix": ["e.sin(e.cumulative_sum({matrix}, axis=1))", "e.cumulative_prod(e.sin({matrix}), axis=0)"],
    },
    "sorting": {
        "row": ["e.sort(untied({row}, {constant}), descending=True)", "{row}[e.argsort(untied({row}, {constant}))]"],
        "vector": [
            "e.sort(untied({vector}, {constant}))",
            "e.top_k(untied({vector:v}, {constant}), {int} % {v}.shape[0] + 1)[0]",
        ],
        "bag": ["e.sort(untied({bag}, {constant}))"],
        "matrix": [
            "e.sort(untied({matrix}, {constant}), axis=0)",
            "e.take_along_axis({matrix}, e.argsort(untied({matrix}, {constant}), axis=1), axis=1)",
        ],
        "ints": ["e.argsort({ints}, descending=True)", "e.top_k(untied({vector}, {constant}), 1, largest=False)[1]"],
    },
    "indexing": {
        "scalar": ["{vector:v}[{int} % {v}.shape[0]]", "{matrix:m}[{int} % {m}.shape[0], -1]", "{image}[0, 1, -1, 0]"],
        "row": ["{matrix:m}[{int} % {m}.shape[0]]", "{matrix:m}[e.arange({m}.shape[0]), {int} % {m}.shape[0]]"],
        "vector": [
            "{vector:v}[{int} % {v}.shape[0] :]",
            "{vector}[::2]",
            "{vector:v}[{ints} % {v}.shape[0]]",
            "e.dynamic_slice({vector:v}, [{int} % {v}.shape[0]], [1])",
        ],
        "bag": ["{vector:v}[{v} > {constant}]", "{vector}[: {int} % 3]", "{bag}[1:]"],
        "matrix": ["e.take({matrix:m}, (e.arange({m}.shape[0]) * {int}) % {m}.shape[0], axis=1)"],
        "int": ["{ints:a}[{int} % {a}.shape[0]]"],
    },
    # Only even rows are gathered, so a sparse gradient has no odd ones.
    "table": {
        "scalar": ["e.sin({scalar} + e.sum({table}[{int} % 4 * 2]))"],
        "row": [
            "e.sin({row} * {table}[{int} % 4 * 2])",
            "{table}[-2 - {int} % 4 * 2]",
            "e.sin({row} + e.sum({table:t}[{ints} * 2 % {t}.shape[0]], axis=0))",
        ],
        "vector": ["e.tanh(e.take({table}, {ints} % 4 * 2, axis=0) @ {row})"],
    },
    "scatters": {
        "row": [
            "{row:v}.at[{int} % {v}.shape[0]].set({scalar})",
            "{row}.at[-1].add({scalar})",
            "{row:v}.at[{ints} % {v}.shape[0]].add(e.sin({scalar}))",
        ],
        "vector": [
            "{vector}.at[::2].set({scalar})",
            "{vector}.at[{int} % 3 :].add({scalar})",
            "{vector:v}.at[{ints:i} % {v}.shape[0]].set(e.sin({scalar} + e.astype({i}, real)))",
            "untied({vector:v}, {constant}).at[{ints:i} % {v}.shape[0]]"
            ".max(untied({scalar} + e.astype({i}, real), {constant}) + {constant})",
            "e.dynamic_update_slice({vector:v}, {row}[:1], [{int} % {v}.shape[0]])",
        ],
        "matrix": [
            "{matrix:m}.at[{int} % {m}.shape[0]].set({row})",
            "{matrix}.at[:, 0].add({row})",
            "{matrix:m}.at[{ints} % {m}.shape[0]].add(e.sin({row}))",
        ],
        "image": ["{image}.at[:, 0, 1:].set({scalar})"],
    },
    "shapes": {
        "row": ["e.flip({row})", "e.roll({row}, {int}, 0)", "e.cos({row} + {vector}[:1])"],
        "vector": [
            "{row}",
            "e.tanh({vector:v}) * e.flip({v})",
            "e.concat([{vector}, {vector}])[-7:]",
            "e.concat([{bag}, {row}])[:7]",
            "e.stack([{scalar}, {scalar}])",
            "e.pad({vector}[:4], (1, 2), constant_values={scalar})",
            "e.tile({vector}[:3], [{int} % 2 + 1])",
            "e.reshape({matrix}, (-1,))[:7]",
        ],
        "bag": ["{vector}", "e.pad({bag}[:5], (0, 1), constant_values={scalar})", "e.concat([{bag}, {bag}])[:7]"],
        "matrix": ["{matrix}.T", "e.broadcast_to({row}, {matrix}.shape)"],
        "image": ["e.permute_dims({image}, (0, 1, 3, 2))", "e.flip({image}, 1)"],
    },
    "products": {
        "scalar": ["e.tanh({row} @ {row})", "e.sin({bag:b} @ e.cos({b}))"],
        "row": ["e.tanh({matrix} @ {row})", "e.sin({row} @ {matrix})"],
        "matrix": [
            "e.sin({matrix} @ {matrix})",
            "e.tanh({row}[:, None] * {row}) + {matrix}",
            "e.attention(e.sin({matrix}), e.cos({matrix}), {matrix})",
        ],
        "image": [
            "e.sin({kernel}[0] @ {image}[:, :, :2])",
            "e.attention(e.sin({image:a}), e.cos({a}[:, :, 1:]), {a}[:, :1, :-1], causal=True, scale=0.7)",
        ],
    },
    "convolution": {
        "vector": ["e.sin(e.conv1d({vector}[None, None], {kernel}[:1, :1, 0], padding=1)[0, 0, :7])"],
        "image": [
            "e.sin(e.conv2d({image}, {kernel}, padding=1)[:, :, :4, :4])",
            "e.tanh(e.conv2d({image}, {kernel}, stride=2, padding=1))",
            "e.sin(e.conv2d({image}, {kernel}[:, :1], padding=1, dilation=2, groups=2))",
            "e.sin(e.conv_transpose2d({image}[:, :, :2, :2], {kernel}, stride=(1, 2)))",
        ],
    },
    "pooling": {
        "vector": [
            "e.max_pool1d(untied({vector}, {constant})[None, None], 2, padding=1)[0, 0]",
            "e.avg_pool1d({vector}[None, None], 3, stride=1, padding=1)[0, 0]",
            "e.reshape(e.max_pool2d(untied({image}, {constant}), 2), (-1,))[:7]",
        ],
        "image": [
            "e.max_pool2d(untied({image}, {constant}), 3, stride=1, padding=1)",
            "e.avg_pool2d({image}, 2, padding=1)",
        ],
    },
    "draws": {
        "int": ["e.random.integers({key}, (), -3, {int} % 5 + 1)", "e.random.categorical({key}, {vector})"],
        "ints": ["e.random.integers({key}, ({int} % 3 + 1,), 0, 9)", "e.random.categorical({key}, {matrix}, axis=0)"],
        "vector": ["e.random.permutation({key}, {vector})"],
        "key": ["e.random.fold_in({key}, {int})", "e.random.split({key})[1]", "e.random.split({key}, 3)[{int} % 3]"],
    },
    "segments": {
        "row": ["e.sin(e.segment_sum({matrix:m}, offsets({ints}, {m}.shape[0]))[-1])"],
        "vector": [
            "e.sin(e.segment_sum({bag:v}, offsets({ints}, {v}.shape[0])))",
            "e.segment_mean({vector:v}, offsets({ints}, {v}.shape[0]))",
            "(lambda most: e.where(e.isfinite(most), most, {scalar}))"
            "(e.segment_max(untied({vector:v}, {constant}), offsets({ints}, {v}.shape[0])))",
        ],
        "ints": ["e.segment_ids(offsets({ints}, {vector:v}.shape[0]), {v}.shape[0])[:5]"],
    },
    # The root is often NaN, and must not reach a gradient from the branch that rejects it.
    "rejected values": {
        "scalar": [
            "(lambda root: e.cond(root > 0.43217, lambda: root, lambda: {scalar}))(e.sqrt({scalar} + {constant}))"
        ],
    },
    "pullbacks": {"row": ["e.sin({pullback}({row})[0])"]},
}

# How often each family is chosen, where that is not 1.
WEIGHTS = {"elementwise": 4, "array updates": 3, "integers": 1.5, "convolution": 2, "pooling": 1.5, "pullbacks": 6}

PREDICATES = [
    "{scalar} < {constant}",
    "e.mean({vector}) >= {constant}",
    "e.any({row} <= {constant})",
    "e.all({bag} > {constant})",
    "{int} % 2 == 0",
    "({int} % 3 != 0) & ~({scalar} > {constant})",
    "{vector}.shape[0] > 2",
]

# A scalar that depends on a value of each kind.
SUMMARIES = {
    "scalar": "{}",
    "bag": "e.sum({})",
    "scalars": "e.mean({}.stack())",
    "rows": "e.mean({}.stack())",
    "vectors": "e.mean({}.read(-1))",
    "nest": "{}.read(-1).read(0)",
    "int": "e.astype({}, real)",
    "ints": "e.astype(e.sum({}), real)",
    "key": "e.astype({} & 3, real)",
} | dict.fromkeys(["row", "vector", "matrix", "image"], "e.mean({})")

# A value of each kind that depends on another such VALUE, and on a SCALAR.
MIXTURES = {
    "scalars": "(VALUE).append(e.sin(SCALAR))",
    "rows": "(VALUE).append(e.sin({row} + SCALAR))",
    "vectors": "(VALUE).append(e.sin({vector} + SCALAR))",
    "nest": "(VALUE).append({scalars}.write(0, e.sin(SCALAR)))",
} | dict.fromkeys(TENSORS, "0.7 * (VALUE) + e.sin(SCALAR)")
