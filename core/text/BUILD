load("//tools/bazel:cc.bzl", "batched_library")

batched_library(
    name = "text",
    srcs = [
        "lexer.cc",
        "lexer.h",
        "parse.cc",
        "print.cc",
    ],
    hdrs = ["text.h"],
    visibility = [
        "//core:__subpackages__",
        "//server:__subpackages__",
        "//tests/fuzz:__pkg__",
    ],
    deps = ["//core/ir"],
)

cc_test(
    name = "text_test",
    size = "small",
    srcs = ["text_test.cc"],
    deps = [
        ":text",
        "@conda//:gtest_main",
    ],
)
