cc_library(
    name = "jobs",
    srcs = [
        "archive.cc",
        "course.cc",
        "event_log.cc",
        "job.cc",
        "job_checkpoints.cc",
        "job_contributions.cc",
        "job_steps.cc",
        "ledger.cc",
        "rounds.cc",
        "settings.cc",
    ],
    hdrs = [
        "archive.h",
        "course.h",
        "event_log.h",
        "job.h",
        "journal.h",
        "ledger.h",
        "rounds.h",
        "settings.h",
    ],
    visibility = ["//server:__subpackages__"],
    deps = [
        "//core/training",
        "//core/wire",
        "//proto:training",
        "//server:messages",
        "//server:resources",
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
