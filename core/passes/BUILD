cc_library(
    name = "passes",
    srcs = [
        "composites.cc",
        "composites.h",
        "dead_code.cc",
        "lower.cc",
        "predicates.cc",
        "predicates.h",
        "simplify.cc",
        "substitution.h",
    ],
    hdrs = [
        "dead_code.h",
        "lower.h",
        "simplify.h",
    ],
    visibility = ["//core:__subpackages__"],
    deps = ["//core/ir"],
)

cc_test(
    name = "passes_test",
    size = "small",
    srcs = ["passes_test.cc"],
    deps = [
        ":passes",
        "//core/text",
        "@conda//:gtest_main",
    ],
)
