load("//tools/bazel:cc.bzl", "batched_library", "batched_test")

batched_library(
    name = "tenancy",
    srcs = [
        "handle_store.cc",
        "quota.cc",
        "replay_cache.cc",
        "roster.cc",
        "roster_watcher.cc",
        "scheduler.cc",
        "tenant.cc",
        "tenants.cc",
    ],
    hdrs = [
        "handle_store.h",
        "limits.h",
        "quota.h",
        "replay_cache.h",
        "roster.h",
        "roster_watcher.h",
        "scheduler.h",
        "tenant.h",
        "tenants.h",
    ],
    visibility = ["//server:__subpackages__"],
    deps = [
        "//core/engine",
        "//core/training",
        "//proto:tenants",
        "//server:random_name",
        "//server:small_file",
        "@conda//:crypto",
    ],
)

batched_test(
    name = "tenancy_test",
    size = "small",
    srcs = [
        "holdings_test.cc",
        "scheduler_test.cc",
    ],
    deps = [
        ":tenancy",
        "@conda//:gtest_main",
    ],
)
