#include "core/autodiff/split.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/ir/error.h"
#include "core/ir/paced_containers.h"
#include "core/ir/reader.h"
#include "core/ir/verifier.h"
#include "core/passes/simplify.h"

namespace eddy::autodiff {
namespace {

using ir::Value;

// Hands out names that differ from each other, and that any input may have.
class Namer {
 public:
  void Reserve(const std::string& name) {
    ir::Pace();
    taken_.For(name).insert(name);
  }
  std::string Fresh(std::string name) {
    for (;; name += '_') {
      if (name.empty() || !ir::CheckName(name).ok()) name = absl::StrCat("value_", stand_ins_++);
      if (taken_.For(name).insert(name).second) return name;
    }
  }

 private:
  ir::Sharded<absl::flat_hash_set<std::string>> taken_;
  int stand_ins_ = 0;
};

// Names each symbol that several inputs share, so that the text and protobuf forms keep them equal.
void NameSharedSizes(ir::Program& program) {
  absl::flat_hash_map<ir::Dim, int> uses;
  Namer namer;
  for (const Value* input : program.body().arguments) {
    for (ir::Dim dim : input->type.shape) {
      ++uses[dim];
      namer.Reserve(std::string(program.SymbolName(dim)));
    }
  }
  absl::flat_hash_map<ir::Dim, ir::Dim> named;
  for (Value* input : program.body().arguments) {
    for (ir::Dim& dim : input->type.shape) {
      if (!ir::IsSymbol(dim) || !program.SymbolName(dim).empty()) continue;
      if (uses[dim] == 1) {
        dim = ir::kUnknown;
        continue;
      }
      const auto [entry, added] = named.try_emplace(dim);
      if (added) entry->second = program.NamedSymbol(namer.Fresh(absl::StrCat("size_", named.size() - 1)));
      dim = entry->second;
    }
  }
}

void NameValues(const ir::Program& program, const Task& task, Split& split) {
  using Role = SavedValue::Role;
  Namer namer;
  for (const std::string& name : program.input_names) namer.Reserve(name);
  const absl::flat_hash_set<std::string> output_names(program.output_names.begin(), program.output_names.end());
  std::vector<std::string>& names = split.backward->input_names;
  names.clear();
  int middles = 0;
  for (const SavedValue& saved : split.saved) {
    if (saved.role != Role::kMiddle) {
      names.push_back(saved.role == Role::kInput ? program.input_names[saved.index]
                                                 : namer.Fresh(program.output_names[saved.index]));
      continue;
    }
    std::string name;
    do {
      name = namer.Fresh(absl::StrCat("middle_", middles++));
    } while (output_names.contains(name));
    split.forward->output_names.push_back(names.emplace_back(std::move(name)));
  }
  for (const char* prefix : {"cotangent_", "supplied_"}) {
    for (int index : task.seeded) names.push_back(namer.Fresh(absl::StrCat(prefix, index)));
  }
  std::vector<std::string>& gradients = split.backward->output_names;
  gradients.clear();
  for (int index : task.wrt) gradients.push_back(program.input_names[index]);
  for (int index : task.sparse) gradients.push_back(namer.Fresh(absl::StrCat(program.input_names[index], "_indices")));
}

}  // namespace

absl::StatusOr<Split> MakeSplit(const ir::Program& program, const Task& task, Effort& effort) {
  EDDY_ASSIGN_OR_RETURN(Split split, DeriveHalves(program, task, effort));
  NameValues(program, task, split);
  NameSharedSizes(*split.backward);
  EDDY_RETURN_IF_ERROR(ir::Reinfer(*split.backward));
  return split;
}

absl::StatusOr<std::unique_ptr<ir::Program>> SpecializeBackward(const ir::Program& backward,
                                                                const std::vector<bool>& supplied) {
  std::unique_ptr<ir::Program> program = backward.Clone();
  ir::Region& body = program->body();
  const size_t first = body.arguments.size() - supplied.size();
  std::vector<ir::Op*> constants;
  for (size_t i = 0; i < supplied.size(); ++i) {
    // The input becomes the constant's result, so that its uses need not change.
    ir::Op* constant = constants.emplace_back(program->NewOp(ir::OpKind::kConstant, body, {}));
    constant->Set(ir::Attr::kValue, ir::Literal::Int(ir::DType::kBool, supplied[i]));
    constant->results.emplace_back(body.arguments[first + i])->op = constant;
  }
  body.ops.insert(body.ops.begin(), constants.begin(), constants.end());
  body.arguments.resize(first);
  if (!program->input_names.empty()) program->input_names.resize(first);
  EDDY_RETURN_IF_ERROR(passes::Simplify(*program));
  return program;
}

}  // namespace eddy::autodiff
