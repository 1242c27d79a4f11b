load("//tools/bazel:cc.bzl", "batched_binary", "batched_library")

package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "random_name",
    hdrs = ["random_name.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "small_file",
    hdrs = ["small_file.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
)

cc_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
)

cc_library(
    name = "messages",
    srcs = ["messages.cc"],
    hdrs = ["messages.h"],
    deps = [
        "//core/ir",
        "//proto:rpc_status",
    ],
)

batched_library(
    name = "resources",
    srcs = [
        "resources.cc",
        "work.cc",
    ],
    hdrs = [
        "resources.h",
        "work.h",
    ],
    deps = [
        ":version",
        "//server/tenancy",
    ],
)

batched_library(
    name = "registry",
    srcs = [
        "registry.cc",
        "replicas.cc",
    ],
    hdrs = [
        "registry.h",
        "replicas.h",
    ],
    deps = [
        "//server/jobs",
        "//server/named",
    ],
)

batched_library(
    name = "methods",
    srcs = [
        "call.cc",
        "contribution_methods.cc",
        "dataset_methods.cc",
        "execution_methods.cc",
        "holding_methods.cc",
        "job_access.cc",
        "job_access.h",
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

batched_binary(
    name = "eddyd",
    srcs = [
        "devices.cc",
        "devices.h",
        "main.cc",
        "membership.cc",
        "membership.h",
        "private_socket.cc",
        "private_socket.h",
        "settings.cc",
        "settings.h",
    ],
    deps = [
        ":machine",
        ":registry",
        "//kernels/cpu:device",
        "//kernels/cuda:device",
        "//server/operation:log",
        "//server/operation:metrics",
        "//server/rpc",
        "//server/rpc:probe",
    ],
)
