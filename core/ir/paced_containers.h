// Containers that grow with a program, filled in steps that are small enough to Pace.
#ifndef EDDY_CORE_IR_PACED_CONTAINERS_H_
#define EDDY_CORE_IR_PACED_CONTAINERS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/cord.h"
#include "core/ir/pace.h"

namespace eddy::ir {

// How much one step copies or scans.
inline constexpr size_t kBytesPerStep = size_t{64} << 10;

template <typename T>
std::vector<T> PacedVector(size_t size) {
  Pace(static_cast<int64_t>(size * sizeof(T)));
  std::vector<T> vector;
  vector.reserve(size);
  for (; vector.size() < size; Pace()) vector.resize(std::min(size, vector.size() + kBytesPerStep / sizeof(T)));
  return vector;
}

inline std::string PacedString(const absl::Cord& cord) {
  Pace(static_cast<int64_t>(cord.size()));
  std::string string;
  string.reserve(cord.size());
  for (const std::string_view chunk : cord.Chunks()) {
    for (size_t start = 0; start < chunk.size(); start += kBytesPerStep, Pace())
      string += chunk.substr(start, kBytesPerStep);
  }
  return string;
}

// The bytes must outlive the cord.
inline absl::Cord Borrowed(std::string_view bytes) {
  return absl::MakeCordFromExternal(bytes, [] {});
}

// A hash table moves all its entries at once when it grows. This one breaks up into many once it is large.
template <typename Table>
class Sharded {
 public:
  using Key = Table::key_type;

  Sharded() = default;
  Sharded(const Sharded&) = delete;
  Sharded& operator=(const Sharded&) = delete;
  ~Sharded() {
    for (; !shards_.empty(); shards_.pop_back()) PaceWithoutStopping();
  }

  // The table that has the key, or is to have it. The next call may move it.
  Table& For(const Key& key) {
    if (whole_.size() >= kLargestWhole) BreakUp();
    return shards_.empty() ? whole_ : shards_[ShardOf(key)];
  }
  const Table& For(const Key& key) const { return shards_.empty() ? whole_ : shards_[ShardOf(key)]; }

  bool contains(const Key& key) const { return For(key).contains(key); }

 private:
  static constexpr size_t kLargestWhole = 4096, kShards = 256;

  // A table itself uses the hash's lowest and highest bits.
  static size_t ShardOf(const Key& key) { return (typename Table::hasher()(key) >> 40) % kShards; }

  void BreakUp() {
    shards_.resize(kShards);
    for (const auto& entry : std::exchange(whole_, Table())) {
      Pace();
      if constexpr (requires { typename Table::mapped_type; }) {
        shards_[ShardOf(entry.first)].insert(entry);
      } else {
        shards_[ShardOf(entry)].insert(entry);
      }
    }
  }

  Table whole_;
  std::vector<Table> shards_;
};

// The elements of any container that can be indexed.
template <typename Container>
auto PacedCopy(const Container& elements) {
  auto copies = PacedVector<typename Container::value_type>(elements.size());
  for (size_t i = 0; i < copies.size(); ++i, Pace()) copies[i] = elements[i];
  return copies;
}

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_PACED_CONTAINERS_H_
