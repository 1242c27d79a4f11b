#include "core/training/figures.h"

#include "core/ir/error.h"
#include "core/runtime/views.h"
#include "core/training/program_writer.h"

namespace eddy::training {

void Figures::AddMetric(std::string_view name, double value, double weight) {
  auto found = metrics_.find(name);
  if (found == metrics_.end()) {
    if (metrics_.size() == kMostMetrics || name.size() > kLongestName) return;
    found = metrics_.emplace(name, Mean()).first;
  }
  found->second.Add(value, weight);
}

absl::Status Figures::AddValue(std::string_view name, runtime::Value value, runtime::Context& context) {
  auto* tensor = std::get_if<runtime::Tensor>(&value);
  if (tensor == nullptr || tensor->rank() > 0) return absl::OkStatus();
  EDDY_RETURN_IF_ERROR(runtime::Settle(*tensor, context.stream()));
  AddMetric(name, NumberOf(value));
  return absl::OkStatus();
}

void Figures::Add(const Figures& other, double weight) {
  if (const std::optional<double> loss = other.loss()) AddLoss(*loss, weight);
  for (const auto& [name, mean] : other.metrics_) AddMetric(name, mean.value(), weight);
}

std::map<std::string, double> Figures::metrics() const {
  std::map<std::string, double> means;
  for (const auto& [name, mean] : metrics_) means[name] = mean.value();
  return means;
}

int64_t Figures::bytes() const {
  constexpr int64_t kNodeBytes = 128;
  int64_t total = 0;
  for (const auto& [name, mean] : metrics_) total += kNodeBytes + std::ssize(name);
  return total;
}

}  // namespace eddy::training
