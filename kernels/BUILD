load("//tools/bazel:cc.bzl", "batched_library")

batched_library(
    name = "device",
    srcs = [
        "account.cc",
        "device.cc",
        "freed_pages.cc",
        "memory.cc",
        "routine.cc",
        "sliding_window.cc",
        "small_tensor.cc",
        "tensor.cc",
    ],
    hdrs = [
        "account.h",
        "device.h",
        "element_functions.h",
        "freed_pages.h",
        "memory.h",
        "routine.h",
        "run_control.h",
        "sliding_window.h",
        "small_tensor.h",
        "tensor.h",
    ],
    visibility = [
        "//core:__subpackages__",
        "//kernels:__subpackages__",
        "//server:__subpackages__",
        "//tests/sanitizers:__pkg__",
    ],
    deps = ["//core/ir"],
)

cc_library(
    name = "collective",
    hdrs = ["collective.h"],
    visibility = [
        "//kernels:__subpackages__",
        "//server:__subpackages__",
    ],
    deps = [":device"],
)

cc_library(
    name = "library_loader",
    hdrs = ["library_loader.h"],
    linkopts = ["-ldl"],
    visibility = [
        "//kernels:__subpackages__",
        "//server/group:__pkg__",
    ],
    deps = ["@conda//:absl"],
)

cc_test(
    name = "memory_test",
    size = "small",
    srcs = ["memory_test.cc"],
    deps = [
        ":device",
        "@conda//:gtest_main",
    ],
)
