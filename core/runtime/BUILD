load("//tools/bazel:cc.bzl", "batched_library")

package(default_visibility = [
    "//core:__subpackages__",
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
])

batched_library(
    name = "value",
    srcs = [
        "array.cc",
        "array_nodes.h",
        "conform.cc",
        "heap_meter.cc",
        "heap_meter.h",
        "memory_tally.cc",
        "profile.cc",
        "supervision.cc",
        "value.cc",
        "views.cc",
    ],
    hdrs = [
        "conform.h",
        "context.h",
        "memory_tally.h",
        "profile.h",
        "supervision.h",
        "value.h",
        "views.h",
    ],
    deps = [
        "//core/ir",
        "//kernels:device",
    ],
)

batched_library(
    name = "interpreter",
    srcs = [
        "array_ops.cc",
        "budget_ops.cc",
        "control_ops.cc",
        "instruction.cc",
        "kernel_ops.cc",
        "movement_ops.cc",
        "native_loop.cc",
        "native_loop.h",
        "plan.cc",
        "routine_writer.cc",
        "routine_writer.h",
        "scalar_ops.cc",
    ],
    hdrs = [
        "instruction.h",
        "plan.h",
    ],
    deps = [":value"],
)

cc_test(
    name = "runtime_test",
    size = "small",
    srcs = ["runtime_test.cc"],
    deps = [
        ":interpreter",
        "//core/passes",
        "//core/text",
        "//kernels/cpu:device",
        "@conda//:gtest_main",
    ],
)
