package(default_visibility = ["//visibility:public"])

[
    config_setting(
        name = sanitizer,
        define_values = {"sanitizer": sanitizer},
    )
    for sanitizer in ("asan", "tsan")
]

# What the compiler reads on account of the flags in .bazelrc.
filegroup(
    name = "forced_includes",
    srcs = ["sanitized.h"],
)
