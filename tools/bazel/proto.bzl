"""C++ libraries from .proto files, by the toolchain's protoc."""

load("@conda//:prefix.bzl", "PREFIX")

def cc_proto(name, src, imports = [], deps = [], grpc = False, visibility = None):
    """Compiles one .proto file, whose imports are relative to the calling package.

    Args:
      name: the library.
      src: the .proto file.
      imports: the .proto files that it imports, directly or not.
      deps: their libraries.
      grpc: whether to build its services rather than its messages.
      visibility: who may use the library.
    """
    stem = src.removesuffix(".proto") + (".grpc.pb" if grpc else ".pb")
    output = "--plugin=protoc-gen-grpc=%s/bin/grpc_cpp_plugin --grpc_out" % PREFIX if grpc else "--cpp_out"
    native.genrule(
        name = name + "_sources",
        srcs = [src] + imports,
        outs = [stem + ".h", stem + ".cc"],
        cmd = "%s/bin/protoc -I%s %s=$(RULEDIR) $(location %s)" % (PREFIX, native.package_name(), output, src),
    )
    native.cc_library(
        name = name,
        srcs = [stem + ".cc"],
        hdrs = [stem + ".h"],
        copts = ["-w"],
        includes = ["."],
        deps = deps + ["@conda//:grpc" if grpc else "@conda//:protobuf"],
        visibility = visibility,
    )
