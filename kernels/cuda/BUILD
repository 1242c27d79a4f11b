load("//tools/bazel:cc.bzl", "batched_library")

# The device code is compiled at run time, so it goes into the program as text.
genrule(
    name = "code_files",
    srcs = glob(["code/*.cuh"]),
    outs = ["code_files.cc"],
    cmd = """{
  echo '#include "kernels/cuda/code_files.h"'
  echo 'absl::Span<const eddy::kernels::cuda::CodeFile> eddy::kernels::cuda::CodeFiles() {'
  echo 'static constexpr CodeFile kFiles[] = {'
  for file in $(SRCS); do printf '{"%s", R"code(%s\\n)code"},\\n' "$${file##*/}" "$$(cat "$$file")"; done
  echo '};'
  echo 'return kFiles;'
  echo '}'
} >$@""",
)

cc_library(
    name = "cubin_cache",
    srcs = ["cubin_cache.cc"],
    hdrs = ["cubin_cache.h"],
    deps = [
        "@conda//:absl",
        "@conda//:crypto",
    ],
)

# The GPU, its compiler and its streams. It knows no op.
batched_library(
    name = "driver",
    srcs = [
        "batch.cc",
        "code_files.h",
        "compiler.cc",
        "copy_bytes.cc",
        "gpu.cc",
        "graphs.cc",
        "lane.cc",
        "libraries.cc",
        "modules.cc",
        "pinned_ring.cc",
        ":code_files",
    ],
    hdrs = [
        "batch.h",
        "compiler.h",
        "copy_bytes.h",
        "gpu.h",
        "graphs.h",
        "lane.h",
        "libraries.h",
        "modules.h",
        "pinned_ring.h",
    ],
    textual_hdrs = ["code/arguments.cuh"],
    deps = [
        ":cubin_cache",
        "//kernels:device",
        "//kernels:library_loader",
        "@cuda//:headers",
    ],
)

cc_library(
    name = "nccl_api",
    hdrs = ["nccl_api.h"],
    visibility = ["//tests/cuda:__subpackages__"],
    deps = ["@cuda//:headers"],
)

cc_library(
    name = "cudnn_attention",
    srcs = ["cudnn_attention.cc"],
    hdrs = ["cudnn_attention.h"],
    local_defines = [
        "CUDNN_FRONTEND_SKIP_JSON_LIB",
        "NV_CUDNN_FRONTEND_DISABLE_LOGGING",
        "NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING",
    ],
    deps = [
        ":driver",
        "@cudnn_frontend//:headers",
    ],
)

batched_library(
    name = "device",
    srcs = [
        "attention.cc",
        "attention.h",
        "body.cc",
        "body.h",
        "convolution.cc",
        "convolution.h",
        "copies.cc",
        "copies.h",
        "cublas.cc",
        "cublas.h",
        "cuda_device.cc",
        "cuda_stream.cc",
        "cuda_stream.h",
        "cudnn.cc",
        "cudnn.h",
        "indexing.cc",
        "indexing.h",
        "layout.cc",
        "layout.h",
        "line_ops.cc",
        "line_ops.h",
        "map.cc",
        "map.h",
        "matmul.cc",
        "matmul.h",
        "nccl_collective.cc",
        "nccl_collective.h",
        "pooling.cc",
        "pooling.h",
        "read_cache.cc",
        "read_cache.h",
        "reduction.cc",
        "reduction.h",
        "workshop.cc",
        "workshop.h",
    ],
    hdrs = ["cuda_device.h"],
    visibility = ["//server:__pkg__"],
    deps = [
        ":cudnn_attention",
        ":driver",
        ":nccl_api",
        "//kernels:collective",
        "//kernels:library_loader",
    ],
)

cc_test(
    name = "cubin_cache_test",
    size = "small",
    srcs = ["cubin_cache_test.cc"],
    deps = [
        ":cubin_cache",
        "@conda//:gtest_main",
    ],
)
