load("//tools/bazel:cc.bzl", "batched_library")

package(default_visibility = ["//server:__subpackages__"])

batched_library(
    name = "log",
    srcs = [
        "call_log.cc",
        "log.cc",
    ],
    hdrs = [
        "call_log.h",
        "call_record.h",
        "log.h",
    ],
    deps = ["//core/ir"],
)

cc_library(
    name = "metrics",
    srcs = ["metrics.cc"],
    hdrs = ["metrics.h"],
    deps = [
        ":log",
        "//server:registry",
        "@conda//:prometheus",
    ],
)
