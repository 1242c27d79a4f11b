# --config=tsan links this into every binary.
cc_library(
    name = "abseil_locks",
    srcs = ["abseil_locks.cc"],
    linkopts = [
        "-Wl,--wrap=_ZN4absl12lts_20260107" + name
        for name in [
            "5Mutex4lockEv",
            "5Mutex6unlockEv",
            "5Mutex11lock_sharedEv",
            "5Mutex13unlock_sharedEv",
            "7CondVar10WaitCommonEPNS0_5MutexENS0_24synchronization_internal13KernelTimeoutE",
            "12Notification6NotifyEv",
        ]
    ] + [
        "-Wl,--wrap=_ZNK4absl12lts_20260107" + name
        for name in [
            "12Notification19WaitForNotificationEv",
            "12Notification30WaitForNotificationWithTimeoutENS0_8DurationE",
        ]
    ],
    visibility = ["//visibility:public"],
    deps = ["@conda//:absl"],
    alwayslink = True,
)

cc_test(
    name = "planted_test",
    size = "small",
    srcs = ["planted_test.cc"],
    tags = ["needs_sanitizer"],
    deps = [
        "//kernels:device",
        "@conda//:gtest_main",
    ],
)
