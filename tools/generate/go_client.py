"""The generated parts of the Go client: protobuf stubs, the op table, and the builder's method for each op."""

import subprocess
import textwrap

from sources import Row, Sources

CLIENT = "client/go"
MODULE = "eddy.example/eddy"
# Names that are not just their words, capitalised.
SPELLINGS = {
    "argmax": "ArgMax",
    "argmin": "ArgMin",
    "argsort": "ArgSort",
    "isfinite": "IsFinite",
    "isnan": "IsNaN",
    "keepdims": "KeepDims",
    "logsumexp": "LogSumExp",
    "matmul": "MatMul",
    "segment_ids": "SegmentIDs",
    "signbit": "SignBit",
}
ATTRIBUTE_TYPES = {"int": "int", "bool": "bool", "ints": "[]int", "string": "string", "dtype": "tensor.DType"}
# Ops with these rules hold regions, or go with one that does. Their methods are written by hand.
REGION_RULES = {"branch", "loop", "vjp", "pullback", "custom_vjp", "checkpoint"}
RESULT_COUNTS = {"effect": 0, "top_k": 2, "array_pop": 2, "attention": 2}


def generate(sources: Sources) -> dict[str, str]:
    ops = [op for op in sources.ops if "plumbing" not in op["traits"] and op["rule"] not in REGION_RULES]
    written = {"op_table.go": _op_table(sources, ops), "ops.go": _methods(ops), "options.go": _options(ops)}
    files = {f"{CLIENT}/graph/{name}": _formatted(sources, text) for name, text in written.items()}
    return files | _stubs(sources)


def _stubs(sources: Sources) -> dict[str, str]:
    packages = {f"eddy/v1/{path.name}": f"{MODULE}/eddypb" for path in (sources.root / "proto/eddy/v1").glob("*.proto")}
    packages["google/rpc/status.proto"] = "google.golang.org/genproto/googleapis/rpc/status"
    options = ",".join([f"module={MODULE}", *(f"M{proto}={package}" for proto, package in packages.items())])
    flags = []
    for plugin in ["go", "go-grpc"]:
        find = [str(sources.tool("go")), "tool", "-n", f"protoc-gen-{plugin}"]
        path = subprocess.run(find, cwd=sources.root / "tools/go", stdout=subprocess.PIPE, text=True, check=True).stdout
        flags += [f"--plugin=protoc-gen-{plugin}={path.strip()}", f"--{plugin}_out=.", f"--{plugin}_opt={options}"]
    return {f"{CLIENT}/{name}": text for name, text in sources.protoc(*flags).items()}


def _exported(name: str) -> str:
    return SPELLINGS.get(name) or name.title().replace("_", "")


def _local(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


def _op_table(sources: Sources, ops: list[Row]) -> str:
    lines = [
        'import "eddy.example/eddy/tensor"',
        f"const irVersion = {sources.ir_version}",
        "var dtypeSets = map[string][]tensor.DType{",
    ]
    for name, dtypes in {op["dtype_set"]: op["dtypes"] for op in ops}.items():
        constants = ", ".join("tensor.Bool" if each == "bool" else f"tensor.{each.upper()}" for each in dtypes)
        lines.append(f'"{name}": {{{constants}}},')
    lines += ["}", "var opTable = map[string]opInfo{"]
    for op in ops:
        operands = ", ".join(f'{{"{each["name"]}", {each["kind"]}Operand}}' for each in op["operands"])
        options = ", ".join(f'"{each["name"]}"' for each in op["attributes"] if not each["required"])
        fields = f'"{op["rule"]}", "{op["dtype_set"]}", "{op["result_dtype"]}", []operandInfo{{{operands}}}'
        listed = f"[]string{{{options}}}" if options else "nil"
        lines.append(f'"{op["name"]}": {{{fields}, {listed}}},')
    return "\n".join([*lines, "}"])


def _setting(attribute: Row) -> str:
    parameter = _local(attribute["name"])
    return f'"{attribute["name"]}": ' + (f"literal{{{parameter}}}" if attribute["kind"] == "tensor" else parameter)


def _method(op: Row) -> str:
    """It takes the operands, the required attributes, and last the options, or else a repeated operand."""
    operands, name = op["operands"], _exported(op["name"])
    required = [each for each in op["attributes"] if each["required"]]
    optional = [f"[{_exported(each['name'])}]" for each in op["attributes"] if not each["required"]]
    repeated = [each for each in operands if each["variadic"]]
    last = repeated[0] if len(repeated) == 1 and not optional else None
    parameters = [f"{_local(each['name'])} {'[]' * each['variadic']}Operand" for each in operands if each is not last]
    parameters += [f"{_local(each['name'])} {ATTRIBUTE_TYPES.get(each['kind'], 'Operand')}" for each in required]
    parameters += ["options ...Option"] if optional else [f"{_local(last['name'])} ...Operand"] if last else []

    groups = ", ".join(_local(each["name"]) if each["variadic"] else f"{{{_local(each['name'])}}}" for each in operands)
    settings = ", ".join(map(_setting, required))
    attributes = f"attributes{{{settings}}}" if settings else "nil"
    call = f'b.apply("{op["name"]}", [][]Operand{{{groups}}}, {attributes}, {"options" if optional else "nil"})'
    count = RESULT_COUNTS.get(op["rule"], 1)
    results, body = [("", call), ("Value", f"return {call}[0]"), ("(Value, Value)", f"r := {call}\nreturn r[0], r[1]")][
        count
    ]

    summary = f"{name} adds the op {op['name']}. {op['summary'].replace('`', '')}"
    comment = textwrap.wrap(summary + (f" Its options are {', '.join(optional)}." if optional else ""), 117)
    return (
        "".join(f"// {line}\n" for line in comment)
        + f"func (b *Builder) {name}({', '.join(parameters)}) {results} {{\n{body}\n}}\n"
    )


def _methods(ops: list[Row]) -> str:
    return "\n".join(['import "eddy.example/eddy/tensor"', *map(_method, ops)])


def _options(ops: list[Row]) -> str:
    kinds = {each["name"]: each["kind"] for op in ops for each in op["attributes"] if not each["required"]}
    forms = {"bool": ("", "true"), "int": ("value int", "value"), "ints": ("values ...int", "values")}
    lines = []
    for name, kind in sorted(kinds.items()):
        parameter, value = forms[kind]
        lines.append(f"// {_exported(name)} sets the attribute {name} of an op that has it.")
        lines.append(f'func {_exported(name)}({parameter}) Option {{ return Option{{"{name}", {value}}} }}\n')
    return "\n".join(lines)


def _formatted(sources: Sources, body: str) -> str:
    # Go's tools know a generated file by these words.
    text = f"// Code generated by ./dev generate. DO NOT EDIT.\n\npackage graph\n\n{body}\n"
    return subprocess.run([sources.tool("gofmt")], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
