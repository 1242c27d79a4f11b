load("//tools/bazel:cc.bzl", "batched_library")

batched_library(
    name = "methods",
    srcs = [
        "exchange.cc",
        "message_stream.cc",
        "method_table.cc",
    ],
    hdrs = [
        "exchange.h",
        "message_stream.h",
        "method_table.h",
    ],
    deps = ["//server:methods"],
)

batched_library(
    name = "rpc",
    srcs = [
        "bouncer.cc",
        "bouncer.h",
        "gate.cc",
        "gate.h",
        "grpc_server.cc",
        "service.cc",
        "service.h",
        "tls.cc",
    ],
    hdrs = [
        "grpc_server.h",
        "tls.h",
    ],
    visibility = ["//server:__pkg__"],
    deps = [
        ":methods",
        "//server:machine",
        "//server:small_file",
        "//server/operation:log",
        "@conda//:crypto",
        "@conda//:grpc",
        "@conda//:grpc_reflection",
    ],
)

cc_library(
    name = "probe",
    srcs = ["probe.cc"],
    hdrs = ["probe.h"],
    visibility = ["//server:__pkg__"],
    deps = [
        "//core/ir",
        "@conda//:grpc",
        "@conda//:protobuf",
    ],
)
