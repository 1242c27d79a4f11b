cc_library(
    name = "autodiff",
    srcs = [
        "activity.cc",
        "activity.h",
        "array_rules.cc",
        "elementwise_rules.cc",
        "gradients.cc",
        "gradients.h",
        "linear_rules.cc",
        "reduction_rules.cc",
        "reverse.cc",
        "reverse.h",
        "rule.cc",
        "rule.h",
        "split.cc",
        "tape.cc",
        "tape.h",
    ],
    hdrs = ["split.h"],
    visibility = ["//core:__subpackages__"],
    deps = [
        "//core/ir",
        "//core/passes",
    ],
)

cc_test(
    name = "split_test",
    size = "small",
    srcs = ["split_test.cc"],
    deps = [
        ":autodiff",
        "//core/passes",
        "//core/text",
        "@conda//:gtest_main",
    ],
)
