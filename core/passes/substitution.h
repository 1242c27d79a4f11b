// Replaces values by others, for passes that work in place.
#ifndef EDDY_CORE_PASSES_SUBSTITUTION_H_
#define EDDY_CORE_PASSES_SUBSTITUTION_H_

#include <utility>
#include <vector>

#include "core/ir/program.h"

namespace eddy::passes {

class Substitution {
 public:
  void Replace(const ir::Value* old, ir::Value* replacement) {
    if (old->id >= std::ssize(replacements_)) replacements_.resize(2 * old->id + 1);
    replacements_[old->id] = replacement;
  }

  ir::Value* Resolve(ir::Value* value) {
    ir::Value* last = value;
    while (Next(last) != nullptr) last = Next(last);
    while (value != last) value = std::exchange(replacements_[value->id], last);
    return last;
  }

  void Apply(ir::Values& values) {
    ir::Pace();
    for (ir::Value*& value : values) value = Resolve(value);
  }

  void ApplyWithin(ir::Region& region) {
    for (ir::Op* op : region.ops) {
      Apply(op->operands);
      for (ir::Region* inner : op->regions) ApplyWithin(*inner);
    }
    Apply(region.results);
  }

 private:
  ir::Value* Next(const ir::Value* value) const {
    return value->id < std::ssize(replacements_) ? replacements_[value->id] : nullptr;
  }

  std::vector<ir::Value*> replacements_;
};

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_SUBSTITUTION_H_
