// The user's own rule, which is inlined into the optimiser's program.
#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "core/ir/copier.h"
#include "core/ir/error.h"
#include "core/training/rule.h"

namespace eddy::training {
namespace {

using Types = absl::flat_hash_map<std::string, ir::Type>;

std::string ParameterName(const Parameter& parameter) { return "parameter/" + parameter.name; }
std::string GradientName(const Parameter& parameter) { return "gradient/" + parameter.name; }
bool IsState(std::string_view name) { return name.starts_with("state/"); }

absl::Status CheckTypes(std::string_view what, const std::vector<std::string>& names, const ir::Values& values,
                        const Types& allowed) {
  for (size_t i = 0; i < names.size(); ++i) {
    const auto found = allowed.find(names[i]);
    if (found == allowed.end())
      return Error(Reason::kInvalidInput, "the optimiser cannot have the ", what, " ", Quoted(names[i]));
    if (!values[i]->type.CompatibleWith(found->second)) {
      return Error(Reason::kInvalidInput, "the optimiser's ", what, " ", Quoted(names[i]), " must be ",
                   ToString(found->second), ", but is ", ToString(values[i]->type));
    }
  }
  return absl::OkStatus();
}

class Custom final : public Rule {
 public:
  explicit Custom(std::unique_ptr<const ir::Program> program) : program_(std::move(program)) {}

  bool is_elementwise() const override { return false; }

  absl::StatusOr<std::vector<Slot>> SlotsFor(const std::vector<Parameter>& trained) const override {
    const ir::Region& body = program_->body();
    std::vector<Slot> slots;
    Types outputs;
    for (size_t i = 0; i < body.arguments.size(); ++i) {
      const std::string& name = program_->input_names[i];
      const ir::Type& type = body.arguments[i]->type;
      if (!IsState(name)) continue;
      if (type.is_array() || !std::ranges::all_of(type.shape, ir::IsStatic))
        return Error(Reason::kInvalidInput, "the optimiser's input ", Quoted(name),
                     " must be a tensor of static sizes");
      slots.push_back({name, outputs[name] = type});
    }
    Types inputs = outputs;
    inputs.insert({{"step", {ir::DType::kI64}}, {"learning_rate", {ir::DType::kF64}}});
    for (const Parameter& each : trained) {
      const ir::Type type{ir::Widened(each.type.dtype), each.type.shape};
      inputs.emplace(GradientName(each), type);
      inputs.emplace(ParameterName(each), type);
      outputs.emplace(ParameterName(each), type);
    }
    EDDY_RETURN_IF_ERROR(CheckTypes("input", program_->input_names, body.arguments, inputs));
    EDDY_RETURN_IF_ERROR(CheckTypes("output", program_->output_names, body.results, outputs));
    for (const std::string& name : program_->output_names) outputs.erase(name);
    if (outputs.empty()) return slots;
    return Error(Reason::kInvalidInput, "the optimiser needs the output ", Quoted(outputs.begin()->first));
  }

  void Write(const std::vector<Parameter>& trained, Values& values) const override {
    ir::Builder& b = *values.learning_rate.b;
    absl::flat_hash_map<std::string, ir::Value**> places = {{"step", &values.step},
                                                            {"learning_rate", &values.learning_rate.value}};
    for (size_t i = 0; i < trained.size(); ++i) {
      places[ParameterName(trained[i])] = &values.parameters[i].value;
      places[GradientName(trained[i])] = &values.gradients[i].value;
    }
    ir::Values inputs;
    ir::Value** next_slot = values.slots.data();
    for (const std::string& name : program_->input_names) {
      if (IsState(name)) places[name] = next_slot++;
      inputs.push_back(*places.at(name));
    }
    const ir::Values outputs = ir::Inline(b, *program_, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      ir::Value*& place = *places.at(program_->output_names[i]);
      // Sizes that were not proved are checked here.
      place = b.Reshape(outputs[i], b.Sizes(place));
    }
  }

 private:
  const std::unique_ptr<const ir::Program> program_;
};

}  // namespace

NewRule CustomRule(std::unique_ptr<const ir::Program> program) { return std::make_unique<Custom>(std::move(program)); }

}  // namespace eddy::training
