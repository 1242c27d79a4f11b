// Passes gradients through a piece of a program that is differentiated as a program of its own.
#ifndef EDDY_CORE_AUTODIFF_PART_H_
#define EDDY_CORE_AUTODIFF_PART_H_

#include <vector>

#include "core/autodiff/gradients.h"
#include "core/autodiff/halves.h"
#include "core/ir/builder.h"

namespace eddy::autodiff {

// Gradients go in and come out with their flags, and those of captured values are added to where they are. So the piece
// costs and rounds exactly as it would in its place.
class Part {
 public:
  Part(Gradients& gradients, ir::Builder& b) : gradients_(gradients), b_(b) { task_.accumulated = 0; }

  // These say which value of the larger program each of the piece's outputs and inputs is. Captures come last.
  void AddOutput(int index, ir::Value* value);
  void AddInput(int index, ir::Value* value);
  // Those that are active, of the inputs from `first` on.
  void AddCaptures(int first, const ir::Values& values);

  const Task& task() const { return task_; }

  // What the piece's backward takes after its saved values.
  ir::Values Start();
  // Takes what the backward gives.
  void Finish(const ir::Values& results);

 private:
  Gradients& gradients_;
  ir::Builder& b_;
  Task task_;
  ir::Values outputs_, inputs_, captures_;
};

// Writes forward and then backward, which takes `gradients` after the saved values, and returns what that gives.
ir::Values RunBothHalves(ir::Builder& b, const Split& split, const ir::Values& inputs, const ir::Values& gradients);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_PART_H_
