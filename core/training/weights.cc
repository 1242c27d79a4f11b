#include "core/training/weights.h"

#include <algorithm>
#include <iterator>

#include "core/ir/error.h"

namespace eddy::training {

Parameters::Parameters(std::vector<Parameter> all) : all_(std::move(all)) {
  for (int i = 0; i < std::ssize(all_); ++i) by_name_[all_[i].name] = i;
}

int Parameters::Find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? -1 : found->second;
}

std::vector<Parameter> Parameters::WithRole(Parameter::Role role) const {
  std::vector<Parameter> chosen;
  std::ranges::copy_if(all_, std::back_inserter(chosen), [&](const Parameter& each) { return each.role == role; });
  return chosen;
}

absl::Status Weights::Supply(const engine::Function& function, engine::Values& inputs) const {
  bool takes_any = false;
  for (int input = 0; input < function.input_count(); ++input) {
    const int found = parameters->Find(function.source().input_names[input]);
    takes_any |= found >= 0;
    if (found >= 0 && runtime::IsAbsent(inputs[input])) inputs[input] = values[found];
  }
  if (takes_any) return absl::OkStatus();
  return Error(Reason::kInvalidInput, "no input of the program has the name of one of the job's parameters, such as ",
               Quoted(parameters->all()[0].name));
}

}  // namespace eddy::training
