# shellcheck shell=bash
# The lint, format and generate commands. Sourced by ./dev, which defines $root, $toolchain, $tests and bazel.
# shellcheck disable=SC2154

# Runs the command after "--" on the project's files that match the names before it.
on_files() {
  local names=()
  while [[ $1 != -- ]]; do
    names+=(-o -name "$1")
    shift
  done
  shift
  find . \( -name '.?*_cache' -o -name .git \) -prune -o -type f \( "${names[@]:1}" \) -exec "$@" {} +
}

on_cc() { on_files '*.cc' '*.h' '*.cuh' -- "$toolchain/bin/clang-format" "$@"; }
on_bazel() { on_files BUILD WORKSPACE '*.bzl' -- "$toolchain/bin/buildifier" "$@"; }

# Runs a command in the Go client's folder, with the toolchain's Go.
in_go_client() (
  cd "$root/client/go" && PATH=$toolchain/bin:$PATH "$@"
)

lint_go() {
  local unformatted staticcheck
  unformatted=$(in_go_client gofmt -l .)
  [[ -z $unformatted ]] || fail "gofmt would change these files of client/go; run ./dev format:" "$unformatted"
  in_go_client go mod tidy -diff
  in_go_client env CGO_ENABLED=0 go vet ./...
  staticcheck=$(in_go_client go -C ../../tools/go tool -n staticcheck)
  in_go_client "$staticcheck" ./...
}

format() {
  need_toolchain
  cd "$root" || return
  on_cc -i
  on_bazel --lint=off
  "$toolchain/bin/buf" format --write proto
  in_go_client gofmt -w .
  "$toolchain/bin/ruff" check --quiet --select I --fix
  "$toolchain/bin/ruff" format --quiet
}

# Runs the generator of everything that derives from the op table and the protos, with the given arguments.
generate() {
  bazel build --ui_event_filters=-info --noshow_progress --show_result=0 //tools/generate:op_table
  "$toolchain/bin/python" -B "$root/tools/generate/generate.py" --toolchain "$toolchain" \
    --op-table "$root/bazel-bin/tools/generate/op_table.json" "$@"
}

lint() {
  need_toolchain
  need_tests
  cd "$root" || return
  say "clang-format, buildifier, buf, shellcheck and ruff"
  on_cc --dry-run --Werror
  # The rules that are left out ask for loads from repositories that this workspace does not download.
  on_bazel --mode=check --lint=warn \
    --warnings=-native-cc-binary,-native-cc-library,-native-cc-test,-native-cc-info,-native-cc-common,-native-cc-toolchain
  "$toolchain/bin/buf" lint proto
  "$toolchain/bin/buf" format --diff --exit-code proto
  "$toolchain/bin/shellcheck" --external-sources dev .ci/run tools/bin/* tools/*.sh tools/env/setup.sh deploy/group/*.sbatch
  "$toolchain/bin/ruff" check --quiet
  "$toolchain/bin/ruff" format --quiet --check
  say "mypy"
  "$tests/bin/mypy"
  say "gofmt, go vet and staticcheck"
  lint_go
  say "generated files"
  generate --check
  say "clang-tidy, on the files that changed since it last ran"
  bazel build --aspects=//tools/bazel:clang_tidy.bzl%clang_tidy --output_groups=clang_tidy --keep_going //...
}
