// Losses and metrics.
#ifndef EDDY_CORE_TRAINING_FIGURES_H_
#define EDDY_CORE_TRAINING_FIGURES_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/runtime/value.h"

namespace eddy::training {

// Weighted means. Each is over the terms that have it.
class Figures {
 public:
  struct Mean {
    void Add(double term, double its_weight) {
      sum += term * its_weight;
      weight += its_weight;
    }
    double value() const { return sum / weight; }

    double sum = 0, weight = 0;
  };

  // Metrics past these are left out.
  static constexpr size_t kMostMetrics = 64, kLongestName = 256;

  void AddLoss(double value, double weight = 1) { loss_.Add(value, weight); }
  void AddMetric(std::string_view name, double value, double weight = 1);
  // Anything but a scalar is passed over. It can serve as an EmitSink.
  absl::Status AddValue(std::string_view name, runtime::Value value, runtime::Context& context);
  // The other's means, as one term each.
  void Add(const Figures& other, double weight);

  std::optional<double> loss() const { return loss_.weight > 0 ? std::optional(loss_.value()) : std::nullopt; }
  std::map<std::string, double> metrics() const;
  // What the metrics take on the heap.
  int64_t bytes() const;

  const Mean& loss_mean() const { return loss_; }
  const std::map<std::string, Mean, std::less<>>& metric_means() const { return metrics_; }

 private:
  Mean loss_;
  std::map<std::string, Mean, std::less<>> metrics_;
};

}  // namespace eddy::training

#endif  // EDDY_CORE_TRAINING_FIGURES_H_
