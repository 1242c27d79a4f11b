"""Runs clang-tidy as one cached action a source file, or a batch of them."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("@conda//:prefix.bzl", "PREFIX")
load(":cc.bzl", "BATCH_SUFFIX")

# Prints a report on a batch. clang-tidy ignores #line, so this puts the places back in the terms of the sources.
_REPORT = """
awk -F: -v OFS=: -v batch="$2" '
  NR == FNR { if (split($0, word, "\\"") == 3 && word[1] == "#line 1 ") { file = word[2]; start = FNR }
              files[FNR] = file; lines[FNR] = FNR - start; next }
  file && index($1, batch) && $2 in files { $1 = files[$2]; $2 = lines[$2] }
  { print }' "$2" "$1"
"""

def _compiler_flags(ctx, context):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    variables = cc_common.create_compile_variables(
        feature_configuration = features,
        cc_toolchain = toolchain,
        user_compile_flags = ctx.rule.attr.copts,
        include_directories = context.includes,
        quote_include_directories = context.quote_includes,
        system_include_directories = context.system_includes,
        preprocessor_defines = depset(transitive = [context.defines, context.local_defines]),
    )
    return cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = variables,
    )

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target:
        return []
    context = target[CcInfo].compilation_context
    flags = _compiler_flags(ctx, context) + ["--sysroot=%s/x86_64-conda-linux-gnu/sysroot" % PREFIX]
    reports = []
    for source in ctx.rule.files.srcs:
        if not source.path.endswith(".cc" if source.is_source else BATCH_SUFFIX):
            continue
        report = ctx.actions.declare_file("%s.%s.tidy" % (target.label.name, source.basename))
        ctx.actions.run_shell(
            inputs = depset([source, ctx.file._config], transitive = [context.headers]),
            outputs = [report],
            command = '"${@:3}" >"$1" 2>&1 || { %s exit 1; }' % _REPORT,
            arguments = [report.path, source.path, PREFIX + "/bin/clang-tidy", "--quiet", source.path, "--"] + flags,
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
        )
        reports.append(report)
    return [OutputGroupInfo(clang_tidy = depset(reports))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
