"""The workspace's repositories. All are written locally; none is downloaded."""

# Each library, and the pkg-config modules that say how to link it.
_PKG_CONFIG = {
    "absl": [
        "absl_check",
        "absl_crc32c",
        "absl_flags",
        "absl_flags_parse",
        "absl_flat_hash_map",
        "absl_flat_hash_set",
        "absl_log",
        "absl_log_globals",
        "absl_log_initialize",
        "absl_statusor",
        "absl_str_format",
        "absl_synchronization",
    ],
    "crypto": ["libcrypto"],
    "grpc": ["grpc++"],
    "gtest_main": ["gmock_main"],
    "highway": ["libhwy"],
    "protobuf": ["protobuf"],
    "sqlite": ["sqlite3"],
}

# Those that pkg-config does not know. Reflection registers itself, so nothing refers to it.
_LINK_FLAGS = {
    "grpc_reflection": ["-Wl,--push-state,--no-as-needed", "-lgrpc++_reflection", "-Wl,--pop-state"],
    "onednn": ["-ldnnl"],
    "prometheus": ["-lprometheus-cpp-pull", "-lprometheus-cpp-core"],
}

def _link_flags(ctx, prefix, modules):
    result = ctx.execute(
        [prefix + "/bin/pkg-config", "--libs-only-l"] + modules,
        environment = {"PKG_CONFIG_PATH": prefix + "/lib/pkgconfig"},
    )
    if result.return_code != 0:
        fail("pkg-config failed for %s: %s" % (modules, result.stderr))
    return [flag for flag in result.stdout.strip().split(" ") if flag]

def _llvm_flags(ctx, prefix):
    """The static libraries of the compiler, which are far smaller than the shared one."""
    result = ctx.execute([prefix + "/bin/llvm-config", "--link-static", "--libs", "orcjit", "x86codegen", "passes", "irreader"])
    if result.return_code != 0:
        fail("llvm-config failed: " + result.stderr)
    return result.stdout.strip().split(" ") + ["-lz", "-lzstd"]

def _conda_impl(ctx):
    prefix = ctx.os.environ.get("EDDY_TOOLCHAIN")
    if not prefix:
        fail("Run Bazel as ./dev bazel, which installs the toolchain.")
    libraries = {name: _link_flags(ctx, prefix, modules) for name, modules in _PKG_CONFIG.items()} | _LINK_FLAGS
    libraries["llvm"] = _llvm_flags(ctx, prefix)
    ctx.file("prefix.bzl", "PREFIX = %r\n" % prefix)
    ctx.template("BUILD", ctx.attr._template, {"%{libraries}": repr(libraries), "%{prefix}": prefix})

_conda = repository_rule(
    implementation = _conda_impl,
    attrs = {"_template": attr.label(default = "//tools/bazel:conda.BUILD.tpl")},
    environ = ["EDDY_TOOLCHAIN"],
)

_CUDA_BUILD = """
cc_library(
    name = "headers",
    hdrs = glob(["cuda/*.h", "cuda/*.hpp", "cuda/crt/**", "cuda/nv/**", "cudnn/*.h"]),
    includes = ["cuda", "cudnn"],
    visibility = ["@//kernels/cuda:__subpackages__", "@//tests/cuda:__subpackages__", "@cudnn_frontend//:__pkg__"],
)
"""

def _cuda_impl(ctx):
    prefix = ctx.os.environ.get("EDDY_CUDA_HEADERS")
    ctx.symlink(prefix + "/targets/x86_64-linux/include", "cuda")
    ctx.symlink(prefix + "/include", "cudnn")
    ctx.file("BUILD", _CUDA_BUILD)

# Only headers: the libraries are loaded at run time.
_cuda = repository_rule(implementation = _cuda_impl, environ = ["EDDY_CUDA_HEADERS"])

_CUDNN_FRONTEND_BUILD = """
cc_library(
    name = "headers",
    hdrs = glob(["include/**"]),
    includes = ["include"],
    visibility = ["@//kernels/cuda:__pkg__"],
    deps = ["@cuda//:headers"],
)
"""

_MPI_BUILD = """
cc_library(
    name = "headers",
    hdrs = glob(["include/mpi*.h", "include/openmpi/mpiext/*.h"]),
    includes = ["include"],
    visibility = ["@//server/group:__pkg__"],
)
"""

def _headers_impl(ctx):
    ctx.symlink(ctx.os.environ.get(ctx.attr.variable) + "/include", "include")
    ctx.file("BUILD", ctx.attr.build)

# The folder include/ of the prefix that a variable names.
_headers = repository_rule(
    implementation = _headers_impl,
    attrs = {"build": attr.string(), "variable": attr.string()},
    environ = ["EDDY_CUDNN_FRONTEND", "EDDY_MPI_HEADERS"],
)

def _stand_in_impl(ctx):
    ctx.file(ctx.attr.package + "BUILD")
    ctx.file(ctx.attr.package + ctx.attr.file, ctx.attr.content)

_stand_in = repository_rule(
    implementation = _stand_in_impl,
    attrs = {"content": attr.string(), "file": attr.string(), "package": attr.string()},
)

def _forward_to_native(rules):
    return "".join(["def %s(**kwargs):\n    native.%s(**kwargs)\n" % (rule, rule) for rule in rules])

# buildifier: disable=unnamed-macro
def eddy_repositories():
    """Declares the repositories of the toolchain, CUDA and MPI, and stand-ins for the three that Bazel would otherwise fetch."""
    _conda(name = "conda")
    _cuda(name = "cuda")
    _headers(name = "cudnn_frontend", build = _CUDNN_FRONTEND_BUILD, variable = "EDDY_CUDNN_FRONTEND")
    _headers(name = "mpi", build = _MPI_BUILD, variable = "EDDY_MPI_HEADERS")
    _stand_in(
        name = "rules_cc",
        package = "cc/",
        file = "defs.bzl",
        content = _forward_to_native(["cc_library", "cc_binary", "cc_toolchain", "cc_toolchain_suite"]),
    )
    _stand_in(
        name = "rules_python",
        package = "python/",
        file = "defs.bzl",
        content = _forward_to_native(["py_library", "py_binary", "py_test", "py_runtime"]),
    )
    _stand_in(name = "bazel_skylib", file = "bzl_library.bzl", content = "def bzl_library(**kwargs):\n    pass\n")
