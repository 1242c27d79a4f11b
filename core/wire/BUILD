cc_library(
    name = "wire",
    srcs = [
        "pieces.cc",
        "program.cc",
        "types.cc",
        "value.cc",
    ],
    hdrs = [
        "pieces.h",
        "program.h",
        "types.h",
        "value.h",
    ],
    visibility = [
        "//server:__subpackages__",
        "//tests/fuzz:__pkg__",
    ],
    deps = [
        "//core/ir",
        "//core/runtime:value",
        "//proto:program",
        "//proto:tensor",
    ],
)
