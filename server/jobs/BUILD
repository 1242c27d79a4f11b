load("//tools/bazel:cc.bzl", "batched_library")

batched_library(
    name = "jobs",
    srcs = [
        "archive.cc",
        "course.cc",
        "cut.cc",
        "event_log.cc",
        "job.cc",
        "job_checkpoints.cc",
        "job_contributions.cc",
        "job_steps.cc",
        "job_team.cc",
        "ledger.cc",
        "replica.cc",
        "rounds.cc",
        "settings.cc",
        "team.cc",
    ],
    hdrs = [
        "archive.h",
        "course.h",
        "cut.h",
        "event_log.h",
        "job.h",
        "journal.h",
        "ledger.h",
        "replica.h",
        "rounds.h",
        "settings.h",
        "team.h",
    ],
    visibility = ["//server:__subpackages__"],
    deps = [
        "//core/training",
        "//core/wire",
        "//proto:training",
        "//server:messages",
        "//server:resources",
        "//server/group",
        "//server/named",
        "//server/state",
    ],
)

cc_test(
    name = "rounds_test",
    size = "small",
    srcs = ["rounds_test.cc"],
    deps = [
        ":jobs",
        "@conda//:gtest_main",
    ],
)
