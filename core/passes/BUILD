cc_library(
    name = "passes",
    srcs = [
        "attention_composites.cc",
        "composites.cc",
        "composites.h",
        "dead_code.cc",
        "fold.cc",
        "fold.h",
        "fuse.cc",
        "hoist.cc",
        "loop_products.cc",
        "lower.cc",
        "number_values.cc",
        "optimize.cc",
        "place.cc",
        "predicates.cc",
        "predicates.h",
        "random_composites.cc",
        "segment_composites.cc",
        "simplify.cc",
        "strip.cc",
    ],
    hdrs = [
        "dead_code.h",
        "lower.h",
        "optimize.h",
        "place.h",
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

cc_test(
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
