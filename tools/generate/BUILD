cc_binary(
    name = "dump_op_table",
    srcs = ["dump_op_table.cc"],
    deps = ["//core/ir"],
)

genrule(
    name = "op_table",
    srcs = [":dump_op_table"],
    outs = ["op_table.json"],
    cmd = "$< >$@",
)
