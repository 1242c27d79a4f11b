workspace(name = "eddy")

load("//tools/bazel:repositories.bzl", "eddy_repositories")

eddy_repositories()

register_toolchains("@conda//:toolchain")
