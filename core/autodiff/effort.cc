#include "core/autodiff/effort.h"

#include "core/ir/error.h"

namespace eddy::autodiff {
namespace {

constexpr int64_t kSpareBytes = int64_t{384} << 20;
constexpr int64_t kBytesPerSourceByte = 64;
constexpr int kDeepest = 4 * ir::kMaxNesting;
// Passes look at an op once for each region around it, so this many levels count as one more copy.
constexpr int kLevelsPerCopy = 8;

// Constants' elements are left out, since copies share them.
int64_t Weight(const ir::Region& region, int depth) {
  size_t bytes = sizeof(ir::Region) + region.results.size() * sizeof(void*);
  int64_t within = 0;
  for (const ir::Op* op : region.ops) {
    ir::Pace();
    bytes += sizeof(ir::Op) + op->operands.size() * sizeof(void*);
    for (const auto& entry : op->attributes) {
      const auto* text = std::get_if<std::string>(&entry.second);
      bytes += sizeof(entry) + (text != nullptr ? text->size() : 0);
    }
    for (const ir::Region* inner : op->regions) within += Weight(*inner, depth + 1);
  }
  return static_cast<int64_t>(bytes) * (1 + depth / kLevelsPerCopy) + within;
}

int64_t Weight(const ir::Program& program) {
  return program.value_count() * int64_t{sizeof(ir::Value)} + Weight(program.body(), 0);
}

}  // namespace

Effort::Effort(const ir::Program& source) : limit_(kSpareBytes + kBytesPerSourceByte * Weight(source)) {}

absl::Status Effort::Spend(const ir::Program& made) {
  spent_ += Weight(made);
  if (spent_ <= limit_ && ir::Depth(made.body()) <= kDeepest) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the gradient takes more than ", limit_,
               " bytes of programs to derive, or nests more deeply than ", kDeepest);
}

}  // namespace eddy::autodiff
