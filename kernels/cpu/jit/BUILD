load("//tools/bazel:cc.bzl", "batched_library")

batched_library(
    name = "jit",
    srcs = [
        "compiler.cc",
        "emitter.cc",
        "emitter.h",
        "linker.cc",
        "register_ops.cc",
        "register_ops.h",
        "routine_source.cc",
        "row_source.cc",
    ],
    hdrs = [
        "compiler.h",
        "linker.h",
        "source.h",
    ],
    visibility = ["//kernels/cpu:__subpackages__"],
    deps = [
        "//core/ir",
        "//kernels:device",
        "@conda//:llvm",
    ],
)

cc_test(
    name = "compiler_test",
    size = "small",
    srcs = ["compiler_test.cc"],
    deps = [
        ":jit",
        "@conda//:gtest_main",
    ],
)
