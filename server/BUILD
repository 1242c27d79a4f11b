cc_library(
    name = "scheduler",
    srcs = ["scheduler.cc"],
    hdrs = ["scheduler.h"],
    deps = ["//kernels:device"],
)

cc_library(
    name = "resources",
    srcs = [
        "handle_store.cc",
        "replay_cache.cc",
        "resources.cc",
    ],
    hdrs = [
        "handle_store.h",
        "replay_cache.h",
        "resources.h",
        "version.h",
    ],
    deps = [
        ":scheduler",
        "//core/engine",
    ],
)

cc_library(
    name = "methods",
    srcs = [
        "call.cc",
        "execution_methods.cc",
        "holding_methods.cc",
        "profile_message.cc",
        "profile_message.h",
        "program_methods.cc",
    ],
    hdrs = [
        "call.h",
        "methods.h",
    ],
    deps = [
        ":resources",
        "//core/text",
        "//core/wire",
        "//proto:service",
    ],
)

cc_library(
    name = "grpc_server",
    srcs = ["grpc_server.cc"],
    hdrs = ["grpc_server.h"],
    deps = [
        ":methods",
        "//core/wire",
        "//proto:rpc_status",
        "//proto:service_grpc",
        "@conda//:grpc_reflection",
    ],
)

cc_binary(
    name = "eddyd",
    srcs = [
        "devices.cc",
        "devices.h",
        "machine.cc",
        "machine.h",
        "main.cc",
    ],
    deps = [
        ":grpc_server",
        ":resources",
        "//kernels/cpu:device",
        "//kernels/cuda:device",
    ],
)

cc_test(
    name = "sharing_test",
    size = "small",
    srcs = ["sharing_test.cc"],
    deps = [
        ":resources",
        ":scheduler",
        "@conda//:gtest_main",
    ],
)
