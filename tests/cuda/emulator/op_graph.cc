#include "tests/cuda/emulator/op_graph.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/types/span.h"
#include "tests/cuda/emulator/cudnn_handle.h"

namespace eddy::emulator {
namespace {

constexpr cudnnStatus_t kOk = CUDNN_STATUS_SUCCESS;
constexpr cudnnStatus_t kBad = CUDNN_STATUS_BAD_PARAM;
constexpr cudnnStatus_t kUnsupported = CUDNN_STATUS_NOT_SUPPORTED;

int64_t CountOf(const Index& sizes) { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
Index WithColumns(const Index& sizes, int64_t columns) { return {sizes[0], sizes[1], sizes[2], columns}; }
Index Transposed(const Index& index) { return {index[0], index[1], index[3], index[2]}; }

bool Broadcasts(const Index& from, const Index& to) {
  return std::ranges::equal(from, to, [](int64_t a, int64_t b) { return a == 1 || a == b; });
}

bool Multiplies(const Index& a, const Index& b, const Index& product) {
  return b == Index{a[0], a[1], a[3], b[3]} && product == WithColumns(a, b[3]);
}

template <typename Visit>
void ForEach(const Index& sizes, Visit visit) {
  for (Index i = {}; i[0] < sizes[0]; ++i[0]) {
    for (i[1] = 0; i[1] < sizes[1]; ++i[1]) {
      for (i[2] = 0; i[2] < sizes[2]; ++i[2]) {
        for (i[3] = 0; i[3] < sizes[3]; ++i[3]) visit(i);
      }
    }
  }
}

// Row-major. An axis of size 1 takes any index.
struct Array {
  template <typename Function>
  Array(const Index& sizes, Function element) : sizes(sizes) {
    elements.reserve(CountOf(sizes));
    ForEach(sizes, [&](const Index& i) { elements.push_back(element(i)); });
  }
  explicit Array(double scalar) : sizes{1, 1, 1, 1}, elements{scalar} {}

  int64_t Position(const Index& index) const {
    int64_t position = 0;
    for (int axis = 0; axis < 4; ++axis) position = position * sizes[axis] + (sizes[axis] == 1 ? 0 : index[axis]);
    return position;
  }
  double operator[](const Index& index) const { return elements[Position(index)]; }

  Index sizes;
  std::vector<double> elements;
};

// Empty if the mode is not emulated.
std::optional<double> Pointwise(int64_t mode, double x, double b = 0, double t = 0, double index = 0) {
  if (mode == CUDNN_POINTWISE_IDENTITY) return x;
  if (mode == CUDNN_POINTWISE_MUL) return x * b;
  if (mode == CUDNN_POINTWISE_SUB) return x - b;
  if (mode == CUDNN_POINTWISE_EXP) return std::exp(x);
  if (mode == CUDNN_POINTWISE_CMP_LT) return x < b;
  if (mode == CUDNN_POINTWISE_CMP_GE) return x >= b;
  if (mode == CUDNN_POINTWISE_LOGICAL_AND) return x != 0 && b != 0;
  if (mode == CUDNN_POINTWISE_BINARY_SELECT) return t != 0 ? x : b;
  if (mode == CUDNN_POINTWISE_GEN_INDEX) return index;
  return std::nullopt;
}

Array Rounded(Array x, Element type) {
  for (double& element : x.elements) element = RoundTo(type, element);
  return x;
}

// Of each pair of matrices, only the first m rows, n columns and k terms count.
Array Product(const Array& a, const Array& b, const Array& m, const Array& n, const Array& k) {
  return Array(WithColumns(a.sizes, b.sizes[3]), [&](const Index& i) {
    if (i[2] >= m[i] || i[3] >= n[i]) return 0.0;
    const double* row = &a.elements[a.Position({i[0], i[1], i[2], 0})];
    const double* column = &b.elements[b.Position({i[0], i[1], 0, i[3]})];
    const auto terms = static_cast<int64_t>(std::min<double>(a.sizes[3], k[i]));
    double sum = 0;
    for (int64_t j = 0; j < terms; ++j) sum = MultiplyAdd(Element::kF32, row[j], column[j * b.sizes[3]], sum);
    return sum;
  });
}

// The weights, and each row's logsumexp.
std::pair<Array, Array> Softmax(const Array& x) {
  Array sums(WithColumns(x.sizes, 1), [&](const Index& i) {
    const absl::Span<const double> row(&x.elements[x.Position(i)], x.sizes[3]);
    const double greatest = std::ranges::max(row);
    double sum = 0;
    for (const double score : row) sum += std::exp(score - greatest);
    return greatest + std::log(sum);
  });
  return {Array(x.sizes, [&](const Index& i) { return std::exp(x[i] - sums[i]); }), sums};
}

class Interpreter {
 public:
  Interpreter(const std::map<int64_t, void*>& addresses, Element factors) : addresses_(addresses), factors_(factors) {}

  void Run(const Descriptor& operation) {
    operation_ = &operation;
    if (operation.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) RunMatmul();
    if (operation.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) RunPointwise();
    if (operation.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) RunSum();
    if (operation.type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) RunReshape();
    if (operation.type == CUDNN_BACKEND_OPERATION_SOFTMAX_DESCRIPTOR) RunSoftmax();
    if (operation.type == CUDNN_BACKEND_OPERATION_DIAGONAL_BAND_MASK_DESCRIPTOR) RunMask();
    if (operation.type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR) RunAttention();
  }

 private:
  GraphTensor TensorOf(Descriptor::Name name) const { return GraphTensor((*operation_)[name]); }

  Array Get(Descriptor::Name name, double otherwise = NAN) const {
    if (!operation_->Has(name)) return Array(otherwise);
    const GraphTensor x = TensorOf(name);
    if (x.is_virtual) return virtuals_.at(x.uid);
    const void* start = addresses_.at(x.uid);
    return Array(x.sizes, [&](const Index& i) -> double {
      if (x.type == CUDNN_DATA_INT32) return static_cast<const int32_t*>(start)[x.Offset(i)];
      return Load(*ElementOf(x.type), start, x.Offset(i));
    });
  }

  void Put(Descriptor::Name name, const Array& value) {
    if (!operation_->Has(name)) return;
    const GraphTensor y = TensorOf(name);
    const Element type = ElementOf(y.type).value_or(Element::kF64);
    if (y.is_virtual) {
      virtuals_.emplace(y.uid, Rounded(value, type));
    } else {
      ForEach(y.sizes, [&](const Index& i) { Store(type, addresses_.at(y.uid), y.Offset(i), value[i]); });
    }
  }

  void RunMatmul() {
    Put(CUDNN_ATTR_OPERATION_MATMUL_CDESC, Product(Rounded(Get(CUDNN_ATTR_OPERATION_MATMUL_ADESC), factors_),
                                                   Rounded(Get(CUDNN_ATTR_OPERATION_MATMUL_BDESC), factors_),
                                                   Get(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, INFINITY),
                                                   Get(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, INFINITY),
                                                   Get(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, INFINITY)));
  }

  void RunPointwise() {
    const Descriptor& settings = (*operation_)[CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR];
    const int64_t mode = settings.Number(CUDNN_ATTR_POINTWISE_MODE), axis = settings.Number(CUDNN_ATTR_POINTWISE_AXIS);
    const Array x = Get(CUDNN_ATTR_OPERATION_POINTWISE_XDESC), b = Get(CUDNN_ATTR_OPERATION_POINTWISE_BDESC),
                t = Get(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
    const auto element = [&](const Index& i) { return *Pointwise(mode, x[i], b[i], t[i], i[axis]); };
    Put(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, Array(TensorOf(CUDNN_ATTR_OPERATION_POINTWISE_YDESC).sizes, element));
  }

  void RunSum() {
    const Array x = Get(CUDNN_ATTR_OPERATION_REDUCTION_XDESC);
    Array y(TensorOf(CUDNN_ATTR_OPERATION_REDUCTION_YDESC).sizes, [](const Index&) { return 0; });
    ForEach(x.sizes, [&](const Index& i) { y.elements[y.Position(i)] += x[i]; });
    Put(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y);
  }

  // It is a view of the same memory through other strides, which is how the frontend transposes.
  void RunReshape() {
    const GraphTensor from = TensorOf(CUDNN_ATTR_OPERATION_RESHAPE_XDESC),
                      to = TensorOf(CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
    const Array x = Get(CUDNN_ATTR_OPERATION_RESHAPE_XDESC);
    std::vector<double> memory(std::max(from.extent(), to.extent()), NAN);
    ForEach(from.sizes, [&](const Index& i) { memory[from.Offset(i)] = x[i]; });
    Put(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, Array(to.sizes, [&](const Index& i) { return memory[to.Offset(i)]; }));
  }

  void RunSoftmax() {
    const auto [weights, sums] = Softmax(Get(CUDNN_ATTR_OPERATION_SOFTMAX_XDESC));
    Put(CUDNN_ATTR_OPERATION_SOFTMAX_YDESC, weights);
    Put(CUDNN_ATTR_OPERATION_SOFTMAX_STATS_DESC, sums);
  }

  void RunMask() {
    const int64_t mode = operation_->Number(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_COMPARISON_MODE);
    const Array x = Get(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_XDESC),
                b = Get(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_BDESC);
    Put(CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_YDESC,
        Array(x.sizes, [&](const Index& i) { return Pointwise(mode, i[2], i[3]) == 1 ? x[i] : b[i]; }));
  }

  void RunAttention() {
    const Array k = Get(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC), scale = Get(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, 1);
    const Array all(INFINITY), keys(Transposed(k.sizes), [&](const Index& i) { return k[Transposed(i)]; });
    const Array dots = Product(Get(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC), keys, all, all, all);
    const auto [weights, sums] = Softmax(Array(dots.sizes, [&](const Index& i) { return dots[i] * scale[i]; }));
    Put(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC,
        Product(Rounded(weights, factors_), Get(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC), all, all, all));
    Put(CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC, sums);
  }

  const std::map<int64_t, void*>& addresses_;
  const Element factors_;
  const Descriptor* operation_ = nullptr;
  std::map<int64_t, Array> virtuals_;
};

// The tensors are in the order of the rules in cudnn_descriptor.cc.
bool SizesFit(cudnnBackendDescriptorType_t type, absl::Span<const Index> in, absl::Span<const Index> out) {
  const auto all_broadcast = [&](size_t first, const Index& to) {
    return std::ranges::all_of(in.subspan(first), [&](const Index& from) { return Broadcasts(from, to); });
  };
  if (out.size() > 1 && out[1] != WithColumns(in[0], 1)) return false;
  if (type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
    return Multiplies(in[0], in[1], out[0]) && all_broadcast(2, {in[0][0], 1, 1, 1});
  if (type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR) {
    const Index scores = WithColumns(in[0], in[1][2]);
    return Multiplies(in[0], Transposed(in[1]), scores) && Multiplies(scores, in[2], out[0]) &&
           all_broadcast(3, {1, 1, 1, 1});
  }
  if (type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) return all_broadcast(0, out[0]);
  if (type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) return Broadcasts(out[0], in[0]);
  if (type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) return CountOf(in[0]) == CountOf(out[0]);
  return in[0] == out[0] && all_broadcast(1, out[0]);
}

bool IsEmulated(const Descriptor& operation) {
  for (const Descriptor::Name alpha : {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2}) {
    if (operation.Has(alpha) && operation.Number(alpha) != std::bit_cast<int32_t>(1.0f)) return false;
  }
  if (operation.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
    const Descriptor& settings = operation[CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR];
    const uint64_t axis = settings.Number(CUDNN_ATTR_POINTWISE_AXIS);
    return Pointwise(settings.Number(CUDNN_ATTR_POINTWISE_MODE), 0) && axis < 4;
  }
  if (operation.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
    return operation[CUDNN_ATTR_OPERATION_MATMUL_DESC].Number(CUDNN_ATTR_MATMUL_COMP_TYPE) == CUDNN_DATA_FLOAT;
  return operation.type != CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR ||
         operation[CUDNN_ATTR_OPERATION_REDUCTION_DESC].Number(CUDNN_ATTR_REDUCTION_OPERATOR) ==
             CUDNN_REDUCE_TENSOR_ADD;
}

}  // namespace

GraphTensor::GraphTensor(const Descriptor& tensor)
    : uid(tensor.Number(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
      alignment(tensor.Number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
      type(static_cast<cudnnDataType_t>(tensor.Number(CUDNN_ATTR_TENSOR_DATA_TYPE))),
      is_virtual(tensor.Number(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0),
      is_by_value(tensor.Number(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0) {
  std::ranges::copy_backward(tensor.attributes.at(CUDNN_ATTR_TENSOR_DIMENSIONS).numbers, sizes.end());
  std::ranges::copy_backward(tensor.attributes.at(CUDNN_ATTR_TENSOR_STRIDES).numbers, strides.end());
}

int64_t GraphTensor::Offset(const Index& i) const {
  return i[0] * strides[0] + i[1] * strides[1] + i[2] * strides[2] + i[3] * strides[3];
}

cudnnStatus_t CheckTensor(const Descriptor& tensor) {
  const std::vector<int64_t>& sizes = tensor.attributes.at(CUDNN_ATTR_TENSOR_DIMENSIONS).numbers;
  const std::vector<int64_t>& strides = tensor.attributes.at(CUDNN_ATTR_TENSOR_STRIDES).numbers;
  if (sizes.size() != strides.size() || std::ranges::min(sizes) <= 0 || std::ranges::min(strides) <= 0)
    return Reject(kBad, "each axis needs a positive size and a positive stride");
  if (sizes.size() > 4) return Reject(kUnsupported, "ranks over 4 are not emulated");
  const GraphTensor x(tensor);
  if (x.alignment <= 0) return Reject(kBad, "the alignment is ", x.alignment);
  if (x.is_by_value && (x.is_virtual || x.extent() != 1 || x.type != CUDNN_DATA_FLOAT))
    return Reject(kUnsupported, "only a real scalar in f32 can be passed by value");
  const bool is_emulated = x.is_virtual || x.is_half() || x.type == CUDNN_DATA_FLOAT || x.type == CUDNN_DATA_INT32;
  return is_emulated ? kOk : Reject(kUnsupported, "tensors of type ", x.type, " are not emulated");
}

cudnnStatus_t CheckOperation(const Descriptor& operation) {
  std::vector<Index> in, out;
  for (const Use use : {Use::kInput, Use::kOutput}) {
    for (const Descriptor* tensor : operation.Tensors(use)) {
      if (tensor->type != CUDNN_BACKEND_TENSOR_DESCRIPTOR) return Reject(kBad, "an operand is not a tensor");
      const GraphTensor x(*tensor);
      if (use == Use::kOutput && (x.is_by_value || (!x.is_virtual && !ElementOf(x.type))))
        return Reject(kUnsupported, "an output must be virtual, or floats on the device");
      (use == Use::kInput ? in : out).push_back(x.sizes);
    }
  }
  if (!IsEmulated(operation)) return Reject(kUnsupported, "the operation's settings are not emulated");
  return SizesFit(operation.type, in, out) ? kOk : Reject(kBad, "the sizes do not fit operation ", operation.type);
}

std::optional<OpGraph> OpGraph::Of(const Descriptor& descriptor) {
  OpGraph graph;
  std::vector<Descriptor::Part> waiting = descriptor.attributes.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).parts;
  for (const Descriptor::Part& operation : waiting) {
    for (const Use use : {Use::kInput, Use::kOutput}) {
      for (const Descriptor* tensor : operation->Tensors(use)) {
        const GraphTensor x(*tensor);
        if (graph.tensors.emplace(x.uid, x).first->second != x ||
            (use == Use::kOutput && !graph.outputs.insert(x.uid).second))
          return Reject(std::nullopt, "tensor ", x.uid, " is described in two ways, or written twice");
      }
    }
  }
  std::set<int64_t> written;
  const auto is_ready = [&](const Descriptor::Part& operation) {
    return std::ranges::all_of(operation->Tensors(Use::kInput), [&](const Descriptor* tensor) {
      const GraphTensor x(*tensor);
      return written.contains(x.uid) || (!x.is_virtual && !graph.outputs.contains(x.uid));
    });
  };
  while (!waiting.empty()) {
    const auto next = std::ranges::find_if(waiting, is_ready);
    if (next == waiting.end()) return Reject(std::nullopt, "there is a cycle, or a virtual tensor that nothing writes");
    for (const Descriptor* tensor : (*next)->Tensors(Use::kOutput)) written.insert(GraphTensor(*tensor).uid);
    graph.operations.push_back(*next);
    waiting.erase(next);
  }
  return graph;
}

void OpGraph::Run(const std::map<int64_t, void*>& addresses, Element factors) const {
  Interpreter interpreter(addresses, factors);
  for (const Descriptor::Part& operation : operations) interpreter.Run(*operation);
}

}  // namespace eddy::emulator
