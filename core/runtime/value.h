// Values at run time: tensors, and arrays of values.
#ifndef EDDY_CORE_RUNTIME_VALUE_H_
#define EDDY_CORE_RUNTIME_VALUE_H_

#include <cstdint>
#include <utility>
#include <variant>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/runtime/context.h"
#include "kernels/tensor.h"

namespace eddy::runtime {

using kernels::Scalar;
using kernels::Tensor;
class Array;

// A tensor of rank 0 is always immediate. The first alternative is "absent".
using Value = std::variant<std::monostate, Tensor, Array>;

// A persistent array: a copy costs nothing, and a write copies only the path to its slot, and only if that is shared.
// Scalars are packed. A slot may be empty, and a run of empty slots takes no memory. Copies may be used on different
// threads.
class Array {
 public:
  // `depth` is 1 for an array of tensors. `element_shape` is that of the innermost tensors, with kUnknown where it may
  // be any.
  Array(ir::DType dtype, int depth, ir::Shape element_shape) : type_{dtype, std::move(element_shape), depth} {}

  const ir::Type& type() const { return type_; }
  int64_t size() const { return size_; }
  // How many slots are not empty.
  int64_t filled() const { return filled_; }

  // What the tree of such an array is charged when it has `size` slots and none is empty, apart from the elements' own.
  int64_t TreeBytes(int64_t size) const;
  // What one more slot adds to that.
  int64_t TreeGrowth() const;

  // Takes on the sizes that `shape` fixes. The caller knows that the elements have them.
  void Narrow(const ir::Shape& shape);
  // The same elements under another shape, which the caller knows them to have.
  Array WithElementShape(ir::Shape shape) &&;

  void Clear() {
    root_ = {};
    size_ = filled_ = height_ = 0;
  }

  // Absent for an empty slot, or one past the end.
  Value Get(int64_t index) const;
  // Grows the array to reach `index`. An absent element leaves the slot empty. The caller has checked the element's
  // type.
  absl::Status Set(int64_t index, Value&& element, Context& context);
  // Empties a slot, and returns what it held.
  absl::StatusOr<Value> Take(int64_t index, Context& context);
  // The array must not be empty.
  absl::StatusOr<Value> Pop(Context& context);

  // Direct access to the scalars of a packed array, which lasts until it is next changed or copied.
  bool packed() const { return type_.depth == 1 && type_.shape.empty(); }
  // Filled slots in a row near `index`, which may be none; `first` is set to the position of the first.
  absl::Span<const Scalar> ScalarsNear(int64_t index, int64_t& first) const;
  // The slots after the end that need no new node. The last change must have been a Set of the last slot.
  absl::Span<Scalar> SpareScalars();
  // Appends the first `count` of those.
  void UseSpareScalars(int64_t count);

  // Visits the slots that are not empty, in order, up to the first error.
  absl::Status ForEach(absl::FunctionRef<absl::Status(int64_t, Value)> visit) const;

 private:
  friend class MemoryTally;
  struct Node;
  template <typename Payload>
  struct NodeOf;

  class NodeRef {
   public:
    NodeRef() = default;
    explicit NodeRef(Node* node) : node_(node) {}
    NodeRef(const NodeRef& other);
    NodeRef(NodeRef&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
    NodeRef& operator=(NodeRef other) noexcept {
      std::swap(node_, other.node_);
      return *this;
    }
    ~NodeRef() {
      if (node_ != nullptr) Drop();
    }
    Node* get() const { return node_; }

   private:
    void Drop();
    Node* node_ = nullptr;
  };

  struct Branches;
  struct PackedScalars;
  struct BoxedValues;

  // How many low bits of an index a node at this height decides; a leaf has height 0.
  int Bits(int height) const;
  // The node at this height on the way to a slot, or null.
  const Node* FindNode(int64_t index, int level) const;
  absl::StatusOr<Node*> WritableLeaf(int64_t index, Context& context);
  template <typename Payload>
  static absl::Status MakeWritable(NodeRef& node, Context& context, int64_t scalars = 0);
  Value Element(const Node& leaf, int64_t index) const;
  absl::Status Visit(const Node* node, int height, int64_t first,
                     absl::FunctionRef<absl::Status(int64_t, Value)> visit) const;

  ir::Type type_;
  int64_t size_ = 0;
  int64_t filled_ = 0;
  int height_ = 0;
  NodeRef root_;
};

inline bool IsAbsent(const Value& value) { return std::holds_alternative<std::monostate>(value); }

// For a value that is not absent.
ir::Type TypeOf(const Value& value);
// Zeros that take no memory, or an empty array.
Value ZerosLike(const Value& value);

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_VALUE_H_
