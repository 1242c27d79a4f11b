load("//tools/bazel:cc.bzl", "batched_library")

batched_library(
    name = "engine",
    srcs = [
        "function.cc",
        "non_finite.cc",
        "non_finite.h",
        "numerics_check.cc",
        "numerics_check.h",
        "split_function.cc",
    ],
    hdrs = [
        "function.h",
        "mask_cache.h",
        "split_function.h",
    ],
    visibility = [
        "//core/training:__pkg__",
        "//server:__subpackages__",
        "//tests/fuzz:__pkg__",
    ],
    deps = [
        "//core/autodiff",
        "//core/ir",
        "//core/passes",
        "//core/runtime:interpreter",
    ],
)

cc_test(
    name = "supervised_work_test",
    size = "small",
    srcs = ["supervised_work_test.cc"],
    deps = [
        ":engine",
        "//core/text",
        "//kernels/cpu:device",
        "@conda//:gtest_main",
    ],
)
