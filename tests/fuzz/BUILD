load("//tools/bazel:cc.bzl", "batched_binary")

# ./dev fuzz builds these with --config=asan, without which they would have no coverage to go by.

cc_library(
    name = "rig",
    srcs = ["rig.cc"],
    hdrs = ["rig.h"],
    linkopts = ["-fsanitize=fuzzer"],
    deps = [
        "//core/runtime:value",
        "//kernels/cpu:device",
    ],
)

cc_library(
    name = "forms",
    srcs = ["forms.cc"],
    hdrs = ["forms.h"],
    deps = [
        "//core/text",
        "//core/wire",
    ],
)

cc_library(
    name = "any_field",
    srcs = ["any_field.cc"],
    hdrs = [
        "any_field.h",
        "dice.h",
    ],
    deps = ["@conda//:protobuf"],
)

cc_binary(
    name = "text",
    srcs = ["text_fuzzer.cc"],
    deps = [
        ":forms",
        ":rig",
    ],
)

batched_binary(
    name = "program",
    srcs = [
        "inputs.cc",
        "inputs.h",
        "mutator.cc",
        "mutator.h",
        "program_fuzzer.cc",
    ],
    deps = [
        ":any_field",
        ":forms",
        ":rig",
        "//core/engine",
    ],
)

cc_binary(
    name = "checkpoint",
    srcs = ["checkpoint_fuzzer.cc"],
    deps = [
        ":any_field",
        ":rig",
        "//server/state",
    ],
)
