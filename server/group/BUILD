load("//tools/bazel:cc.bzl", "batched_library")

batched_library(
    name = "group",
    srcs = [
        "carrier.cc",
        "channel.cc",
        "group.cc",
        "hello.cc",
        "mpi_library.cc",
        "mpi_library.h",
    ],
    hdrs = [
        "carrier.h",
        "channel.h",
        "group.h",
        "hello.h",
    ],
    linkopts = ["-Wl,--build-id=sha1"],
    visibility = ["//server:__subpackages__"],
    deps = [
        "//core/runtime:value",
        "//kernels:collective",
        "//kernels:library_loader",
        "//proto:group",
        "//server:messages",
        "//server:version",
        "@mpi//:headers",
    ],
)
