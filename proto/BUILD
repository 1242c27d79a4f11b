load("//tools/bazel:proto.bzl", "cc_proto")

TENSOR = "eddy/v1/tensor.proto"

PROGRAM = "eddy/v1/program.proto"

cc_proto(
    name = "tensor",
    src = TENSOR,
    visibility = ["//core/wire:__pkg__"],
)

cc_proto(
    name = "program",
    src = PROGRAM,
    imports = [TENSOR],
    visibility = ["//core/wire:__pkg__"],
    deps = [":tensor"],
)

cc_proto(
    name = "service",
    src = "eddy/v1/service.proto",
    imports = [
        PROGRAM,
        TENSOR,
    ],
    visibility = ["//server:__subpackages__"],
    deps = [":program"],
)

cc_proto(
    name = "service_grpc",
    src = "eddy/v1/service.proto",
    grpc = True,
    imports = [
        PROGRAM,
        TENSOR,
    ],
    visibility = ["//server:__subpackages__"],
    deps = [":service"],
)

cc_proto(
    name = "rpc_status",
    src = "google/rpc/status.proto",
    visibility = ["//server:__subpackages__"],
)
