"""The generated parts of the Python client: protobuf modules, the op table, and the plain op wrappers."""

import subprocess
import textwrap

from sources import NOTICE, Row, Sources

CLIENT = "client/python"


def generate(sources: Sources) -> dict[str, str]:
    files = _protobuf_modules(sources)
    for name, text in (("_tracing/op_table.py", _op_table(sources)), ("_ops/primitives.py", _wrappers(sources))):
        path = f"{CLIENT}/eddy/{name}"
        files[path] = _formatted(sources, path, text)
    return {path: f"# {NOTICE}\n{text}" for path, text in files.items()}


def _protobuf_modules(sources: Sources) -> dict[str, str]:
    plugin = f"--plugin=protoc-gen-grpc={sources.tool('grpc_python_plugin')}"
    modules = sources.protoc("--python_out=.", "--pyi_out=.", "--grpc_out=.", plugin)
    modules["eddy/v1/__init__.py"] = '"""The messages and the stub of the protobuf package eddy.v1."""\n'
    # The plugin also writes a stub module for each file that has no service.
    return {
        f"{CLIENT}/{name}": text for name, text in modules.items() if not name.endswith("_grpc.py") or "Stub" in text
    }


def _op_table(sources: Sources) -> str:
    sets = {op["dtype_set"]: tuple(op["dtypes"]) for op in sources.ops}
    lines = [
        '"""The server\'s op table, as far as tracing needs it."""',
        "",
        "from eddy._tracing.op_info import OpInfo",
        "",
        f"IR_VERSION = {sources.ir_version}",
        f"DTYPE_SETS = {sets!r}",
        f"ATTRIBUTE_KINDS = { ({use['name']: use['kind'] for op in sources.ops for use in op['attributes']})!r}",
        "OPS = {",
    ]
    for op in sources.ops:
        operands = " ".join(f"{'*' * o['variadic']}{o['name']}:{o['kind']}" for o in op["operands"])
        lines.append(
            f"{op['name']!r}: OpInfo({op['rule']!r}, {operands!r}, {op['dtype_set']!r}, {op['result_dtype']!r}),"
        )
    return "\n".join([*lines, "}"])


def _is_plain(op: Row) -> bool:
    """Whether the op's wrapper needs only to promote its operands."""
    return op["rule"] == "elementwise" and not op["attributes"] and all(o["kind"] == "data" for o in op["operands"])


def _wrappers(sources: Sources) -> str:
    ops = [op for op in sources.ops if _is_plain(op)]
    lines = [
        '"""The elementwise functions that are one op each."""',
        "",
        "from eddy._tracing.promotion import elementwise",
        "from eddy._tracing.tensor import Tensor, TensorLike",
        "",
        f"__all__ = {sorted(op['name'] for op in ops)!r}",
    ]
    for op in ops:
        names = [operand["name"] for operand in op["operands"]]
        summary = "\n    ".join(textwrap.wrap(op["summary"], 110))
        lines += [
            f"def {op['name']}({', '.join(f'{name}: TensorLike' for name in names)}, /) -> Tensor:",
            f'    """{summary}"""',
            f"    return elementwise({op['name']!r}, {', '.join(names)})",
        ]
    return "\n".join(lines)


def _formatted(sources: Sources, path: str, text: str) -> str:
    command = [str(sources.tool("ruff")), "format", "--stdin-filename", path]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, cwd=sources.root, check=True).stdout
