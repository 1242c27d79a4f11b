load("//tools/bazel:cc.bzl", "batched_library", "batched_test")

batched_library(
    name = "passes",
    srcs = [
        "attention_composites.cc",
        "composites.cc",
        "composites.h",
        "dead_code.cc",
        "fold.cc",
        "fold.h",
        "fuse.cc",
        "hide_conflicts.cc",
        "hoist.cc",
        "loop_products.cc",
        "lower.cc",
        "number_values.cc",
        "optimize.cc",
        "place.cc",
        "predicates.cc",
        "predicates.h",
        "probes.cc",
        "random_composites.cc",
        "segment_composites.cc",
        "shown_values.cc",
        "shown_values.h",
        "simplify.cc",
        "strip.cc",
    ],
    hdrs = [
        "dead_code.h",
        "hide_conflicts.h",
        "lower.h",
        "optimize.h",
        "place.h",
        "probes.h",
        "simplify.h",
        "strip.h",
        "substitution.h",
    ],
    visibility = ["//core:__subpackages__"],
    deps = [
        "//core/ir",
        "//kernels:device",
    ],
)

batched_test(
    name = "passes_test",
    size = "small",
    srcs = [
        "optimize_test.cc",
        "passes_test.cc",
        "place_test.cc",
    ],
    deps = [
        ":passes",
        "//core/text",
        "@conda//:gtest_main",
    ],
)
