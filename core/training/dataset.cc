#include "core/training/dataset.h"

#include <algorithm>
#include <vector>

#include "core/ir/error.h"
#include "core/runtime/views.h"

namespace eddy::training {
namespace {

absl::Status CheckOffsets(runtime::Tensor& offsets, int64_t rows, runtime::Context& context) {
  constexpr int64_t kAtOnce = 1 << 16;
  if (offsets.dtype != ir::DType::kI64 || offsets.rank() != 1 || offsets.size() == 0)
    return Error(Reason::kInvalidInput, "its offsets must be a vector of i64 that is not empty, but are ",
                 ToString(runtime::TypeOf(offsets)));
  EDDY_RETURN_IF_ERROR(runtime::MakeRowMajor(offsets, context.stream()));
  int64_t last = 0;
  std::vector<int64_t> some;
  for (int64_t first = 0; first < offsets.size(); first += kAtOnce) {
    EDDY_RETURN_IF_ERROR(context.Poll());
    some.resize(std::min(kAtOnce, offsets.size() - first));
    const absl::Span<char> bytes(reinterpret_cast<char*>(some.data()), some.size() * sizeof(int64_t));
    EDDY_RETURN_IF_ERROR(runtime::ReadBytes(offsets, first * int64_t{sizeof(int64_t)}, bytes, context.stream()));
    if (first == 0 && some[0] != 0) return Error(Reason::kInvalidInput, "its offsets must start at 0, not ", some[0]);
    if (some[0] < last || !std::ranges::is_sorted(some))
      return Error(Reason::kInvalidInput, "its offsets must never fall");
    last = some.back();
  }
  if (last == rows) return absl::OkStatus();
  return Error(Reason::kInvalidInput, "its offsets must end at the number of rows, ", rows, ", not ", last);
}

absl::StatusOr<int64_t> CountExamples(Column& column, runtime::Context& context) {
  if (column.values.rank() == 0) return Error(Reason::kInvalidInput, "it needs an axis of examples, but is a scalar");
  if (!column.offsets.has_value()) return column.values.shape[0];
  EDDY_RETURN_IF_ERROR(CheckOffsets(*column.offsets, column.values.shape[0], context));
  return column.offsets->size() - 1;
}

}  // namespace

ir::Type Column::ExampleType() const {
  ir::Type type = {values.dtype, {values.shape.begin() + 1, values.shape.end()}};
  if (offsets.has_value()) type.shape.insert(type.shape.begin(), ir::kUnknown);
  return type;
}

absl::StatusOr<Dataset> Dataset::Make(std::map<std::string, Column> columns, runtime::Context& context) {
  Dataset dataset = {std::move(columns)};
  for (auto& [name, column] : dataset.columns) {
    const absl::StatusOr<int64_t> count = CountExamples(column, context);
    if (!count.ok()) return WithContext(count.status(), absl::StrCat("the column ", Quoted(name)));
    const std::string& first = dataset.columns.begin()->first;
    if (name != first && *count != dataset.size) {
      return Error(Reason::kShapeMismatch, "the column ", Quoted(name), " has ", *count, " examples, but ",
                   Quoted(first), " has ", dataset.size);
    }
    dataset.size = *count;
  }
  if (dataset.size == 0) return Error(Reason::kInvalidInput, "a data set needs at least one column and one example");
  EDDY_RETURN_IF_ERROR(context.stream().Synchronize());
  return dataset;
}

}  // namespace eddy::training
