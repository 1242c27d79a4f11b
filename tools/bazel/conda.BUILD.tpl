load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")

PREFIX = "%{prefix}"

LIBRARIES = %{libraries}

# The heavy libraries stay in the layer that needs them.
USERS = {
    "grpc": ["@//proto:__pkg__", "@//server:__subpackages__"],
    "grpc_reflection": ["@//server:__subpackages__"],
    "highway": ["@//kernels/cpu:__subpackages__"],
    "llvm": ["@//kernels/cpu:__subpackages__"],
    "onednn": ["@//kernels/cpu:__subpackages__"],
    "prometheus": ["@//server:__subpackages__"],
    "protobuf": ["@//proto:__pkg__", "@//core/wire:__pkg__", "@//server:__subpackages__", "@//tests/fuzz:__pkg__"],
    "sqlite": ["@//server/state:__pkg__"],
}

[
    cc_library(name = name, linkopts = flags, visibility = USERS.get(name, ["//visibility:public"]))
    for name, flags in LIBRARIES.items()
]

cc_toolchain_config(
    name = "config",
    abi_libc_version = "local",
    abi_version = "local",
    compile_flags = [
        "-isystem",
        PREFIX + "/include",
        # The prebuilt Abseil lacks its debug-only symbols.
        "-DNDEBUG",
        "-DHWY_SHARED_DEFINE",
        # The libraries were built by GCC, which mangles some templates' names as older Clangs do.
        "-fclang-abi-compat=17",
        # Results must not depend on which expressions the compiler chose to fuse.
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fstack-clash-protection",
        "-fstack-protector-strong",
        "-fcolor-diagnostics",
        "-Wall",
        "-Wthread-safety",
        "-Werror",
    ],
    compiler = "clang",
    cpu = "k8",
    cxx_builtin_include_directories = [PREFIX],
    cxx_flags = ["-std=c++20"],
    dbg_compile_flags = ["-g"],
    host_system_name = "local",
    link_flags = [
        "-fuse-ld=lld",
        "-L" + PREFIX + "/lib",
        "-Wl,-rpath," + PREFIX + "/lib",
        "-Wl,--as-needed",
        "-Wl,-z,relro,-z,now",
    ],
    link_libs = ["-lstdc++", "-lm"],
    opt_compile_flags = ["-O2", "-ffunction-sections", "-fdata-sections"],
    opt_link_flags = ["-Wl,--gc-sections"],
    supports_start_end_lib = True,
    target_libc = "local",
    target_system_name = "local",
    tool_paths = {
        tool: PREFIX + "/bin/" + program
        for tool, program in {
            "ar": "ar",
            "cpp": "clang-cpp",
            "gcc": "clang",
            "gcov": "gcov",
            "ld": "ld.lld",
            "llvm-cov": "llvm-cov",
            "nm": "nm",
            "objcopy": "objcopy",
            "objdump": "objdump",
            "strip": "strip",
        }.items()
    },
    toolchain_identifier = "conda-clang",
    unfiltered_compile_flags = ["-no-canonical-prefixes"],
)

filegroup(name = "nothing")

cc_toolchain(
    name = "cc",
    all_files = ":nothing",
    compiler_files = select({
        "@//tools/bazel:asan": "@//tools/bazel:forced_includes",
        "@//tools/bazel:tsan": "@//tools/bazel:forced_includes",
        "//conditions:default": ":nothing",
    }),
    dwp_files = ":nothing",
    linker_files = ":nothing",
    objcopy_files = ":nothing",
    strip_files = ":nothing",
    toolchain_config = ":config",
)

toolchain(
    name = "toolchain",
    toolchain = ":cc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
