// Examples that stay on the server.
#ifndef EDDY_CORE_TRAINING_DATASET_H_
#define EDDY_CORE_TRAINING_DATASET_H_

#include <map>
#include <optional>
#include <string>

#include "core/runtime/value.h"

namespace eddy::training {

struct Column {
  // The type of one example.
  ir::Type ExampleType() const;

  runtime::Tensor values;
  // If it is ragged, example i has the rows from offsets[i] up to offsets[i + 1].
  std::optional<runtime::Tensor> offsets;
};

// Immutable, and cheap to copy.
struct Dataset {
  // Fails unless the columns are well-formed, and all have one number of examples other than 0.
  static absl::StatusOr<Dataset> Make(std::map<std::string, Column> columns, runtime::Context& context);

  std::map<std::string, Column> columns;
  int64_t size = 0;
};

}  // namespace eddy::training

#endif  // EDDY_CORE_TRAINING_DATASET_H_
