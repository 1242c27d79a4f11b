// cuBLASLt's functions, for column-major matrices without epilogues.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>

#include "tests/cuda/emulator/call.h"
#include "tests/cuda/emulator/elements.h"
#include "tests/cuda/emulator/memory.h"
#include "tests/cuda/emulator/stream.h"

namespace eddy::emulator {
namespace {

constexpr cublasStatus_t kOk = CUBLAS_STATUS_SUCCESS;
constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr cublasStatus_t kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;

struct Library {};

struct Operation {
  cublasComputeType_t compute;
  cudaDataType_t scale;
  int32_t transpose_a = CUBLAS_OP_N;
  int32_t transpose_b = CUBLAS_OP_N;
};

std::optional<Element> ElementOf(cudaDataType_t type) {
  if (type == CUDA_R_16F) return Element::kF16;
  if (type == CUDA_R_16BF) return Element::kBf16;
  if (type == CUDA_R_32F) return Element::kF32;
  if (type == CUDA_R_64F) return Element::kF64;
  return std::nullopt;
}

struct Layout {
  bool operator==(const Layout&) const = default;
  Element element() const { return *ElementOf(type); }
  size_t matrix_bytes() const { return ((columns - 1) * leading + rows) * SizeOf(element()); }
  size_t bytes() const { return (batches - 1) * batch_stride * SizeOf(element()) + matrix_bytes(); }
  int64_t Index(int64_t batch, int64_t row, int64_t column) const {
    return batch * batch_stride + column * leading + row;
  }

  cudaDataType_t type;
  int64_t rows, columns, leading;
  int32_t batches = 1;
  int64_t batch_stride = 0;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};  // Of A, B, C and D.
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
};

// What a cublasLtMatmulAlgo_t holds.
struct Algorithm {
  uint64_t signature;
  uint64_t workspace_bytes;
  std::array<uint32_t, 4> alignments;
};

struct Problem {
  int64_t depth() const { return operation.transpose_a == CUBLAS_OP_N ? a.columns : a.rows; }

  // What an algorithm is specific to.
  uint64_t signature() const {
    uint64_t signature = 0xED;
    for (const int part :
         std::initializer_list<int>{operation.compute, operation.transpose_a, operation.transpose_b, a.type, d.type}) {
      signature = signature << 8 | part;
    }
    return signature;
  }

  Operation operation;
  Layout a, b, c, d;
};

// The table in the documentation of cublasLtMatmul, for real floating types.
bool SupportsTypes(const Problem& p) {
  if (p.a.type != p.b.type || p.c.type != p.d.type) return false;
  const auto all_are = [&](cudaDataType_t type) {
    return p.operation.scale == type && p.a.type == type && p.d.type == type;
  };
  switch (p.operation.compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
      return all_are(CUDA_R_16F);
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
      return p.operation.scale == CUDA_R_32F && ElementOf(p.a.type) && p.a.type != CUDA_R_64F &&
             (p.d.type == p.a.type || p.d.type == CUDA_R_32F);
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      return all_are(CUDA_R_32F);
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
      return all_are(CUDA_R_64F);
    default:
      return false;
  }
}

cublasStatus_t Describe(const Call& call, cublasLtHandle_t library, cublasLtMatmulDesc_t operation,
                        const std::array<cublasLtMatrixLayout_t, 4>& handles, Problem& p) {
  if (call.CheckContext()) return StickyError() ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_NOT_INITIALIZED;
  if (!Handles<Library>::Find(library)) return Reject(CUBLAS_STATUS_NOT_INITIALIZED, "no such handle");
  if (!Handles<Operation>::Find(operation)) return Reject(kInvalid, "no such operation descriptor");
  p.operation = *Handles<Operation>::Find(operation);
  Layout* const layouts[] = {&p.a, &p.b, &p.c, &p.d};
  for (int i = 0; i < 4; ++i) {
    const std::string name(1, 'A' + i);
    if (!Handles<Layout>::Find(handles[i])) return Reject(kInvalid, "no such layout for ", name);
    const Layout& layout = *layouts[i] = *Handles<Layout>::Find(handles[i]);
    if (layout.rows <= 0 || layout.columns <= 0 || layout.batches <= 0) return Reject(kInvalid, name, " is empty");
    if (layout.leading < layout.rows) {
      return Reject(kInvalid, name, " has ", layout.rows, " rows, but a leading dimension of ", layout.leading);
    }
    if (layout.batches != p.a.batches) return Reject(kInvalid, "the batch counts of A and ", name, " differ");
    if (std::max(layout.columns, layout.leading) > INT32_MAX || layout.batch_stride < 0) return kUnsupported;
  }
  const bool plain_a = p.operation.transpose_a == CUBLAS_OP_N, plain_b = p.operation.transpose_b == CUBLAS_OP_N;
  if ((plain_a ? p.a.rows : p.a.columns) != p.d.rows || (plain_b ? p.b.columns : p.b.rows) != p.d.columns ||
      (plain_b ? p.b.rows : p.b.columns) != p.depth() || p.c.rows != p.d.rows || p.c.columns != p.d.columns) {
    return Reject(kInvalid, "the matrices' sizes do not match");
  }
  if (p.d.batches > 1 && p.d.batch_stride < p.d.rows) return Reject(kInvalid, "the batches of D overlap");
  return SupportsTypes(p) ? kOk : kUnsupported;
}

// Copies one matrix of a batch so that the index that is summed over runs fastest.
std::vector<double> Gather(const Layout& layout, const void* start, int64_t batch, bool sum_over_rows,
                           Element precision) {
  std::vector<double> values(layout.rows * layout.columns);
  for (int64_t column = 0; column < layout.columns; ++column) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      values[sum_over_rows ? column * layout.rows + row : row * layout.columns + column] =
          RoundTo(precision, Load(layout.element(), start, layout.Index(batch, row, column)));
    }
  }
  return values;
}

void Multiply(const Problem& p, double alpha, const void* a, const void* b, double beta, const void* c, void* d) {
  const cublasComputeType_t compute = p.operation.compute;
  const Element precision = compute == CUBLAS_COMPUTE_32F_FAST_TF32   ? Element::kTf32
                            : compute == CUBLAS_COMPUTE_32F_FAST_16F  ? Element::kF16
                            : compute == CUBLAS_COMPUTE_32F_FAST_16BF ? Element::kBf16
                                                                      : Element::kF64;
  const Element accumulator = *ElementOf(p.operation.scale);
  const int64_t depth = p.depth();
  for (int64_t batch = 0; batch < p.d.batches; ++batch) {
    const std::vector<double> left = Gather(p.a, a, batch, p.operation.transpose_a != CUBLAS_OP_N, precision);
    const std::vector<double> right = Gather(p.b, b, batch, p.operation.transpose_b == CUBLAS_OP_N, precision);
    for (int64_t column = 0; column < p.d.columns; ++column) {
      for (int64_t row = 0; row < p.d.rows; ++row) {
        double sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum = MultiplyAdd(accumulator, left[row * depth + k], right[column * depth + k], sum);
        }
        sum *= alpha;
        if (beta != 0) sum += beta * Load(p.c.element(), c, p.c.Index(batch, row, column));
        Store(p.d.element(), d, p.d.Index(batch, row, column), sum);
      }
    }
  }
}

// Strided matrices may interleave without sharing an element, so only a dense D is known to be overlapped.
bool Overlaps(const Layout& layout, const void* start, const Layout& d, const void* d_start) {
  const auto from = reinterpret_cast<uintptr_t>(start), d_from = reinterpret_cast<uintptr_t>(d_start);
  const bool dense = d.bytes() == d.batches * d.rows * d.columns * SizeOf(d.element());
  return from == d_from || (dense && from < d_from + d.bytes() && d_from < from + layout.bytes());
}

template <typename T>
cublasStatus_t Assign(T& field, const void* value, size_t bytes) {
  if (value == nullptr || bytes != sizeof(T)) return Reject(kInvalid, "it takes ", sizeof(T), " bytes, not ", bytes);
  std::memcpy(&field, value, bytes);
  return kOk;
}

cublasStatus_t RequireDefault(int32_t expected, const void* value, size_t bytes) {
  int32_t given;
  if (const cublasStatus_t error = Assign(given, value, bytes)) return error;
  return given == expected ? kOk : Reject(kUnsupported, "only this attribute's default is emulated");
}

template <typename T>
cublasStatus_t Destroy(const char* name, const void* handle) {
  const Call call(name);
  return handle == nullptr || Handles<T>::Destroy(handle) ? kOk : Reject(kInvalid, "no such object");
}

}  // namespace

extern "C" {

const char* cublasLtGetStatusName(cublasStatus_t status) {
  if (status == kOk) return "CUBLAS_STATUS_SUCCESS";
  if (status == kInvalid) return "CUBLAS_STATUS_INVALID_VALUE";
  if (status == kUnsupported) return "CUBLAS_STATUS_NOT_SUPPORTED";
  if (status == CUBLAS_STATUS_NOT_INITIALIZED) return "CUBLAS_STATUS_NOT_INITIALIZED";
  if (status == CUBLAS_STATUS_EXECUTION_FAILED) return "CUBLAS_STATUS_EXECUTION_FAILED";
  return "CUBLAS_STATUS_INTERNAL_ERROR";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const Call call(__func__);
  if (call.CheckContext() || CheckUnsafeCall()) return CUBLAS_STATUS_NOT_INITIALIZED;
  Handles<Library>::Create(handle);
  return kOk;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return Destroy<Library>(__func__, handle); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return Destroy<Operation>(__func__, handle); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) { return Destroy<Layout>(__func__, handle); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  return Destroy<Preference>(__func__, handle);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  const Call call(__func__);
  Handles<Operation>::Create(handle) = {compute, scale};
  return kOk;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  const Call call(__func__);
  const auto operation = Handles<Operation>::Find(handle);
  if (operation == nullptr) return Reject(kInvalid, "no such descriptor");
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return Assign(operation->transpose_a, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSB) return Assign(operation->transpose_b, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return RequireDefault(CUBLASLT_EPILOGUE_DEFAULT, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_POINTER_MODE) return RequireDefault(CUBLASLT_POINTER_MODE_HOST, value, bytes);
  return Reject(kUnsupported, "attribute ", attribute, " is not emulated");
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  const Call call(__func__);
  Handles<Layout>::Create(handle) = {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading};
  return kOk;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  const Call call(__func__);
  const auto layout = Handles<Layout>::Find(handle);
  if (layout == nullptr) return Reject(kInvalid, "no such layout");
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return Assign(layout->batches, value, bytes);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) return Assign(layout->batch_stride, value, bytes);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_ORDER) return RequireDefault(CUBLASLT_ORDER_COL, value, bytes);
  return Reject(kUnsupported, "attribute ", attribute, " is not emulated");
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) {
  const Call call(__func__);
  Handles<Preference>::Create(handle);
  return kOk;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  const Call call(__func__);
  const auto preference = Handles<Preference>::Find(handle);
  if (preference == nullptr) return Reject(kInvalid, "no such preference");
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return Assign(preference->workspace_bytes, value, bytes);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
    return Assign(preference->reduction_schemes, value, bytes);
  }
  const unsigned matrix = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  if (matrix < 4) return Assign(preference->alignments[matrix], value, bytes);
  return Reject(kUnsupported, "attribute ", attribute, " is not emulated");
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t library, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference_handle, int requested,
                                              cublasLtMatmulHeuristicResult_t results[], int* returned) {
  const Call call(__func__);
  *returned = 0;
  const auto preference = Handles<Preference>::Find(preference_handle);
  if (preference == nullptr || requested <= 0) return Reject(kInvalid, "no such preference, or no room for results");
  Problem p;
  if (const cublasStatus_t error = Describe(call, library, operation, {a, b, c, d}, p)) return error;
  for (int i = 0; i < 4; ++i) {
    const uint32_t alignment = preference->alignments[i];
    if (!std::has_single_bit(alignment) || alignment < SizeOf((i < 2 ? p.a : p.d).element())) {
      return Reject(kUnsupported, "no algorithm takes an alignment of ", alignment, " bytes");
    }
  }
  const bool wants_workspace = (p.d.rows + p.d.columns + p.depth()) % 3 == 0 || p.depth() >= 256;
  const uint64_t wanted = wants_workspace ? 1000 + 4 * std::min<int64_t>(p.d.rows * p.d.columns, 1 << 18) : 0;
  const Algorithm algorithm{p.signature(), wanted <= preference->workspace_bytes ? wanted : 0, preference->alignments};
  std::fill_n(results, requested, cublasLtMatmulHeuristicResult_t{.state = CUBLAS_STATUS_NOT_INITIALIZED});
  results[0] = {.workspaceSize = algorithm.workspace_bytes, .state = kOk, .wavesCount = 1};
  std::memcpy(&results[0].algo, &algorithm, sizeof(algorithm));
  *returned = 1;
  return kOk;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t library, cublasLtMatmulDesc_t operation, const void* alpha_pointer,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta_pointer, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* chosen, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  const Call call(__func__);
  Problem p;
  if (const cublasStatus_t error = Describe(call, library, operation, {a_layout, b_layout, c_layout, d_layout}, p)) {
    return error == kUnsupported ? Reject(error, "no algorithm takes these types and sizes") : error;
  }
  if (!alpha_pointer || !beta_pointer || !a || !b || !d) return Reject(kInvalid, "a pointer is null");
  const double alpha = Load(*ElementOf(p.operation.scale), alpha_pointer, 0);
  const double beta = Load(*ElementOf(p.operation.scale), beta_pointer, 0);
  if (c == nullptr && beta != 0) return Reject(kInvalid, "C is null, but beta is not 0");
  if (c == d && p.c != p.d) return Reject(kInvalid, "C is D, but their layouts differ");
  if (Overlaps(p.a, a, p.d, d) || Overlaps(p.b, b, p.d, d) || (c != d && beta != 0 && Overlaps(p.c, c, p.d, d))) {
    return Reject(kInvalid, "D overlaps an operand");
  }

  Algorithm algorithm{p.signature(), 0, Preference().alignments};
  if (chosen != nullptr) std::memcpy(&algorithm, chosen, sizeof(algorithm));
  if (algorithm.signature != p.signature()) return Reject(kUnsupported, "the algorithm is for another operation");
  const void* const pointers[] = {a, b, c, d};
  for (int i = 0; i < 4; ++i) {
    if (reinterpret_cast<uintptr_t>(pointers[i]) % algorithm.alignments[i] == 0) continue;
    return Reject(kUnsupported, std::string(1, 'A' + i), " is not aligned to the ", algorithm.alignments[i],
                  " bytes that the preference promised");
  }
  if (workspace_bytes < algorithm.workspace_bytes || (workspace == nullptr && workspace_bytes != 0)) {
    return Reject(kInvalid, "the workspace is null, or smaller than ", algorithm.workspace_bytes, " bytes");
  }
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0) return Reject(kInvalid, "the workspace is not aligned to 256");

  const auto run = [=] {
    Count(kCublasCalls);
    if (!CheckRange("cublasLtMatmul's A", a, p.a.bytes()) || !CheckRange("cublasLtMatmul's B", b, p.b.bytes()) ||
        !CheckRange("cublasLtMatmul's C", c, beta == 0 ? 0 : p.c.bytes()) ||
        !CheckRange("cublasLtMatmul's D", d, p.d.bytes()) ||
        !CheckRange("cublasLtMatmul's workspace", workspace, workspace_bytes)) {
      return;
    }
    // Before and after, so that it shows whether the workspace overlaps an operand or the result.
    Poison(workspace, algorithm.workspace_bytes);
    Multiply(p, alpha, a, b, beta, c, d);
    Poison(workspace, algorithm.workspace_bytes);
  };
  return Enqueue(stream, {run}) == CUDA_SUCCESS ? kOk : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
}  // namespace eddy::emulator
