load("//tools/bazel:cc.bzl", "batched_library")

batched_library(
    name = "named",
    srcs = [
        "checksum.cc",
        "disk_quota.cc",
        "named_dataset.cc",
        "named_program.cc",
    ],
    hdrs = [
        "catalog.h",
        "checksum.h",
        "disk_quota.h",
        "named_dataset.h",
        "named_program.h",
    ],
    visibility = ["//server:__subpackages__"],
    deps = [
        "//core/training",
        "//core/wire",
        "//proto:training",
        "//server:messages",
        "//server:resources",
        "//server/state",
    ],
)
