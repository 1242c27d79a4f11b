load("//tools/bazel:proto.bzl", "cc_proto")

TENSOR = "eddy/v1/tensor.proto"

PROGRAM = "eddy/v1/program.proto"

OPTIMIZER = "eddy/v1/optimizer.proto"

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

# Each service has a library of its messages, and one for gRPC.
[
    cc_proto(
        name = name + "_grpc" * grpc,
        src = "eddy/v1/%s.proto" % name,
        grpc = bool(grpc),
        imports = imports + [
            PROGRAM,
            TENSOR,
        ],
        visibility = ["//server:__subpackages__"],
        deps = [":" + name] if grpc else deps,
    )
    for name, imports, deps in [
        (
            "service",
            [],
            [":program"],
        ),
        (
            "training",
            [
                OPTIMIZER,
                "eddy/v1/service.proto",
                "google/rpc/status.proto",
            ],
            [
                ":optimizer",
                ":rpc_status",
                ":service",
            ],
        ),
    ]
    for grpc in (0, 1)
]

cc_proto(
    name = "rpc_status",
    src = "google/rpc/status.proto",
    visibility = ["//server:__subpackages__"],
)
