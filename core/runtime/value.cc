#include "core/runtime/value.h"

#include <algorithm>
#include <atomic>
#include <new>

#include "core/ir/error.h"
#include "core/runtime/array_nodes.h"

namespace eddy::runtime {
namespace {

constexpr int64_t Low(int64_t index, int bits) { return index & ((int64_t{1} << bits) - 1); }

constexpr int64_t LeafScalars(int64_t size) { return size <= kFewScalars ? kFewScalars : int64_t{1} << kPackedBits; }

}  // namespace

Array::NodeRef::NodeRef(const NodeRef& other) : node_(other.node_) {
  if (node_ != nullptr) node_->storage.Increment(node_->references);
}

void Array::NodeRef::Drop() {
  if (!node_->storage.Decrement(node_->references)) return;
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

const Array::Node* Array::FindNode(int64_t index, int level) const {
  if (level > height_ || index >> Bits(height_) != 0) return nullptr;
  const Node* node = root_.get();
  for (int height = height_; height > level && node != nullptr; --height) {
    node = node->As<Branches>().children[Low(index >> Bits(height - 1), kBranchBits)].get();
  }
  return node;
}

int64_t Array::TreeBytes(int64_t size) const {
  int64_t nodes = (size + (int64_t{1} << Bits(0)) - 1) >> Bits(0);
  int64_t bytes =
      nodes * kernels::Buffer::ChargeFor(packed() ? sizeof(NodeOf<PackedScalars>) + LeafScalars(size) * sizeof(Scalar)
                                                  : sizeof(NodeOf<BoxedValues>));
  while (nodes > 1) {
    nodes = (nodes + (1 << kBranchBits) - 1) >> kBranchBits;
    bytes += nodes * kernels::Buffer::ChargeFor(sizeof(NodeOf<Branches>));
  }
  return bytes;
}

int64_t Array::TreeGrowth() const {
  return Low(size_, Bits(0)) == 0 || size_ == kFewScalars ? TreeBytes(size_ + 1) - TreeBytes(size_) : 0;
}

// A leaf of scalars gets room for at least `scalars`.
template <typename Payload>
absl::Status Array::MakeWritable(NodeRef& node, Context& context, int64_t scalars) {
  constexpr bool kPacked = Payload::kKind == NodeKind::kPacked;
  const Node* old = node.get();
  int64_t old_scalars = 0;
  if constexpr (kPacked) old_scalars = old != nullptr ? old->As<Payload>().capacity : 0;
  if (old != nullptr && old->references.load(std::memory_order_acquire) == 1 && old_scalars >= scalars)
    return absl::OkStatus();
  scalars = std::max(scalars, old_scalars);
  EDDY_ASSIGN_OR_RETURN(kernels::Buffer storage,
                        context.AllocateHost(sizeof(NodeOf<Payload>) + scalars * sizeof(Scalar)));
  auto* made = new (storage.address()) NodeOf<Payload>;
  made->references.store(1, std::memory_order_relaxed);
  made->kind = Payload::kKind;
  made->storage = std::move(storage);
  if (old != nullptr) made->payload = old->As<Payload>();
  if constexpr (kPacked) {
    made->payload.capacity = scalars;
    if (old != nullptr) std::copy_n(old->As<Payload>().elements(), old_scalars, made->payload.elements());
  }
  node = NodeRef(made);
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
  EDDY_RETURN_IF_ERROR(packed() ? MakeWritable<PackedScalars>(*node, context, LeafScalars(index + 1))
                                : MakeWritable<BoxedValues>(*node, context));
  return node->get();
}

Value Array::Element(const Node& leaf, int64_t index) const {
  if (packed()) {
    const PackedScalars& scalars = leaf.As<PackedScalars>();
    const int64_t slot = Low(index, kPackedBits);
    if (!scalars.filled[slot]) return {};
    return Tensor{.dtype = type_.dtype, .immediate = scalars.elements()[slot]};
  }
  const Value& element = leaf.As<BoxedValues>().elements[Low(index, kBoxedBits)];
  if (const auto* tensor = std::get_if<Tensor>(&element)) return *tensor;
  if (IsAbsent(element)) return {};
  Array inner = std::get<Array>(element);
  inner.Narrow(type_.shape);
  return inner;
}

Value Array::Get(int64_t index) const {
  const Node* leaf = FindNode(index, 0);
  return leaf == nullptr ? Value() : Element(*leaf, index);
}

absl::Status Array::Set(int64_t index, Value&& element, Context& context) {
  if (!IsAbsent(element) || FindNode(index, 0) != nullptr) {
    EDDY_ASSIGN_OR_RETURN(Node * leaf, WritableLeaf(index, context));
    if (packed()) {
      PackedScalars& scalars = leaf->As<PackedScalars>();
      const int64_t slot = Low(index, kPackedBits);
      filled_ += int64_t{!IsAbsent(element)} - int64_t{scalars.filled[slot]};
      scalars.filled[slot] = !IsAbsent(element);
      if (!IsAbsent(element)) scalars.elements()[slot] = std::get<Tensor>(element).immediate;
    } else {
      Value& slot = leaf->As<BoxedValues>().elements[Low(index, kBoxedBits)];
      filled_ += int64_t{!IsAbsent(element)} - int64_t{!IsAbsent(slot)};
      if (auto* tensor = std::get_if<Tensor>(&element)) {
        slot.emplace<Tensor>(std::move(*tensor));
      } else {
        slot = std::move(element);
      }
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

absl::Span<const Scalar> Array::ScalarsNear(int64_t index, int64_t& first) const {
  const Node* leaf = FindNode(index, 0);
  if (leaf == nullptr) return {};
  first = index - Low(index, kPackedBits);
  const PackedScalars& scalars = leaf->As<PackedScalars>();
  const size_t count = scalars.filled.count();
  return {scalars.elements(), (scalars.filled >> count).none() ? count : 0};
}

absl::Span<Scalar> Array::SpareScalars() {
  if (Low(size_, kPackedBits) == 0) return {};
  // Set has made the whole path this array's own.
  PackedScalars& scalars = const_cast<Node*>(FindNode(size_, 0))->As<PackedScalars>();
  return absl::MakeSpan(scalars.elements(), scalars.capacity).subspan(Low(size_, kPackedBits));
}

void Array::UseSpareScalars(int64_t count) {
  if (count == 0) return;
  auto& filled = const_cast<Node*>(FindNode(size_, 0))->As<PackedScalars>().filled;
  filled |= ~decltype(PackedScalars::filled)() >> (filled.size() - count) << Low(size_, kPackedBits);
  size_ += count;
  filled_ += count;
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

Value ZerosLike(const Value& value) {
  const ir::Type type = TypeOf(value);
  if (type.is_array()) return Array(type.dtype, type.depth, type.shape);
  return Tensor::Repeat(type.dtype, Scalar(), type.shape);
}

ir::Type TypeOf(const Value& value) {
  if (const auto* array = std::get_if<Array>(&value)) return array->type();
  return {std::get<Tensor>(value).dtype, std::get<Tensor>(value).shape};
}

}  // namespace eddy::runtime
