#include "server/jobs/cut.h"

#include <string_view>

namespace eddy::server {
namespace {

// They are part of the state folder's format.
constexpr std::string_view kParameter = "parameter/", kOptimizer = "optimizer/";

training::NamedValues WithPrefix(const Tensors& tensors, std::string_view prefix) {
  training::NamedValues values;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) values[name.substr(prefix.size())] = tensor;
  }
  return values;
}

}  // namespace

Tensors NamedParameters(const training::State& state, absl::FunctionRef<bool(training::Parameter::Role)> is_wanted) {
  const training::Weights& weights = state.weights;
  Tensors tensors;
  for (size_t i = 0; i < weights.values.size(); ++i) {
    const training::Parameter& each = weights.parameters->all()[i];
    if (is_wanted(each.role))
      tensors[absl::StrCat(kParameter, each.name)] = std::get<runtime::Tensor>(weights.values[i]);
  }
  return tensors;
}

Tensors NamedSlots(const training::State& state, const Course& course) {
  const std::vector<training::Slot>& slots = course.trainer().optimizer().slots();
  Tensors tensors;
  for (size_t i = 0; i < slots.size(); ++i)
    tensors[absl::StrCat(kOptimizer, slots[i].name)] = std::get<runtime::Tensor>(state.slots[i]);
  return tensors;
}

absl::StatusOr<std::unique_ptr<Course>> Revive(const v1::JobSpec& spec, const Tensors& tensors, JobData data, Cut& cut,
                                               runtime::Context& context) {
  const training::NamedValues parameters = WithPrefix(tensors, kParameter);
  EDDY_ASSIGN_OR_RETURN(std::unique_ptr<Course> course, Course::Make(spec, parameters, std::move(data), context));
  EDDY_ASSIGN_OR_RETURN(cut.state, course->trainer().StateFrom(parameters, WithPrefix(tensors, kOptimizer), context));
  cut.state.weights.step = cut.status.step();
  cut.state.skipped_steps = cut.status.skipped_steps();
  return course;
}

}  // namespace eddy::server
