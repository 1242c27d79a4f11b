// A program made ready to run: its values have slots, their last uses are known, and its kernels are resolved.
#ifndef EDDY_CORE_RUNTIME_PLAN_H_
#define EDDY_CORE_RUNTIME_PLAN_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/program.h"
#include "core/runtime/instruction.h"

namespace eddy::runtime {

// Immutable, so any number of threads may run it at once.
class Plan {
 public:
  // The program has been verified and lowered, and has no gradient rules left. The constants' tensors are charged to
  // the context's account; to have the rest charged, call this under Supervise.
  static absl::StatusOr<std::unique_ptr<const Plan>> Make(std::unique_ptr<const ir::Program> program, Context& context);

  // The inputs must conform to the program's types. One that nothing else refers to may be updated in place.
  // It returns when the device is done.
  absl::StatusOr<std::vector<Value>> Run(std::vector<Value> inputs, Context& context, EmitSink emit) const;

  // Whether an output is a scalar, or an array of them, that is left in the device's own memory.
  bool IsOnDevice(int output) const { return program_->body().results[output]->on_device; }

 private:
  friend class Planner;

  std::unique_ptr<const ir::Program> program_;
  Slots inputs_;
  Block body_;
  // The scalar registers at the start of a run, with the constants in place.
  std::vector<Scalar> scalars_;
  int value_count_ = 0;
  int most_operands_ = 0;
  int memos_ = 0;
  bool measures_ = false;
};

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_PLAN_H_
