cc_library(
    name = "scheduler",
    srcs = ["scheduler.cc"],
    hdrs = ["scheduler.h"],
    deps = ["//kernels:device"],
)

cc_library(
    name = "random_name",
    hdrs = ["random_name.h"],
    visibility = ["//server:__subpackages__"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "messages",
    srcs = ["messages.cc"],
    hdrs = ["messages.h"],
    visibility = ["//server:__subpackages__"],
    deps = [
        "//core/ir",
        "//proto:rpc_status",
    ],
)

cc_library(
    name = "resources",
    srcs = [
        "handle_store.cc",
        "replay_cache.cc",
        "resources.cc",
        "work.cc",
    ],
    hdrs = [
        "handle_store.h",
        "replay_cache.h",
        "resources.h",
        "version.h",
        "work.h",
    ],
    visibility = ["//server:__subpackages__"],
    deps = [
        ":random_name",
        ":scheduler",
        "//core/engine",
        "//core/training",
    ],
)

cc_library(
    name = "registry",
    srcs = ["registry.cc"],
    hdrs = ["registry.h"],
    deps = [
        "//server/jobs",
        "//server/named",
        "@conda//:crypto",
    ],
)

cc_library(
    name = "methods",
    srcs = [
        "call.cc",
        "contribution_methods.cc",
        "dataset_methods.cc",
        "execution_methods.cc",
        "holding_methods.cc",
        "job_methods.cc",
        "pages.h",
        "profile_message.cc",
        "profile_message.h",
        "program_message.cc",
        "program_message.h",
        "program_methods.cc",
        "saved_program_methods.cc",
        "weight_methods.cc",
    ],
    hdrs = [
        "call.h",
        "methods.h",
        "training_methods.h",
    ],
    deps = [
        ":messages",
        ":registry",
        ":resources",
        "//core/text",
        "//core/wire",
        "//proto:service",
        "//proto:training",
    ],
)

cc_library(
    name = "grpc_server",
    srcs = [
        "dispatcher.cc",
        "dispatcher.h",
        "eddy_service.cc",
        "grpc_server.cc",
        "services.h",
        "training_service.cc",
    ],
    hdrs = ["grpc_server.h"],
    deps = [
        ":messages",
        ":methods",
        "//core/wire",
        "//proto:service_grpc",
        "//proto:training_grpc",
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
