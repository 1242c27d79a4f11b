load("//tools/bazel:cc.bzl", "batched_library")

batched_library(
    name = "state",
    srcs = [
        "database.cc",
        "disk_error.h",
        "state_folder.cc",
        "tensor_file.cc",
    ],
    hdrs = [
        "database.h",
        "descriptor.h",
        "state_folder.h",
        "tensor_file.h",
    ],
    visibility = [
        "//server:__subpackages__",
        "//tests/fuzz:__pkg__",
    ],
    deps = [
        "//core/runtime:value",
        "//server:random_name",
        "@conda//:protobuf",
        "@conda//:sqlite",
    ],
)
