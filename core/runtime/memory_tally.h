// How much memory values hold.
#ifndef EDDY_CORE_RUNTIME_MEMORY_TALLY_H_
#define EDDY_CORE_RUNTIME_MEMORY_TALLY_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "core/runtime/value.h"

namespace eddy::runtime {

// Counts what values share once. It knows memory by address, so the values must outlive it.
class MemoryTally {
 public:
  // What `known` has counted does not count again.
  explicit MemoryTally(const MemoryTally* known = nullptr) : known_(known) {}

  // Returns the bytes that this value adds.
  int64_t Add(const Value& value);

  // Leaves out a tensor's buffer, or what later arrays share with an array in the same slots. For the first few arrays
  // this takes constant time, and another version of the array is then counted in the time that their differences take.
  void Exclude(const Value& value);

  bool Has(const kernels::Buffer& buffer) const {
    return seen_.contains(buffer.address()) || (known_ != nullptr && known_->Has(buffer));
  }

 private:
  int64_t Add(const kernels::Buffer& buffer);
  int64_t Add(const Array& array, const Array::Node* node, int height, int64_t first);
  bool IsExcluded(const Array& array, const Array::Node* node, int height, int64_t first) const;
  bool IsExcluded(const Array& array, const Value& element, int64_t index) const;

  const MemoryTally* const known_;
  absl::flat_hash_set<const void*> seen_;
  std::vector<const Array*> excluded_;
};

// Sums stop here, which leaves room to add a few.
inline constexpr int64_t kMostBytes = int64_t{1} << 60;

// What the value would hold if it shared nothing, which follows from its shapes alone.
absl::StatusOr<int64_t> BytesByShape(const Value& value, Context& context);

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_MEMORY_TALLY_H_
