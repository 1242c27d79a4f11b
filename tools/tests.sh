# shellcheck shell=bash
# The test and emulate commands. Sourced by ./dev, which defines the folders and the functions that they use.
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

run_tests() {
  need_tests
  need_cuda
  build_server
  build_emulator
  cd "$root" || return
  export EDDY_CUDA_LIBRARIES=$cuda/lib
  if (($# > 0)); then
    pytest "$@"
    return
  fi
  say "building and running the C++ tests"
  bazel test //...
  say "running the Python and end-to-end tests"
  pytest
}
