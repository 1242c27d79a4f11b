load("//tools/bazel:cc.bzl", "batched_library")

batched_library(
    name = "wire",
    srcs = [
        "decode_program.cc",
        "encode_program.cc",
        "pieces.cc",
        "types.cc",
        "value.cc",
    ],
    hdrs = [
        "pieces.h",
        "program.h",
        "types.h",
        "value.h",
    ],
    visibility = [
        "//server:__subpackages__",
        "//tests/fuzz:__pkg__",
    ],
    deps = [
        "//core/ir",
        "//core/runtime:value",
        "//proto:program",
        "//proto:tensor",
    ],
)
