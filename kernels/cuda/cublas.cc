// cuBLASLt is column-major, so it is asked for the transposed product, b.T @ a.T.
#include "kernels/cuda/cublas.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>

#include "core/ir/error.h"
#include "kernels/cuda/layout.h"
#include "kernels/small_tensor.h"

namespace eddy::kernels::cuda {
namespace {

constexpr int64_t kLargestSize = std::numeric_limits<int32_t>::max();
// What NVIDIA recommends for Hopper.
constexpr uint64_t kLargestWorkspace = 32 << 20;

// A batch of matrices in the library's terms, in which a row-major matrix is its own transpose.
struct Matrices {
  bool is_transposed;
  int64_t rows, columns, leading, batch_stride;

  // What holds for every row of every matrix, given an address that is aligned to it.
  uint32_t Alignment(ir::DType dtype) const {
    return static_cast<uint32_t>(std::gcd(kVectorBytes, std::gcd(leading, batch_stride) * ir::ByteWidth(dtype)));
  }
};

std::optional<Matrices> Describe(const Tensor& x) {
  const int64_t batch_stride = x.shape[0] == 1 ? 0 : x.strides[0];
  if (x.is_immediate() || batch_stride < 0) return std::nullopt;
  for (const int along : {2, 1}) {
    const int across = 3 - along;
    const int64_t leading = x.shape[across] == 1 ? x.shape[along] : x.strides[across];
    if ((x.shape[along] != 1 && x.strides[along] != 1) || leading < x.shape[along] || leading > kLargestSize) continue;
    const Matrices matrices = {along == 1, x.shape[along], x.shape[across], leading, batch_stride};
    if (x.offset * ir::ByteWidth(x.dtype) % matrices.Alignment(x.dtype) == 0) return matrices;
  }
  return std::nullopt;
}

// The algorithm, and so the bits, may depend on a layout, but never on an address or on how a small tensor lies.
absl::StatusOr<Tensor> Usable(CudaStream& stream, const Tensor& x) {
  return !IsSmall(x.shape) && Describe(x).has_value() ? x : Packed(stream, x);
}

cudaDataType_t TypeOf(ir::DType dtype) {
  using enum ir::DType;
  return dtype == kF16 ? CUDA_R_16F : dtype == kBF16 ? CUDA_R_16BF : dtype == kF32 ? CUDA_R_32F : CUDA_R_64F;
}

class Product final : public LibraryCall {
 public:
  Product(const Gpu& gpu, ir::DType dtype, bool adds)
      : gpu_(gpu),
        dtype_(dtype),
        adds_(adds),
        description_(gpu.api.cublasLtMatmulDescDestroy),
        layouts_{Layout(gpu.api.cublasLtMatrixLayoutDestroy), Layout(gpu.api.cublasLtMatrixLayoutDestroy),
                 Layout(gpu.api.cublasLtMatrixLayoutDestroy)} {}

  // For the first factor, the second and the result.
  absl::Status Plan(Handles& handles, const Matrices (&all)[3], int32_t batch, bool allows_tf32) {
    const cublasComputeType_t compute = dtype_ == ir::DType::kF64                  ? CUBLAS_COMPUTE_64F
                                        : dtype_ == ir::DType::kF32 && allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                                   : CUBLAS_COMPUTE_32F;
    EDDY_RETURN_IF_ERROR(
        EDDY_CUDA(gpu_, cublasLtMatmulDescCreate, description_.out(), compute, TypeOf(ir::Widened(dtype_))));
    for (const int i : {0, 1}) {
      const int32_t operation = all[i].is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
      EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cublasLtMatmulDescSetAttribute, description_,
                                     i == 0 ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB, &operation,
                                     sizeof(operation)));
    }
    for (const int i : {0, 1, 2}) EDDY_RETURN_IF_ERROR(MakeLayout(all[i], batch, layouts_[i]));
    return Choose(handles, all);
  }

  absl::Status Run(Handles& handles, absl::Span<char* const> addresses) const override {
    EDDY_ASSIGN_OR_RETURN(const cublasLtHandle_t handle, handles.cublas());
    return EDDY_CUDA(gpu_, cublasLtMatmul, handle, description_, ScalingFactor(dtype_, true), addresses[0], layouts_[0],
                     addresses[1], layouts_[1], ScalingFactor(dtype_, adds_), addresses[2], layouts_[2], addresses[2],
                     layouts_[2], &algorithm_, addresses[3], workspace_bytes_, handles.stream());
  }

 private:
  using Layout = Owned<cublasLtMatrixLayout_t>;

  absl::Status MakeLayout(const Matrices& x, int32_t batch, Layout& layout) const {
    EDDY_RETURN_IF_ERROR(
        EDDY_CUDA(gpu_, cublasLtMatrixLayoutCreate, layout.out(), TypeOf(dtype_), x.rows, x.columns, x.leading));
    if (batch == 1) return absl::OkStatus();
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                   &batch, sizeof(batch)));
    return EDDY_CUDA(gpu_, cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                     &x.batch_stride, sizeof(x.batch_stride));
  }

  // By the heuristic alone: timing candidates would make the bits depend on load.
  absl::Status Choose(Handles& handles, const Matrices (&all)[3]) {
    Owned<cublasLtMatmulPreference_t> preference(gpu_.api.cublasLtMatmulPreferenceDestroy);
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cublasLtMatmulPreferenceCreate, preference.out()));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, const auto& value) {
      return EDDY_CUDA(gpu_, cublasLtMatmulPreferenceSetAttribute, preference, attribute, &value, sizeof(value));
    };
    EDDY_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kLargestWorkspace));
    // The other ways to join the parts of a long sum round them to the result's dtype.
    EDDY_RETURN_IF_ERROR(
        prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
    EDDY_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, all[0].Alignment(dtype_)));
    EDDY_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, all[1].Alignment(dtype_)));
    EDDY_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, all[2].Alignment(dtype_)));
    EDDY_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, all[2].Alignment(dtype_)));

    EDDY_ASSIGN_OR_RETURN(const cublasLtHandle_t handle, handles.cublas());
    cublasLtMatmulHeuristicResult_t best = {};
    int found = 0;
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cublasLtMatmulAlgoGetHeuristic, handle, description_, layouts_[0], layouts_[1],
                                   layouts_[2], layouts_[2], preference, 1, &best, &found));
    if (found == 0 || best.state != CUBLAS_STATUS_SUCCESS) return absl::UnimplementedError("cuBLASLt has no algorithm");
    algorithm_ = best.algo;
    workspace_bytes_ = static_cast<int64_t>(best.workspaceSize);
    return absl::OkStatus();
  }

  const Gpu& gpu_;
  const ir::DType dtype_;
  const bool adds_;
  Owned<cublasLtMatmulDesc_t> description_;
  Layout layouts_[3];
  cublasLtMatmulAlgo_t algorithm_ = {};
};

}  // namespace

absl::StatusOr<bool> MultiplyWithCublas(CudaStream& stream, const Tensor& a, const Tensor& b, const Tensor& c,
                                        bool adds) {
  if (std::max({c.shape[1], c.shape[2], a.shape[2]}) > kLargestSize) return false;
  EDDY_ASSIGN_OR_RETURN(const Tensor first, Usable(stream, b));
  EDDY_ASSIGN_OR_RETURN(const Tensor second, Usable(stream, a));
  const Matrices all[] = {*Describe(first), *Describe(second), *Describe(c)};
  LibraryCalls::Key key = {LibraryCalls::kProduct, static_cast<int64_t>(c.dtype), adds, c.shape[0]};
  for (const Matrices& x : all) key.insert(key.end(), {x.is_transposed, x.rows, x.columns, x.leading, x.batch_stride});

  Workshop& workshop = stream.workshop();
  EDDY_ASSIGN_OR_RETURN(
      const LibraryCalls::Call call, workshop.library_calls.Find(key, [&]() -> absl::StatusOr<LibraryCalls::Call> {
        EDDY_ASSIGN_OR_RETURN(Handles * handles, stream.handles());
        auto product = std::make_shared<Product>(*workshop.gpu, c.dtype, adds);
        EDDY_RETURN_IF_ERROR(product->Plan(*handles, all, static_cast<int32_t>(c.shape[0]), workshop.allows_tf32));
        return product;
      }));
  if (call == nullptr) return false;
  const Cost cost = Cost::OfMultiplications(static_cast<double>(c.size()) * a.shape[2], c.dtype);
  EDDY_RETURN_IF_ERROR(stream.Call(call, cost, {stream.Input(first), stream.Input(second), stream.Output(c, adds)}));
  return true;
}

}  // namespace eddy::kernels::cuda
