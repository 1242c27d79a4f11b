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

// A tensor of rank 0 is immediate, unless a discrete device keeps it. The first alternative is "absent".
using Value = std::variant<std::monostate, Tensor, Array>;

// A persistent array: a copy costs nothing, and a write copies only the path to its slot, and only if that is shared.
// Scalars and small tensors are packed, until it is given one from a discrete device's memory. A slot may be empty, and
// a run of empty slots takes no memory. Copies may be used on different threads.
class Array {
 public:
  enum class Packing { kNothing, kScalars, kSmallTensors };

  // `depth` is 1 for an array of tensors. `element_shape` is that of the innermost tensors, with kUnknown where it may
  // be any.
  Array(ir::DType dtype, int depth, ir::Shape element_shape, Packing packing = Packing::kSmallTensors);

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
  // The same elements under another shape, which the caller knows them to have. Packed ones are then all unpacked.
  absl::StatusOr<Array> WithElementShape(ir::Shape shape, Context& context) &&;

  void Clear() {
    root_ = {};
    size_ = filled_ = height_ = 0;
  }

  // Absent for an empty slot, or one past the end.
  Value Get(int64_t index) const;
  // Grows the array to reach `index`. An absent element leaves the slot empty. The caller has checked the element's
  // type.
  absl::Status Set(int64_t index, Value&& element, Context& context);
  // Unpacks the array if it could not pack this element. Set does so too.
  absl::Status Admit(const Value& element, Context& context);
  // Empties a slot, and returns what it held.
  absl::StatusOr<Value> Take(int64_t index, Context& context);
  // The array must not be empty.
  absl::StatusOr<Value> Pop(Context& context);

  // Whether the elements lie in the tree itself. Get then gives a view of a leaf.
  bool packed() const { return words_ > 0; }
  // Direct access to consecutive slots, which lasts until the array is next changed or copied. There may be none, as
  // always unless it is packed.
  struct Slots {
    char* data = nullptr;
    int64_t first = 0;
    int64_t count = 0;
    int64_t bytes_each = 0;
  };
  Slots FilledNear(int64_t index) const;
  // Those after the end that need no new node. The last change must have been a Set of the last slot.
  Slots Spare();
  // Appends the first `count` of those.
  void UseSpare(int64_t count);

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
  struct PackedElements;
  struct BoxedValues;

  absl::StatusOr<Array> Unpacked(ir::Shape element_shape, Context& context) const;
  // How many low bits of an index a node at this height decides; a leaf has height 0.
  int Bits(int height) const;
  // The node at this height on the way to a slot, or null.
  const Node* FindNode(int64_t index, int level) const;
  // How many slots a packed leaf has room for in an array of this size.
  int64_t LeafSlots(int64_t size) const;
  // With `fills`, the memory of a packed leaf's elements can be written too.
  absl::StatusOr<Node*> WritableLeaf(int64_t index, bool fills, Context& context);
  template <typename Payload>
  static absl::Status MakeWritable(NodeRef& node, Context& context, int64_t words = 0);
  Value Element(const Node& leaf, int64_t index) const;
  absl::Status Visit(const Node* node, int height, int64_t first,
                     absl::FunctionRef<absl::Status(int64_t, Value)> visit) const;

  ir::Type type_;
  int64_t size_ = 0;
  int64_t filled_ = 0;
  int height_ = 0;
  // The Scalars that a packed element takes, or 0.
  int16_t words_ = 0;
  int16_t leaf_bits_;
  NodeRef root_;
};

inline bool IsAbsent(const Value& value) { return std::holds_alternative<std::monostate>(value); }

inline bool IsHostScalar(const Tensor& x) { return x.rank() == 0 && x.is_immediate(); }

// For a value that is not absent.
ir::Type TypeOf(const Value& value);
// Zeros that take no memory, or an empty array.
Value ZerosLike(const Value& value);

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_VALUE_H_
