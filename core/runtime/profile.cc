#include "core/runtime/profile.h"

#include "absl/strings/str_join.h"
#include "core/ir/error.h"

namespace eddy::runtime {
namespace {

// In each phase. Past the first limit only long spans are kept, so that the loops around those so far still show.
constexpr int64_t kMostShortSpans = 10'000;
constexpr int64_t kMostSpans = 12'000;
// Later ops share the last row.
constexpr int kMostRows = 20'000;
constexpr int64_t kLongNanoseconds = 1'000'000;

std::string NameOf(const ir::Op& op) {
  if (op.kind != ir::OpKind::kFused) return std::string(op.info().name);
  return absl::StrJoin(op.regions[0]->ops, "+",
                       [](std::string* out, const ir::Op* member) { out->append(member->info().name); });
}

}  // namespace

void Profile::BeginPhase(std::string_view phase) {
  phase_ = phase;
  row_of_.clear();
  spans_in_phase_ = 0;
}

int Profile::RowOf(const ir::Op& op) {
  if (const auto found = row_of_.find(&op); found != row_of_.end()) return found->second;
  if (rows_.size() == kMostRows) rows_.push_back({phase_, "other ops", "other ops"});
  if (rows_.size() > kMostRows) return kMostRows;
  const ir::Location& location = op.location;
  rows_.push_back({phase_, NameOf(op), std::string(ir::Info(location.origin.value_or(op.kind)).name),
                   Printable(location.file, 400), location.line});
  return row_of_[&op] = static_cast<int>(rows_.size()) - 1;
}

void Profile::End(const Start& start, const ir::Op& op, uint64_t allocated) {
  const int64_t nanoseconds = Now() - start.time;
  const int index = RowOf(op);
  Row& row = rows_[index];
  const int64_t own_time = nanoseconds - (nanoseconds_ - start.nanoseconds_so_far);
  const uint64_t own_bytes = allocated - start.allocated - (bytes_ - start.bytes_so_far);
  ++row.calls;
  row.nanoseconds += own_time;
  row.bytes += static_cast<int64_t>(own_bytes);
  nanoseconds_ += own_time;
  bytes_ += own_bytes;
  if (spans_in_phase_ < (nanoseconds < kLongNanoseconds ? kMostShortSpans : kMostSpans)) {
    spans_.push_back({index, start.time, nanoseconds});
    ++spans_in_phase_;
  } else {
    ++spans_left_out_;
  }
}

}  // namespace eddy::runtime
