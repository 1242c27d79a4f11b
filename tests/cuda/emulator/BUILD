load("@conda//:prefix.bzl", "PREFIX")
load("//tools/bazel:cc.bzl", "batched_library", "batched_test")

package(default_testonly = True)

batched_library(
    name = "implementation",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "*_test.cc",
            "instrument.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["*_test.h"],
    ),
    # Each has the same short names for its own library's errors.
    alone = [
        "cublaslt.cc",
        "cudnn_backend.cc",
        "cudnn_convolution.cc",
        "cudnn_pooling.cc",
    ],
    data = ["libinstrument.so"],
    linkopts = ["-ldl"],
    deps = [
        "//kernels/cuda:nccl_api",
        "@conda//:absl",
        "@cuda//:headers",
    ],
    alwayslink = True,
)

# Clang loads it, and supplies LLVM's symbols.
cc_binary(
    name = "libinstrument.so",
    srcs = ["instrument.cc"],
    copts = ["-fno-rtti"],
    linkshared = True,
)

cc_binary(
    name = "libemulator.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-Bsymbolic,-z,defs,-soname,libemulator.so",
    ],
    linkshared = True,
    deps = [":implementation"],
)

# Empty, but dlsym also searches what a library needs, so its copies share one emulator. Symbolic links would not
# do: a cache may restore them as copies.
cc_binary(
    name = "libforwarder.so",
    additional_linker_inputs = ["libemulator.so"],
    linkopts = [
        "-Wl,--push-state,--no-as-needed,$(location libemulator.so),--pop-state",
        "-Wl,-rpath,$$ORIGIN",
    ],
    linkshared = True,
)

# What lib/ holds, and what each is a copy of.
COPIES = {
    "lib/libcublasLt.so.13": "libforwarder.so",
    "lib/libcuda.so.1": "libforwarder.so",
    "lib/libcudnn.so.9": "libforwarder.so",
    "lib/libemulator.so": "libemulator.so",
    "lib/libinstrument.so": "libinstrument.so",
    "lib/libnccl.so.2": "libforwarder.so",
    "lib/libnvrtc.so.13": "libforwarder.so",
}

genrule(
    name = "libraries",
    srcs = depset(COPIES.values()).to_list(),
    outs = COPIES.keys(),
    cmd = " && ".join(["cp $(location %s) $(location %s)" % (original, copy) for copy, original in COPIES.items()]),
    visibility = ["//visibility:public"],
)

batched_test(
    name = "emulator_test",
    size = "small",
    srcs = glob([
        "*_test.cc",
        "*_test.h",
    ]),
    data = [":libraries"],
    env = {"EDDY_TOOLCHAIN": PREFIX},
    # It switches stacks by itself, and has Clang load one of its libraries.
    tags = ["no_sanitizer"],
    deps = [
        ":implementation",
        "@conda//:gtest_main",
    ],
)
