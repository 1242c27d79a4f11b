// The nodes of an Array's radix tree.
#ifndef EDDY_CORE_RUNTIME_ARRAY_NODES_H_
#define EDDY_CORE_RUNTIME_ARRAY_NODES_H_

#include <array>
#include <atomic>
#include <bitset>
#include <cstdint>

#include "core/runtime/value.h"

namespace eddy::runtime {

inline constexpr int kBranchBits = 5;
// For scalars. A leaf of larger elements has fewer.
inline constexpr int kPackedBits = 8;
// The leaf of a short packed array has room for so many times fewer.
inline constexpr int kShortLeafRatio = 8;
// Few, because a tape of tapes holds many short arrays.
inline constexpr int kBoxedBits = 3;

enum class NodeKind { kBranches, kPacked, kBoxed };

struct Array::Branches {
  static constexpr NodeKind kKind = NodeKind::kBranches;
  std::array<NodeRef, 1 << kBranchBits> children;
};

// Its elements follow it in memory, and only the filled ones have been written.
struct Array::PackedElements {
  static constexpr NodeKind kKind = NodeKind::kPacked;

  Scalar* elements() { return reinterpret_cast<Scalar*>(this + 1); }
  const Scalar* elements() const { return reinterpret_cast<const Scalar*>(this + 1); }

  // In Scalars.
  int64_t capacity = 0;
  std::bitset<1 << kPackedBits> filled;
};

struct Array::BoxedValues {
  static constexpr NodeKind kKind = NodeKind::kBoxed;
  std::array<Value, 1 << kBoxedBits> elements;
};

// Lives in the buffer that it holds.
struct Array::Node {
  template <typename Payload>
  Payload& As() {
    return static_cast<NodeOf<Payload>*>(this)->payload;
  }
  template <typename Payload>
  const Payload& As() const {
    return static_cast<const NodeOf<Payload>*>(this)->payload;
  }

  std::atomic<int64_t> references;
  NodeKind kind;
  kernels::Buffer storage;
};

template <typename Payload>
struct Array::NodeOf : Node {
  Payload payload;
};

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_ARRAY_NODES_H_
