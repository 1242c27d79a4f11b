// It is cuDNN's work. Plain kernels take what cuDNN has no deterministic engine for.
#include "kernels/cuda/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "core/ir/error.h"
#include "kernels/cuda/layout.h"

namespace eddy::kernels::cuda {
namespace {

using code::AttentionArguments;
// Indexed by AttentionOperand. Each is [batch, heads, length, size].
using Operands = absl::InlinedVector<Tensor, kKeyCounts + 1>;

// Earlier versions have no deterministic backward on some GPUs, and known faults.
constexpr size_t kOldestCudnn = 91900;
// cuDNN works on so many queries and keys at a time.
constexpr int64_t kTile = 128;
// Its deterministic backward stores a half for each query and key. It gets as many heads at a time as fit the first of
// these; if one does not, that one alone, up to the second.
constexpr double kUsualScratchBytes = 256 << 20, kMostScratchBytes = int64_t{4} << 30;

float ScaleOf(const ir::Op& op) {
  return static_cast<float>(std::get<ir::Literal>(*op.Find(ir::Attr::kScale)).FloatAt(0));
}

// Whether rows are contiguous and aligned, and no element is seen twice.
bool SuitsCudnn(const Tensor& x) {
  if (x.is_immediate() || x.strides[3] != 1 || x.offset % AttentionArguments::kSizeStep != 0) return false;
  int axes[] = {0, 1, 2};
  std::ranges::sort(axes, {}, [&](int axis) { return x.strides[axis]; });
  int64_t extent = x.shape[3];
  for (const int axis : axes) {
    if (x.shape[axis] == 1) continue;
    if (x.strides[axis] < extent || x.strides[axis] % AttentionArguments::kSizeStep != 0) return false;
    extent = x.shape[axis] * x.strides[axis];
  }
  return true;
}

// cuDNN checks the stride of an axis of size 1 as it does any other.
Tensor WithUnitAxesOutermost(Tensor x) {
  int64_t extent = 1;
  for (int axis = 0; axis < 4; ++axis) {
    if (x.shape[axis] > 1) extent = std::max(extent, x.shape[axis] * x.strides[axis]);
  }
  for (int axis = 0; axis < 4; ++axis) {
    if (x.shape[axis] == 1) x.strides[axis] = axis == 3 ? 1 : extent;
  }
  return x;
}

// From [batch..., length, size]. It is a view where it can be.
absl::StatusOr<Tensor> AsHeads(CudaStream& stream, const Tensor& x) {
  const int rows = x.rank() - 2;
  EDDY_ASSIGN_OR_RETURN(const Tensor heads, Regrouped(stream, x, {rows > 1 ? rows - 1 : rows, rows, rows + 1}));
  return SuitsCudnn(heads) ? heads : Packed(stream, heads);
}

// If `like` is a view of [batch, length, heads, size], so is the result, and to merge its heads again costs nothing.
absl::StatusOr<Tensor> AllocateLike(CudaStream& stream, const Tensor& like, Tensor& result) {
  const bool is_swapped = like.rank() == 4 && like.shape[1] > 1 && like.strides[1] < like.strides[2];
  if (is_swapped) result = WithAxesSwapped(result, 1, 2);
  EDDY_RETURN_IF_ERROR(stream.Allocate(result));
  if (is_swapped) result = WithAxesSwapped(result, 1, 2);
  return AsHeads(stream, result);
}

// A run of whole batches, or of the heads of one.
struct Group {
  Tensor Of(Tensor x) const {
    x.offset += batch * x.strides[0] + head * x.strides[1];
    x.shape[0] = batches;
    x.shape[1] = heads;
    return x;
  }

  int64_t batch, head, batches, heads;
};

class Attention {
 public:
  Attention(const ir::Op& op, Modules& modules, const CudnnAttention& cudnn)
      : cudnn_(cudnn),
        is_gradient_(op.kind == ir::OpKind::kAttentionGrad),
        is_causal_(op.Bool(ir::Attr::kCausal)),
        scale_(ScaleOf(op)),
        plain_(modules, std::size(kPlainKernels), [dtype = op.operands[0]->type.dtype](int kernel) {
          return Source{"attention", absl::StrCat(kPlainKernels[kernel], "<", Name(dtype), ">")};
        }) {}

  absl::Status Run(CudaStream& stream, const Launch& launch) const {
    if (launch.operands[kQ]->size() == 0 || launch.operands[kK]->size() == 0) {
      if (!is_gradient_) launch.results[1].immediate = Scalar::Of(-std::numeric_limits<float>::infinity());
      return absl::OkStatus();
    }
    EDDY_ASSIGN_OR_RETURN(const Operands all, Prepare(stream, launch));
    const int64_t batch = all[kQ].shape[0], heads = all[kQ].shape[1], at_once = HeadsAtOnce(all);
    if (at_once == 0) return RunPlainly(stream, all);
    const int64_t batch_step = std::clamp<int64_t>(at_once / heads, 1, kMostAlongGridAxis);
    for (int64_t first = 0; first < batch; first += batch_step) {
      for (int64_t head = 0; head < heads; head += std::min(at_once, heads)) {
        const Group group = {first, head, std::min(batch_step, batch - first), std::min(at_once, heads - head)};
        EDDY_RETURN_IF_ERROR(RunGroup(stream, all, group));
        EDDY_RETURN_IF_ERROR(stream.control().Poll());
      }
    }
    return absl::OkStatus();
  }

 private:
  enum PlainKernel { kAttend, kQueryGradients, kKeyGradients };
  static constexpr const char* kPlainKernels[] = {"Attend", "QueryGradients", "KeyGradients"};

  // Allocates the results too.
  absl::StatusOr<Operands> Prepare(CudaStream& stream, const Launch& launch) const {
    Operands all(is_gradient_ ? kDv + 1 : kSums + 1);
    for (const int i : {kQ, kK, kV}) {
      EDDY_ASSIGN_OR_RETURN(all[i], AsHeads(stream, *launch.operands[i]));
    }
    if (is_gradient_) {
      EDDY_ASSIGN_OR_RETURN(all[kY], AsHeads(stream, *launch.operands[3]));
      EDDY_ASSIGN_OR_RETURN(all[kDy], AsHeads(stream, *launch.operands[4]));
      EDDY_ASSIGN_OR_RETURN(all[kSums], Packed(stream, *launch.operands[5]));
      for (const int i : {kQ, kK, kV}) {
        EDDY_ASSIGN_OR_RETURN(all[kDq + i], AllocateLike(stream, *launch.operands[i], launch.results[i]));
      }
    } else {
      EDDY_ASSIGN_OR_RETURN(all[kY], AllocateLike(stream, *launch.operands[kQ], launch.results[0]));
      EDDY_RETURN_IF_ERROR(stream.Allocate(launch.results[1]));
      all[kSums] = launch.results[1];
    }
    all[kSums].shape = {all[kQ].shape[0], all[kQ].shape[1], all[kQ].shape[2], 1};
    all[kSums].SetRowMajorStrides();
    return all;
  }

  // 0 if cuDNN is not to be asked. It refuses some lengths of 1, and has given NaN for others.
  int64_t HeadsAtOnce(const Operands& all) const {
    const int64_t queries = all[kQ].shape[2], keys = all[kK].shape[2];
    if (std::min(queries, keys) == 1 || std::max(queries, keys) > std::numeric_limits<int32_t>::max() ||
        all[kQ].shape[1] > kMostAlongGridAxis)
      return 0;
    if (!is_gradient_) return std::numeric_limits<int64_t>::max();
    const double scratch = 2.0 * kTile * kTile * CeilDiv(queries, kTile) * CeilDiv(keys, kTile);
    return scratch > kMostScratchBytes ? 0 : std::max<int64_t>(1, static_cast<int64_t>(kUsualScratchBytes / scratch));
  }

  absl::Status RunGroup(CudaStream& stream, const Operands& all, const Group& group) const {
    Operands some;
    for (const Tensor& x : all) some.push_back(WithUnitAxesOutermost(group.Of(x)));
    // Forward's groups are aligned already, so it never writes to a copy.
    EDDY_ASSIGN_OR_RETURN(some[kSums], Packed(stream, some[kSums]));
    some[kSums].SetRowMajorStrides();
    if (is_gradient_) EDDY_RETURN_IF_ERROR(MaskPadding(stream, some));

    LibraryCalls::Key key = {LibraryCalls::kAttention, static_cast<int64_t>(some[kQ].dtype), is_causal_,
                             std::bit_cast<int32_t>(scale_)};
    absl::InlinedVector<LibraryCall::Operand, LibraryCall::kMostOperands> operands;
    for (int i = 0; i < std::ssize(some); ++i) {
      key.insert(key.end(), some[i].shape.begin(), some[i].shape.end());
      key.insert(key.end(), some[i].strides.begin(), some[i].strides.end());
      const bool is_result = is_gradient_ ? i >= kDq && i <= kDv : i >= kY;
      operands.push_back(is_result ? stream.Output(some[i]) : stream.Input(some[i]));
    }
    EDDY_ASSIGN_OR_RETURN(const LibraryCalls::Call call, stream.workshop().library_calls.Find(key, [&] {
      return cudnn_.Plan(some, scale_, is_causal_);
    }));
    if (call == nullptr) return RunPlainly(stream, some);
    return stream.Call(call, Cost::OfMultiplications(Multiplications(some), some[kQ].dtype), operands);
  }

  // Unless it is told the lengths, cuDNN's backward may give the keys that fill up its last tile a score of 0. Their
  // weights then overflow where a query's logsumexp is below -88, and its gradient is NaN.
  absl::Status MaskPadding(CudaStream& stream, Operands& some) const {
    const int64_t queries = some[kQ].shape[2], keys = some[kK].shape[2];
    if (keys % kTile == 0 || (is_causal_ && queries <= keys)) return absl::OkStatus();
    for (const int64_t count : {queries, keys}) {
      const Scalar each = Scalar::Of(static_cast<int32_t>(count));
      EDDY_ASSIGN_OR_RETURN(Tensor counts,
                            Packed(stream, Tensor::Repeat(ir::DType::kI32, each, {some[kQ].shape[0], 1, 1, 1})));
      some.push_back(std::move(counts));
    }
    return absl::OkStatus();
  }

  double Multiplications(const Operands& x) const {
    const double pairs = static_cast<double>(x[kSums].size()) * x[kK].shape[2];
    return pairs * (x[kQ].shape[3] + x[kV].shape[3]) * (is_gradient_ ? 2.5 : 1);
  }

  absl::Status RunPlainly(CudaStream& stream, const Operands& x) const {
    const auto view = [&](int i) { return i < std::ssize(x) ? ViewOf<4>(stream, x[i]) : code::View<4>{}; };
    AttentionArguments arguments = {.q = view(kQ),
                                    .k = view(kK),
                                    .v = view(kV),
                                    .y = view(kY),
                                    .dy = view(kDy),
                                    .dq = view(kDq),
                                    .dk = view(kDk),
                                    .dv = view(kDv),
                                    .logsumexps = stream.Address(x[kSums]),
                                    .batch = x[kQ].shape[0],
                                    .heads = x[kQ].shape[1],
                                    .queries = x[kQ].shape[2],
                                    .keys = x[kK].shape[2],
                                    .size = x[kQ].shape[3],
                                    .width = x[kV].shape[3],
                                    .causal = is_causal_,
                                    .scale = Scalar::Of(scale_).bits};
    const auto launch = [&](PlainKernel kernel, const Tensor& rows) {
      return stream.Launch(plain_[kernel], rows.size() / rows.shape[3] * code::kWarp,
                           Cost::OfElements(Multiplications(x) / AttentionArguments::kSizeStep), Arguments(arguments));
    };
    if (!is_gradient_) return launch(kAttend, x[kY]);
    Tensor means = {.dtype = ir::DType::kF32, .shape = x[kSums].shape};
    EDDY_RETURN_IF_ERROR(stream.Allocate(means));
    arguments.means = stream.Address(means);
    EDDY_RETURN_IF_ERROR(launch(kQueryGradients, x[kDq]));
    return launch(kKeyGradients, x[kDk]);
  }

  const CudnnAttention& cudnn_;
  const bool is_gradient_, is_causal_;
  const float scale_;
  const ModuleFamily plain_;
};

}  // namespace

bool IsFusedAttention(const ir::Op& op, const Gpu& gpu) {
  if (op.info().rule != ir::TypeRule::kAttention || !ir::IsHalf(op.operands[0]->type.dtype)) return false;
  const int64_t greatest = gpu.architecture() / 10 == 9 ? AttentionArguments::kGreatestSize : 128;
  const auto suits = [&](int operand) {
    const ir::Dim size = op.operands[operand]->type.shape.back();
    return ir::IsStatic(size) && size > 0 && size <= greatest && size % AttentionArguments::kSizeStep == 0;
  };
  // A fused kernel may find the greatest score before it scales them.
  const float scale = ScaleOf(op);
  return suits(kQ) && suits(kV) && scale > 0 && std::isnormal(scale) && gpu.api.cudnnGetVersion() >= kOldestCudnn;
}

std::unique_ptr<Kernel> NewAttentionKernel(const ir::Op& op, Modules& modules, const CudnnAttention& cudnn) {
  return MakeKernel<Attention>(op, modules, cudnn);
}

}  // namespace eddy::kernels::cuda
