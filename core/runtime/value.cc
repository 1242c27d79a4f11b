#include "core/runtime/value.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <new>

#include "core/ir/error.h"

namespace eddy::runtime {
namespace {

constexpr int kBranchBits = 5;
constexpr int kPackedBits = 6;
// Few, because a tape of tapes holds many short arrays.
constexpr int kBoxedBits = 3;

constexpr int64_t Low(int64_t index, int bits) { return index & ((int64_t{1} << bits) - 1); }

enum class NodeKind { kBranches, kPacked, kBoxed };

}  // namespace

struct Array::Branches {
  static constexpr NodeKind kKind = NodeKind::kBranches;
  std::array<NodeRef, 1 << kBranchBits> children;
};

struct Array::PackedScalars {
  static constexpr NodeKind kKind = NodeKind::kPacked;
  uint64_t filled = 0;
  std::array<Scalar, 1 << kPackedBits> elements;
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

Array::NodeRef::NodeRef(const NodeRef& other) : node_(other.node_) {
  if (node_ != nullptr) node_->references.fetch_add(1, std::memory_order_relaxed);
}

void Array::NodeRef::Drop() {
  if (node_->references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  const kernels::Buffer storage = std::move(node_->storage);
  if (node_->kind == NodeKind::kBranches) node_->As<Branches>().~Branches();
  if (node_->kind == NodeKind::kBoxed) node_->As<BoxedValues>().~BoxedValues();
}

void Array::Narrow(const ir::Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (ir::IsStatic(shape[axis])) type_.shape[axis] = shape[axis];
  }
}

Array Array::WithElementShape(ir::Shape shape) && {
  type_.shape = std::move(shape);
  return std::move(*this);
}

int Array::Bits(int height) const { return (packed() ? kPackedBits : kBoxedBits) + height * kBranchBits; }

const Array::Node* Array::FindLeaf(int64_t index) const {
  if (index >> Bits(height_) != 0) return nullptr;
  const Node* node = root_.get();
  for (int height = height_; height > 0 && node != nullptr; --height) {
    node = node->As<Branches>().children[Low(index >> Bits(height - 1), kBranchBits)].get();
  }
  return node;
}

template <typename Payload>
absl::Status Array::MakeWritable(NodeRef& node, Context& context) {
  const Node* old = node.get();
  if (old != nullptr && old->references.load(std::memory_order_acquire) == 1) return absl::OkStatus();
  EDDY_ASSIGN_OR_RETURN(kernels::Buffer storage, context.AllocateHost(sizeof(NodeOf<Payload>)));
  void* address = storage.address();
  node = NodeRef(new (address) NodeOf<Payload>{{1, Payload::kKind, std::move(storage)},
                                               old != nullptr ? old->As<Payload>() : Payload()});
  return absl::OkStatus();
}

absl::StatusOr<Array::Node*> Array::WritableLeaf(int64_t index, Context& context) {
  for (; index >> Bits(height_) != 0; ++height_) {
    if (root_.get() == nullptr) continue;
    NodeRef top;
    EDDY_RETURN_IF_ERROR(MakeWritable<Branches>(top, context));
    top.get()->As<Branches>().children[0] = std::move(root_);
    root_ = std::move(top);
  }
  NodeRef* node = &root_;
  for (int height = height_; height > 0; --height) {
    EDDY_RETURN_IF_ERROR(MakeWritable<Branches>(*node, context));
    node = &node->get()->As<Branches>().children[Low(index >> Bits(height - 1), kBranchBits)];
  }
  EDDY_RETURN_IF_ERROR(packed() ? MakeWritable<PackedScalars>(*node, context)
                                : MakeWritable<BoxedValues>(*node, context));
  return node->get();
}

Value Array::Element(const Node& leaf, int64_t index) const {
  if (packed()) {
    const PackedScalars& scalars = leaf.As<PackedScalars>();
    const int64_t slot = Low(index, kPackedBits);
    if ((scalars.filled >> slot & 1) == 0) return {};
    return Tensor{.dtype = type_.dtype, .immediate = scalars.elements[slot]};
  }
  Value element = leaf.As<BoxedValues>().elements[Low(index, kBoxedBits)];
  if (auto* inner = std::get_if<Array>(&element)) inner->Narrow(type_.shape);
  return element;
}

Value Array::Get(int64_t index) const {
  const Node* leaf = FindLeaf(index);
  return leaf == nullptr ? Value() : Element(*leaf, index);
}

absl::Status Array::Set(int64_t index, Value element, Context& context) {
  if (!IsAbsent(element) || FindLeaf(index) != nullptr) {
    EDDY_ASSIGN_OR_RETURN(Node * leaf, WritableLeaf(index, context));
    if (packed()) {
      PackedScalars& scalars = leaf->As<PackedScalars>();
      const int64_t slot = Low(index, kPackedBits);
      filled_ += int64_t{!IsAbsent(element)} - static_cast<int64_t>(scalars.filled >> slot & 1);
      scalars.filled = (scalars.filled & ~(uint64_t{1} << slot)) | uint64_t{!IsAbsent(element)} << slot;
      if (!IsAbsent(element)) scalars.elements[slot] = std::get<Tensor>(element).immediate;
    } else {
      Value& slot = leaf->As<BoxedValues>().elements[Low(index, kBoxedBits)];
      filled_ += int64_t{!IsAbsent(element)} - int64_t{!IsAbsent(slot)};
      slot = std::move(element);
    }
  }
  size_ = std::max(size_, index + 1);
  return absl::OkStatus();
}

absl::StatusOr<Value> Array::Take(int64_t index, Context& context) {
  Value element = Get(index);
  if (!IsAbsent(element)) EDDY_RETURN_IF_ERROR(Set(index, Value(), context));
  return element;
}

absl::StatusOr<Value> Array::Pop(Context& context) {
  absl::StatusOr<Value> element = Take(size_ - 1, context);
  if (element.ok()) --size_;
  return element;
}

absl::Status Array::Visit(const Node* node, int height, int64_t first,
                          absl::FunctionRef<absl::Status(int64_t, Value)> visit) const {
  if (node == nullptr) return absl::OkStatus();
  if (height == 0) {
    for (int64_t index = first; index < std::min(size_, first + (int64_t{1} << Bits(0))); ++index) {
      if (Value element = Element(*node, index); !IsAbsent(element))
        EDDY_RETURN_IF_ERROR(visit(index, std::move(element)));
    }
    return absl::OkStatus();
  }
  for (const NodeRef& child : node->As<Branches>().children) {
    EDDY_RETURN_IF_ERROR(Visit(child.get(), height - 1, first, visit));
    first += int64_t{1} << Bits(height - 1);
  }
  return absl::OkStatus();
}

absl::Status Array::ForEach(absl::FunctionRef<absl::Status(int64_t, Value)> visit) const {
  return Visit(root_.get(), height_, 0, visit);
}

ir::Type TypeOf(const Value& value) {
  if (const auto* array = std::get_if<Array>(&value)) return array->type();
  return {std::get<Tensor>(value).dtype, std::get<Tensor>(value).shape};
}

int64_t MemoryTally::Add(const Value& value) {
  if (const auto* array = std::get_if<Array>(&value)) return Add(array->root_.get());
  return IsAbsent(value) ? 0 : Add(std::get<Tensor>(value).buffer);
}

int64_t MemoryTally::Add(const kernels::Buffer& buffer) {
  return buffer && seen_.insert(buffer.address()).second ? buffer.charge() : 0;
}

int64_t MemoryTally::Add(const Array::Node* node) {
  int64_t bytes = node == nullptr ? 0 : Add(node->storage);
  if (bytes == 0) return 0;
  if (node->kind == NodeKind::kBranches) {
    for (const Array::NodeRef& child : node->As<Array::Branches>().children) bytes += Add(child.get());
  } else if (node->kind == NodeKind::kBoxed) {
    for (const Value& element : node->As<Array::BoxedValues>().elements) bytes += Add(element);
  }
  return bytes;
}

}  // namespace eddy::runtime
