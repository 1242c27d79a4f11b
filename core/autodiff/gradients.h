// The gradient that each forward value has gathered so far.
#ifndef EDDY_CORE_AUTODIFF_GRADIENTS_H_
#define EDDY_CORE_AUTODIFF_GRADIENTS_H_

#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/autodiff/activity.h"
#include "core/autodiff/tape.h"
#include "core/ir/builder.h"
#include "core/ir/paced_containers.h"

namespace eddy::autodiff {

// A gradient that nothing has added to is absent, which is not the same as zeros: the backward code of its op does not
// run, so an infinite slope there does no harm. Whether it is absent may depend on the branches that a run takes.
struct Gradient {
  // Null if it is absent on every run. On a run where it is absent it is zeros.
  ir::Value* value = nullptr;
  // A bool[] that says whether it is present; null if it always or never is.
  ir::Value* flag = nullptr;

  bool absent() const { return value == nullptr; }
  bool certain() const { return value != nullptr && flag == nullptr; }
};

class Gradients {
 public:
  // The gradients that were set within a scope, in order, as they were at its end.
  using Changes = std::vector<std::pair<ir::Value*, Gradient>>;

  Gradients(const ir::Program& program, const Activity& active, Tape& tape)
      : active_(active), tape_(tape), gradients_(ir::PacedVector<Gradient>(program.value_count())) {}

  bool IsActive(const ir::Value* primal) const { return active_(primal); }
  Gradient Get(const ir::Value* primal) const { return IsActive(primal) ? gradients_[primal->id] : Gradient(); }
  void Set(ir::Value* primal, Gradient gradient);
  // Leaves it absent.
  Gradient Take(ir::Value* primal);
  // Does nothing for a value that is not active.
  void Accumulate(ir::Builder& b, ir::Value* primal, Gradient term);

  // The gradient as values of the backward program, even if it is absent.
  ir::Value* Dense(ir::Builder& b, ir::Value* primal, Gradient gradient);
  static ir::Value* Flag(ir::Builder& b, Gradient gradient);
  Gradient Explicit(ir::Builder& b, ir::Value* primal, Gradient gradient) {
    return {Dense(b, primal, gradient), Flag(b, gradient)};
  }
  // Replaces the gradient by one that code elsewhere has added to, and that is known to be present if it was before.
  void Advance(ir::Value* primal, Gradient sum) {
    Set(primal, {sum.value, Get(primal).certain() ? nullptr : sum.flag});
  }

  // A scope belongs to one backward region. Closing it takes back what was set within.
  void OpenScope() { scopes_.emplace_back(); }
  Changes CloseScope();
  // As it was when the innermost scope opened.
  Gradient Outside(const ir::Value* primal) const;

  // Makes `branch` yield all that its regions changed, and sets the gradients to its results.
  void Merge(ir::Builder& b, ir::Op& branch, const std::vector<Changes>& changes);

 private:
  struct Scope {
    std::vector<ir::Value*> changed;
    ir::Sharded<absl::flat_hash_map<const ir::Value*, Gradient>> before;
  };

  const Activity& active_;
  Tape& tape_;
  std::vector<Gradient> gradients_;
  std::deque<Scope> scopes_;
};

// The type under which a loop carries the gradient of a value of this type, whose sizes may then be any that are not
// static.
ir::Type CarriedGradientType(ir::Type type);

// A tensor's sizes, or an array's length.
ir::Values Extent(ir::Builder& b, ir::Value* primal);
// Fails the run unless a gradient that the user gives suits that extent; one for an array may be shorter. Backward code
// could otherwise broadcast a wrong size, or pass over elements.
void CheckExtent(ir::Builder& b, ir::Value* gradient, const ir::Values& extent, const std::string& message);

// A gradient array for a value of this type with nothing in it.
ir::Value* EmptyGradientArray(ir::Builder& b, const ir::Type& type);
// The same with the elements of `array`.
ir::Value* AsGradientArray(ir::Builder& b, ir::Value* array);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_GRADIENTS_H_
