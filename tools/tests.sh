# shellcheck shell=bash
# The test, fuzz and emulate commands. Sourced by ./dev, which defines the folders and the functions that they use.
# shellcheck disable=SC2154

emulator=$root/bazel-bin/tests/cuda/emulator/lib

build_emulator() {
  bazel build --ui_event_filters=-info --noshow_progress --show_result=0 //tests/cuda/emulator:libraries >&2 </dev/null ||
    fail "the emulator did not build; the messages above say why."
  export EDDY_EMULATOR=$emulator EDDY_EMULATOR_CACHE=$cache/emulator
}

# Its kernels are no use to a GPU, so they stay out of the servers' own cache.
use_emulator() {
  export EDDY_DEVICE=cuda EDDY_CUDA_PATH=$emulator EDDY_KERNEL_CACHE=/dev/null/none
}

pytest() (exec_with_python "$tests" python -m pytest "$@")

# The client needs no cgo, but the race detector does.
test_go() (
  cd client/go || exit
  CGO_ENABLED=1 CC=$toolchain/bin/clang exec_with_python "$tests" go test -race -count=1 ./...
)

test_on_emulator() (
  use_emulator
  mkdir "$scratch/sources"
  EDDY_EMULATOR_SOURCES=$scratch/sources pytest -p no:cacheprovider tests/ops &&
    pytest -p no:cacheprovider tests/control_flow -k "not lets_a_small_server and not with_the_distinct_rows" &&
    pytest -p no:cacheprovider tests/jobs/test_{optimizers,parameter_roles,datasets}.py &&
    exec_with_python "$tests" python -m tests.generated --count 30 --jobs 1
)

export_symbolizer() {
  export {ASAN,TSAN}_SYMBOLIZER_PATH="$toolchain/bin/llvm-symbolizer" UBSAN_OPTIONS=print_stacktrace=1
}

# The end-to-end tests, with a server that is built with ASan and UBSan. Reports go to files, since a test may expect
# its server to die, or not look at how it ended.
test_sanitized_server() (
  need_tests
  cd "$root" || exit
  bazel build --config=asan //server:eddyd
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  export ASAN_OPTIONS=log_path=$scratch/report UBSAN_OPTIONS=$UBSAN_OPTIONS:log_path=$scratch/report
  status=0
  # shellcheck disable=SC2034
  eddyd_folder=$(bazel info --config=asan bazel-bin)/server
  pytest -m "not meters_memory" client/python/tests \
    tests/{compiled,durability,formats,jobs,service,tenancy} || status=$?
  ! cat "$scratch"/report.* 2>/dev/null || fail "the sanitizers have reported the faults above."
  exit $status
)

# Takes Bazel's targets and options.
test_sanitized() {
  local config
  export_symbolizer
  for config in asan tsan; do
    say "building and running the C++ tests with --config=$config"
    bazel test --config=$config --test_env=UBSAN_OPTIONS --keep_going "${@:-//...}"
  done
  (($# > 0)) || test_sanitized_server
}

fuzz() (
  need_tests
  build_server
  export_symbolizer
  bazel build --config=asan --ui_event_filters=-info --show_result=0 //tests/fuzz:all >&2
  binaries=$(bazel info --config=asan --ui_event_filters=-info bazel-bin)/tests/fuzz
  PYTHONPATH=$root EDDY_DEVICE=cpu exec_with_python "$tests" python -m tests.fuzz --binaries="$binaries" \
    --folder="$cache/fuzz" "$@"
)

run_tests() {
  need_tests
  need_cuda
  need_deploy
  need_mpi
  build_server
  build_emulator
  cd "$root" || return
  export EDDY_CUDA_LIBRARIES=$cuda/lib EDDY_DEPLOY_TOOLS=$deploy/bin
  if (($# > 0)); then
    pytest "$@"
    return
  fi
  say "building and running the C++ tests"
  bazel test //...
  say "fuzzing briefly"
  fuzz --quick
  say "running the Go tests"
  test_go
  say "running the Python and end-to-end tests, and beside them the device's tests on the emulated GPU"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  test_on_emulator >"$scratch/log" 2>&1 &
  local status=0
  pytest || status=$?
  wait $! || status=$?
  cat "$scratch/log"
  ((status == 0)) || return $status
  say "compiling the kernels of tests/ops with NVRTC"
  "$tests/bin/python" -B tests/cuda/compile_kernels.py "$scratch/sources" "$cuda/lib" "$cache/nvrtc"
}
