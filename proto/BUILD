load("//tools/bazel:proto.bzl", "cc_proto")

TENSOR = "eddy/v1/tensor.proto"

PROGRAM = "eddy/v1/program.proto"

OPTIMIZER = "eddy/v1/optimizer.proto"

TENANTS = "eddy/v1/tenants.proto"

SERVICE = "eddy/v1/service.proto"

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
    name = "optimizer",
    src = OPTIMIZER,
    imports = [
        PROGRAM,
        TENSOR,
    ],
    deps = [":program"],
)

cc_proto(
    name = "tenants",
    src = TENANTS,
    visibility = ["//server:__subpackages__"],
)

cc_proto(
    name = "service",
    src = SERVICE,
    imports = [
        PROGRAM,
        TENANTS,
        TENSOR,
    ],
    visibility = ["//server:__subpackages__"],
    deps = [
        ":program",
        ":tenants",
    ],
)

cc_proto(
    name = "training",
    src = "eddy/v1/training.proto",
    imports = [
        OPTIMIZER,
        PROGRAM,
        SERVICE,
        TENANTS,
        TENSOR,
        "google/rpc/status.proto",
    ],
    visibility = ["//server:__subpackages__"],
    deps = [
        ":optimizer",
        ":rpc_status",
        ":service",
    ],
)

cc_proto(
    name = "rpc_status",
    src = "google/rpc/status.proto",
    visibility = ["//server:__subpackages__"],
)

cc_proto(
    name = "group",
    src = "eddy/group/v1/group.proto",
    imports = [
        OPTIMIZER,
        PROGRAM,
        SERVICE,
        TENANTS,
        TENSOR,
        "eddy/v1/training.proto",
        "google/rpc/status.proto",
    ],
    visibility = ["//server/group:__pkg__"],
    deps = [":training"],
)
