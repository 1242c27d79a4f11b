#include "core/runtime/memory_tally.h"

#include <algorithm>

#include "core/ir/error.h"
#include "core/runtime/array_nodes.h"

namespace eddy::runtime {

int64_t MemoryTally::Add(const Value& value) {
  if (const auto* array = std::get_if<Array>(&value)) return Add(*array, array->root_.get(), array->height_, 0);
  // A scalar is free wherever it lives.
  return IsAbsent(value) || std::get<Tensor>(value).rank() == 0 ? 0 : Add(std::get<Tensor>(value).buffer);
}

void MemoryTally::Exclude(const Value& value) {
  // Each is consulted for every node that is counted.
  constexpr size_t kMostExcludedArrays = 16;
  if (const auto* array = std::get_if<Array>(&value); array != nullptr && excluded_.size() < kMostExcludedArrays) {
    excluded_.push_back(array);
  } else {
    Add(value);
  }
}

int64_t MemoryTally::Add(const kernels::Buffer& buffer) {
  if (!buffer || (known_ != nullptr && known_->Has(buffer))) return 0;
  return seen_.insert(buffer.address()).second ? buffer.charge() : 0;
}

bool MemoryTally::IsExcluded(const Array& array, const Array::Node* node, int height, int64_t first) const {
  return std::ranges::any_of(excluded_, [&](const Array* other) {
    return other->type().SameKind(array.type()) && other->FindNode(first, height) == node;
  });
}

bool MemoryTally::IsExcluded(const Array& array, const Value& element, int64_t index) const {
  const auto address = [](const Value& value) -> const void* {
    if (const auto* inner = std::get_if<Array>(&value)) return inner->root_.get();
    const auto* tensor = std::get_if<Tensor>(&value);
    return tensor != nullptr && tensor->buffer ? tensor->buffer.address() : nullptr;
  };
  return std::ranges::any_of(excluded_, [&](const Array* other) {
    return other->type().SameKind(array.type()) && address(other->Get(index)) == address(element);
  });
}

int64_t MemoryTally::Add(const Array& array, const Array::Node* node, int height, int64_t first) {
  int64_t bytes = node == nullptr || IsExcluded(array, node, height, first) ? 0 : Add(node->storage);
  if (bytes == 0) return 0;
  ir::Pace();
  if (node->kind == NodeKind::kBranches) {
    for (const Array::NodeRef& child : node->As<Array::Branches>().children) {
      bytes += Add(array, child.get(), height - 1, first);
      first += int64_t{1} << array.Bits(height - 1);
    }
  } else if (node->kind == NodeKind::kBoxed) {
    for (const Value& element : node->As<Array::BoxedValues>().elements) {
      if (!IsExcluded(array, element, first++)) bytes += Add(element);
    }
  }
  return bytes;
}

absl::StatusOr<int64_t> BytesByShape(const Value& value, Context& context) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    return tensor->rank() == 0 || tensor->size() == 0 ? 0 : kernels::Buffer::ChargeFor(tensor->bytes());
  }
  const Array& array = std::get<Array>(value);
  const ir::Type& type = array.type();
  // Whether small tensors are packed depends on how the array was made, so they count as if they were not.
  const Array model(type.dtype, type.depth, type.shape, Array::Packing::kScalars);
  int64_t bytes = model.TreeBytes(array.filled());
  if (model.packed()) return bytes;
  if (type.depth == 1 && array.filled() > 0 && std::ranges::all_of(type.shape, ir::IsStatic)) {
    EDDY_ASSIGN_OR_RETURN(const int64_t each, BytesByShape(Tensor::Repeat(type.dtype, Scalar(), type.shape), context));
    return bytes + std::min(each, kMostBytes / array.filled()) * array.filled();
  }
  EDDY_RETURN_IF_ERROR(array.ForEach([&](int64_t, const Value& element) -> absl::Status {
    EDDY_ASSIGN_OR_RETURN(const int64_t more, BytesByShape(element, context));
    bytes = std::min(bytes + more, kMostBytes);
    return context.Poll();
  }));
  return bytes;
}

}  // namespace eddy::runtime
