"""C++ libraries from .proto files, by the toolchain's protoc."""

load("@conda//:prefix.bzl", "PREFIX")

def cc_proto(name, src, imports = [], deps = [], visibility = None):
    """Compiles the messages of one .proto file, whose imports are relative to the calling package.

    Args:
      name: the library.
      src: the .proto file.
      imports: the .proto files that it imports, directly or not.
      deps: their libraries.
      visibility: who may use the library.
    """
    stem = src.removesuffix(".proto") + ".pb"
    native.genrule(
        name = name + "_sources",
        srcs = [src] + imports,
        outs = [stem + ".h", stem + ".cc"],
        cmd = "%s/bin/protoc -I%s --cpp_out=$(RULEDIR) $(location %s)" % (PREFIX, native.package_name(), src),
    )
    native.cc_library(
        name = name,
        srcs = [stem + ".cc"],
        hdrs = [stem + ".h"],
        copts = ["-w"],
        includes = ["."],
        deps = deps + ["@conda//:protobuf"],
        visibility = visibility,
    )
