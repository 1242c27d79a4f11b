#include "core/autodiff/split.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/autodiff/reverse.h"
#include "core/ir/error.h"
#include "core/ir/verifier.h"
#include "core/passes/dead_code.h"
#include "core/passes/simplify.h"

namespace eddy::autodiff {
namespace {

using ir::Value;
using ir::Values;

// Hands out names that differ from each other.
class Namer {
 public:
  void Reserve(const std::string& name) { taken_.insert(name); }
  std::string Fresh(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

 private:
  absl::flat_hash_set<std::string> taken_;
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

// Both halves are written into one program, where backward code can simply use forward's values, and then cut apart.
class Splitter {
 public:
  Splitter(const ir::Program& program, const std::vector<int>& wrt, const std::vector<int>& seeded)
      : joint_(program.Clone()), body_(joint_->body()), wrt_(wrt), seeded_(seeded), tape_(*joint_, status_) {}

  absl::StatusOr<Split> Run() {
    EDDY_RETURN_IF_ERROR(WriteBackward());
    Split split;
    EDDY_ASSIGN_OR_RETURN(const Values saved, CutBackward(split));
    Describe(saved, split);
    split.forward = joint_->Clone();
    for (SavedValue& value : split.saved) value.file = split.forward->InternFile(value.file);
    EDDY_RETURN_IF_ERROR(passes::Simplify(*split.forward));
    return split;
  }

 private:
  absl::Status WriteBackward() {
    Values sources, sinks;
    for (int index : wrt_) sources.push_back(body_.arguments[index]);
    for (int index : seeded_) sinks.push_back(body_.results[index]);
    const Activity active(*joint_, sources, sinks);
    Gradients gradients(*joint_, active, tape_);
    ir::Builder b(*joint_, backward_, backward_.ops, {}, status_);
    tape_.Enter(body_, backward_);

    for (const Value* output : sinks) joint_->AddArgument(backward_, output->type);
    for (size_t i = 0; i < sinks.size(); ++i) {
      Value* cotangent = backward_.arguments[i];
      Value* supplied = joint_->AddArgument(backward_, ir::Type{ir::DType::kBool});
      gradients.Accumulate(b, sinks[i],
                           {cotangent->type.is_array() ? AsGradientArray(b, cotangent) : cotangent, supplied});
    }
    EDDY_RETURN_IF_ERROR(Reverse(body_, b, gradients, tape_));
    for (Value* input : sources) {
      Value* gradient = gradients.Dense(b, input, gradients.Get(input));
      backward_.results.push_back(
          input->type.is_array() ? b.Apply(ir::OpKind::kArrayFill, {gradient, tape_.Fetch(input)}) : gradient);
    }
    tape_.Leave(body_, backward_.ops);
    tape_.Finish();
    return status_;
  }

  // Returns the saved values that the backward program still reads once it is simplified.
  absl::StatusOr<Values> CutBackward(Split& split) {
    const Values& candidates = tape_.saved();
    backward_.arguments.insert(backward_.arguments.begin(), candidates.begin(), candidates.end());
    std::swap(body_, backward_);
    split.backward = joint_->Clone();
    std::swap(body_, backward_);

    ir::Program& backward = *split.backward;
    EDDY_RETURN_IF_ERROR(passes::Simplify(backward));
    const std::vector<bool> used = passes::RemoveDeadCode(backward);
    Values saved, inputs;
    for (size_t i = 0; i < used.size(); ++i) {
      if (i < candidates.size() && used[i]) saved.push_back(candidates[i]);
      if (i >= candidates.size() || used[i]) inputs.push_back(backward.body().arguments[i]);
    }
    backward.body().arguments = std::move(inputs);
    NameSharedSizes(backward);
    EDDY_RETURN_IF_ERROR(ir::Reinfer(backward));
    return saved;
  }

  // Makes forward return the middles, and names what passes between the halves.
  void Describe(const Values& saved, Split& split) {
    using Role = SavedValue::Role;
    Namer namer;
    for (const std::string& name : joint_->input_names) namer.Reserve(name);
    absl::flat_hash_map<const Value*, std::pair<Role, int>> places;
    for (int i = 0; i < std::ssize(body_.arguments); ++i) places.try_emplace(body_.arguments[i], Role::kInput, i);
    for (int i = 0; i < std::ssize(body_.results); ++i) places.try_emplace(body_.results[i], Role::kOutput, i);

    std::vector<std::string>& names = split.backward->input_names;
    names.clear();
    const absl::flat_hash_set<std::string> output_names(joint_->output_names.begin(), joint_->output_names.end());
    int middles = 0;
    for (Value* value : saved) {
      const auto [role, index] = places.try_emplace(value, Role::kMiddle, std::ssize(body_.results)).first->second;
      if (role == Role::kMiddle) {
        body_.results.push_back(value);
        std::string name;
        do {
          name = namer.Fresh(absl::StrCat("middle_", middles++));
        } while (output_names.contains(name));
        joint_->output_names.push_back(names.emplace_back(std::move(name)));
      } else {
        names.push_back(role == Role::kInput ? joint_->input_names[index] : namer.Fresh(joint_->output_names[index]));
      }
      const ir::Location location = value->op != nullptr ? value->op->location : ir::Location();
      split.saved.push_back({role, index, tape_.IsSizeCarrier(value), location.file, location.line});
    }
    for (const char* prefix : {"cotangent_", "supplied_"}) {
      for (int index : seeded_) names.push_back(namer.Fresh(absl::StrCat(prefix, index)));
    }
    split.backward->output_names.clear();
    for (int index : wrt_) split.backward->output_names.push_back(joint_->input_names[index]);
  }

  const std::unique_ptr<ir::Program> joint_;
  ir::Region& body_;
  ir::Region backward_;
  const std::vector<int>& wrt_;
  const std::vector<int>& seeded_;
  absl::Status status_;
  Tape tape_;
};

}  // namespace

absl::StatusOr<Split> MakeSplit(const ir::Program& program, const std::vector<int>& wrt,
                                const std::vector<int>& seeded) {
  return Splitter(program, wrt, seeded).Run();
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
  program->input_names.resize(first);
  EDDY_RETURN_IF_ERROR(passes::Simplify(*program));
  return program;
}

}  // namespace eddy::autodiff
