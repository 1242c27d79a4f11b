// The ops of a fused region, as calls that each take a piece of a row through the first-level cache.
#ifndef EDDY_KERNELS_CPU_PIPELINE_H_
#define EDDY_KERNELS_CPU_PIPELINE_H_

#include <cstdint>
#include <vector>

#include "core/ir/program.h"
#include "kernels/cpu/jit/source.h"
#include "kernels/cpu/rows.h"

namespace eddy::kernels::cpu {

// Until there is compiled code, each op is a call of its precompiled row. Then the inlined ops between two others are
// one call. The region must outlive this.
class Pipeline {
 public:
  explicit Pipeline(const ir::Region& region);

  // For each element.
  int64_t cost() const { return cost_; }
  // Whether a result may be written over an operand.
  bool MayOverwrite(size_t result, size_t operand) const { return last_use_[operand] <= made_at_[result]; }

  // Empty if compiling would gain nothing.
  const std::vector<RowCode>& row_code() const { return row_code_; }

  // Below this length, the calls for a row cost more than copying it would.
  int64_t ShortestRow(const Code* code) const {
    return (code != nullptr ? compiled_ : interpreted_).size() == 1 ? 32 : 128;
  }

  // `code` is null, or the RowSource of row_code().
  void Run(const Code* code, const RowInput* operands, char* const* results, int64_t length) const;

 private:
  // Places number the region's arguments, then its results, and then its other values.
  struct Call {
    RowFunction row = nullptr;
    // Without a row: which compiled function.
    size_t function = 0;
    std::vector<int> in, out;
  };

  size_t operands_, results_;
  std::vector<int64_t> widths_;
  std::vector<Call> interpreted_, compiled_;
  std::vector<RowCode> row_code_;
  // Positions in `interpreted_`.
  std::vector<size_t> last_use_, made_at_;
  int64_t cost_ = 0, widest_, piece_;
};

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_PIPELINE_H_
