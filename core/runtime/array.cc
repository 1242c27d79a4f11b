// The tree that holds an array's slots.
#include <algorithm>
#include <atomic>
#include <bit>
#include <new>

#include "core/ir/error.h"
#include "core/runtime/array_nodes.h"
#include "core/runtime/value.h"
#include "core/runtime/views.h"
#include "kernels/small_tensor.h"

namespace eddy::runtime {
namespace {

constexpr int64_t Low(int64_t index, int bits) { return index & ((int64_t{1} << bits) - 1); }

absl::Status Pack(Tensor& element, Scalar* place, Context& context) {
  if (element.rank() == 0) {
    *place = element.immediate;
    return absl::OkStatus();
  }
  EDDY_RETURN_IF_ERROR(MakeRowMajor(element, context.stream()));
  return context.stream().Read(element, 0, absl::MakeSpan(reinterpret_cast<char*>(place), element.bytes()));
}

}  // namespace

Array::Array(ir::DType dtype, int depth, ir::Shape element_shape, Packing packing)
    : type_{dtype, std::move(element_shape), depth}, leaf_bits_(kBoxedBits) {
  if (depth > 1 || packing == Packing::kNothing) return;
  if (!type_.shape.empty() && (packing == Packing::kScalars || !kernels::IsSmall(type_.shape))) return;
  const uint64_t bytes = ir::ElementCount(type_.shape) * ir::ByteWidth(dtype);
  const uint64_t words = (bytes + sizeof(Scalar) - 1) / sizeof(Scalar);
  words_ = static_cast<int16_t>(words);
  leaf_bits_ =
      static_cast<int16_t>(std::max<int>(kPackedBits - static_cast<int>(std::bit_width(words - 1)), kBoxedBits));
}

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

absl::StatusOr<Array> Array::WithElementShape(ir::Shape shape, Context& context) && {
  if (!packed() || shape == type_.shape) {
    type_.shape = std::move(shape);
    return std::move(*this);
  }
  return Unpacked(std::move(shape), context);
}

absl::Status Array::Admit(const Value& element, Context& context) {
  const auto* tensor = std::get_if<Tensor>(&element);
  if (!packed() || tensor == nullptr || IsHostScalar(*tensor) || !context.is_discrete()) return absl::OkStatus();
  EDDY_ASSIGN_OR_RETURN(*this, Unpacked(type_.shape, context));
  return absl::OkStatus();
}

absl::StatusOr<Array> Array::Unpacked(ir::Shape element_shape, Context& context) const {
  Array boxed(type_.dtype, type_.depth, std::move(element_shape), Packing::kNothing);
  EDDY_RETURN_IF_ERROR(ForEach([&](int64_t index, Value element) {
    EDDY_RETURN_IF_ERROR(context.Poll());
    return boxed.Set(index, std::move(element), context);
  }));
  boxed.size_ = size_;
  return boxed;
}

int Array::Bits(int height) const { return leaf_bits_ + height * kBranchBits; }

int64_t Array::LeafSlots(int64_t size) const {
  const int64_t full = int64_t{1} << leaf_bits_;
  return size <= full / kShortLeafRatio ? full / kShortLeafRatio : full;
}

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
  int64_t bytes = nodes * kernels::Buffer::ChargeFor(packed() ? sizeof(NodeOf<PackedElements>) +
                                                                    LeafSlots(size) * words_ * sizeof(Scalar)
                                                              : sizeof(NodeOf<BoxedValues>));
  while (nodes > 1) {
    nodes = (nodes + (1 << kBranchBits) - 1) >> kBranchBits;
    bytes += nodes * kernels::Buffer::ChargeFor(sizeof(NodeOf<Branches>));
  }
  return bytes;
}

int64_t Array::TreeGrowth() const {
  return Low(size_, Bits(0)) == 0 || size_ == LeafSlots(0) ? TreeBytes(size_ + 1) - TreeBytes(size_) : 0;
}

// Unless `words` is 0, a packed leaf gets room for that many, of which no tensor is a view.
template <typename Payload>
absl::Status Array::MakeWritable(NodeRef& node, Context& context, int64_t words) {
  constexpr bool kPacked = Payload::kKind == NodeKind::kPacked;
  const Node* old = node.get();
  int64_t old_words = 0;
  if constexpr (kPacked) old_words = old != nullptr ? old->As<Payload>().capacity : 0;
  if (old != nullptr && old->references.load(std::memory_order_acquire) == 1 &&
      (words == 0 || (old_words >= words && old->storage.unique())))
    return absl::OkStatus();
  words = std::max(words, old_words);
  EDDY_ASSIGN_OR_RETURN(kernels::Buffer storage,
                        context.AllocateHost(sizeof(NodeOf<Payload>) + words * sizeof(Scalar)));
  auto* made = new (storage.address()) NodeOf<Payload>;
  made->references.store(1, std::memory_order_relaxed);
  made->kind = Payload::kKind;
  made->storage = std::move(storage);
  if (old != nullptr) made->payload = old->As<Payload>();
  if constexpr (kPacked) {
    made->payload.capacity = words;
    if (old != nullptr) std::copy_n(old->As<Payload>().elements(), old_words, made->payload.elements());
  }
  node = NodeRef(made);
  return absl::OkStatus();
}

absl::StatusOr<Array::Node*> Array::WritableLeaf(int64_t index, bool fills, Context& context) {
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
  EDDY_RETURN_IF_ERROR(packed()
                           ? MakeWritable<PackedElements>(*node, context, fills ? LeafSlots(index + 1) * words_ : 0)
                           : MakeWritable<BoxedValues>(*node, context));
  return node->get();
}

Value Array::Element(const Node& leaf, int64_t index) const {
  if (packed()) {
    const PackedElements& packed = leaf.As<PackedElements>();
    const int64_t slot = Low(index, leaf_bits_);
    if (!packed.filled[slot]) return {};
    const Scalar* element = packed.elements() + slot * words_;
    if (type_.shape.empty()) return Tensor{.dtype = type_.dtype, .immediate = *element};
    const int64_t bytes = reinterpret_cast<const char*>(element) - static_cast<const char*>(leaf.storage.address());
    Value view(std::in_place_type<Tensor>);
    Tensor& tensor = std::get<Tensor>(view);
    tensor.dtype = type_.dtype;
    tensor.buffer = leaf.storage;
    tensor.offset = bytes >> std::countr_zero<uint64_t>(ir::ByteWidth(type_.dtype));
    tensor.shape = type_.shape;
    tensor.SetRowMajorStrides();
    return view;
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
  EDDY_RETURN_IF_ERROR(Admit(element, context));
  if (!IsAbsent(element) || FindNode(index, 0) != nullptr) {
    EDDY_ASSIGN_OR_RETURN(Node * leaf, WritableLeaf(index, !IsAbsent(element), context));
    if (packed()) {
      PackedElements& packed = leaf->As<PackedElements>();
      const int64_t slot = Low(index, leaf_bits_);
      if (auto* tensor = std::get_if<Tensor>(&element))
        EDDY_RETURN_IF_ERROR(Pack(*tensor, packed.elements() + slot * words_, context));
      filled_ += int64_t{!IsAbsent(element)} - int64_t{packed.filled[slot]};
      packed.filled[slot] = !IsAbsent(element);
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

Array::Slots Array::FilledNear(int64_t index) const {
  const Node* leaf = packed() ? FindNode(index, 0) : nullptr;
  if (leaf == nullptr) return {};
  const PackedElements& packed = leaf->As<PackedElements>();
  const size_t count = packed.filled.count();
  return {.data = reinterpret_cast<char*>(const_cast<Scalar*>(packed.elements())),
          .first = index - Low(index, leaf_bits_),
          .count = (packed.filled >> count).none() ? static_cast<int64_t>(count) : 0,
          .bytes_each = words_ * int64_t{sizeof(Scalar)}};
}

Array::Slots Array::Spare() {
  const int64_t used = Low(size_, leaf_bits_);
  if (!packed() || used == 0) return {};
  // Set has made the whole path this array's own.
  PackedElements& packed = const_cast<Node*>(FindNode(size_, 0))->As<PackedElements>();
  return {.data = reinterpret_cast<char*>(packed.elements() + used * words_),
          .count = packed.capacity / words_ - used,
          .bytes_each = words_ * int64_t{sizeof(Scalar)}};
}

void Array::UseSpare(int64_t count) {
  if (count == 0) return;
  auto& filled = const_cast<Node*>(FindNode(size_, 0))->As<PackedElements>().filled;
  filled |= ~decltype(PackedElements::filled)() >> (filled.size() - count) << Low(size_, leaf_bits_);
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

}  // namespace eddy::runtime
