// A graph of cuDNN's operations, and what it computes.
#ifndef EDDY_TESTS_CUDA_EMULATOR_OP_GRAPH_H_
#define EDDY_TESTS_CUDA_EMULATOR_OP_GRAPH_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "tests/cuda/emulator/cudnn_descriptor.h"
#include "tests/cuda/emulator/elements.h"

namespace eddy::emulator {

using Index = std::array<int64_t, 4>;

// A tensor of lower rank gets leading axes of size 1.
struct GraphTensor {
  explicit GraphTensor(const Descriptor& tensor);
  bool operator==(const GraphTensor&) const = default;

  int64_t Offset(const Index& index) const;
  // From its first element to its last.
  int64_t extent() const { return Offset({sizes[0] - 1, sizes[1] - 1, sizes[2] - 1, sizes[3] - 1}) + 1; }
  bool is_half() const { return type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16; }

  int64_t uid, alignment;
  cudnnDataType_t type;
  bool is_virtual, is_by_value;
  Index sizes = {1, 1, 1, 1}, strides = {};
};

// Each reports what is wrong with a complete descriptor, or is not emulated.
cudnnStatus_t CheckTensor(const Descriptor& tensor);
cudnnStatus_t CheckOperation(const Descriptor& operation);

struct OpGraph {
  // Empty, after a rejection, unless the operations of `graph` fit together.
  static std::optional<OpGraph> Of(const Descriptor& graph);

  // Takes the address of each tensor that is not virtual, by its uid. Products round their factors to `factors`.
  void Run(const std::map<int64_t, void*>& addresses, Element factors) const;

  // Each comes after those whose outputs it takes.
  std::vector<Descriptor::Part> operations;
  std::map<int64_t, GraphTensor> tensors;
  std::set<int64_t> outputs;
};

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_OP_GRAPH_H_
