#include "kernels/cuda/reduction.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "absl/strings/substitute.h"
#include "core/ir/error.h"
#include "core/ir/op_check.h"
#include "kernels/cuda/body.h"
#include "kernels/cuda/map.h"

namespace eddy::kernels::cuda {
namespace {

using enum ir::OpKind;

// Enough to fill a large GPU. The real number would make the bits differ from one to the next.
constexpr int64_t kAmpleThreads = 1 << 18;
// A second launch pays only if a thread would otherwise take more than twice so many turns.
constexpr int64_t kTurnsPerPart = 8;
constexpr int64_t kLargestAccumulator = 16;

int64_t PowerOfTwoFrom(int64_t count, int64_t most) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min(count, most)));
}

std::string FoldOf(ir::OpKind kind, ir::DType dtype) {
  const char* name = kind == kProd     ? "Prod"
                     : kind == kMax    ? "Max"
                     : kind == kMin    ? "Min"
                     : kind == kArgMax ? "ArgMax"
                     : kind == kArgMin ? "ArgMin"
                                       : "Sum";
  return absl::Substitute("$0<$1>", name, Name(ir::Widened(dtype)));
}

BodyWriter PlainBody(ir::DType dtype) {
  BodyWriter body;
  body.Return(body.Load(dtype));
  return body;
}

// Reduces one axis, from one dtype to another.
class Reducer {
 public:
  Reducer(Modules& modules, ir::OpKind kind, ir::DType from, ir::DType to, const std::function<BodyWriter()>& body)
      : width_(PlainBody(from).width()), modules_(modules, kCombine + 1, [=, width = width_](int variant) -> Source {
          const std::string ending = absl::Substitute("$0, $1>", FoldOf(kind, from), Name(to));
          if (variant == kCombine) return {"reduce", "CombineParts<" + ending};
          if (variant == kColumns)
            return {"reduce", absl::Substitute("ReduceColumns<$0, $1, $2", Name(from), width, ending)};
          return {"reduce", absl::Substitute("ReduceRows<Body, $0, $1", Space::RankOf(variant), ending),
                  body().Definition()};
        }) {}

  void Request(bool rows) const { modules_.Request(rows ? 0 : kColumns); }

  // The axes from `first` on, into `result`, which has its buffer.
  absl::Status Rows(CudaStream& stream, const Tensors& tensors, const ir::Shape& shape, int first,
                    const Tensor& result) const {
    const Space space(tensors, shape);
    const int64_t rows = result.size(), length = ir::ElementCount(absl::MakeConstSpan(shape).subspan(first));
    int64_t lanes = PowerOfTwoFrom(CeilDiv(length, width_), code::kBlock);
    while (lanes > code::kWarp && rows > kAmpleThreads / lanes) lanes /= 2;
    const code::ReduceSettings settings = {.length = length, .count = rows, .lanes = lanes};
    return Run(stream, modules_[space.variant()], settings, lanes * width_, rows * lanes, result,
               [&](Arguments& arguments) { space.AddTo(arguments, stream); });
  }

  // The middle axis of three.
  absl::Status Columns(CudaStream& stream, const Tensor& x, const Tensor& result) const {
    constexpr int64_t kFewestLanes = 8, kFewBlocks = 128;
    const int64_t packs = CeilDiv(x.shape[2], width_);
    int64_t lanes = PowerOfTwoFrom(packs, code::kWarp);
    while (lanes > kFewestLanes && x.shape[0] * CeilDiv(packs, lanes) < kFewBlocks) lanes /= 2;
    const code::ReduceSettings settings = {.length = x.shape[1], .count = CeilDiv(packs, lanes), .lanes = lanes};
    const code::Space<1, 3> space = {{x.shape[2], x.shape[1], x.shape[0]}, {ViewOf<3>(stream, x)}};
    return Run(stream, modules_[kColumns], settings, code::kBlock / lanes, x.shape[0] * settings.count * code::kBlock,
               result, [&](Arguments& arguments) { arguments.Add(space); });
  }

 private:
  static constexpr int kColumns = Space::kVariants, kCombine = kColumns + 1;

  // So many `threads` take `step` of the axis's elements in a turn. If they are few, the axis is cut into parts.
  absl::Status Run(CudaStream& stream, const Module& module, code::ReduceSettings settings, int64_t step,
                   int64_t threads, const Tensor& result, absl::FunctionRef<void(Arguments&)> add_space) const {
    const int64_t turns = std::max<int64_t>(CeilDiv(settings.length, step), 1);
    const int64_t parts =
        turns <= 2 * kTurnsPerPart ? 1 : std::clamp<int64_t>(kAmpleThreads / threads, 1, turns / kTurnsPerPart);
    settings.span = CeilDiv(turns, parts) * step;
    settings.parts = CeilDiv(turns * step, settings.span);
    Buffer accumulators;
    if (settings.parts > 1) {
      EDDY_ASSIGN_OR_RETURN(accumulators, stream.AllocateBytes(result.size() * settings.parts * kLargestAccumulator));
    }
    settings.out = accumulators ? static_cast<char*>(accumulators.address()) : stream.Address(result);
    Arguments arguments(settings);
    add_space(arguments);
    EDDY_RETURN_IF_ERROR(
        stream.Launch(module, threads * settings.parts, Cost::OfElements(result.size() * settings.length), arguments));
    if (!accumulators) return absl::OkStatus();
    const code::CombineArguments combine = {settings.out, stream.Address(result), result.size(), settings.parts};
    return stream.Launch(modules_[kCombine], result.size() * code::kWarp, {}, Arguments(combine));
  }

  const int width_;
  const ModuleFamily modules_;
};

// Axes that are reduced together: neighbours, but for those of size 1.
struct AxisRun {
  int first, end;
};

class Reduction {
 public:
  Reduction(const ir::Op& op, Modules& modules) : op_(op) {
    const ir::DType from = op.operands[0]->type.dtype, to = op.result()->type.dtype;
    // Between its passes, a reduction of a half type is in f32.
    for (int pass = 0; pass < (ir::IsHalf(to) ? 4 : 1); ++pass) {
      const ir::DType in = (pass & 1) != 0 ? ir::DType::kF32 : from, out = (pass & 2) != 0 ? ir::DType::kF32 : to;
      reducers_.push_back(std::make_unique<Reducer>(modules, op.kind, in, out, [in] { return PlainBody(in); }));
    }
    if (op.kind == kSumTo) return;
    for (int64_t axis : ir::ReducedAxes(op)) axes_ |= uint64_t{1} << axis;
    reducers_[0]->Request(/*rows=*/std::bit_width(axes_) == op.operands[0]->type.rank());
  }

  absl::Status Run(CudaStream& stream, const Launch& launch) const {
    Tensor& result = launch.results[0];
    Tensor x = *launch.operands[0];
    const absl::InlinedVector<AxisRun, 2> runs = RunsOf(x.shape, result.shape);
    for (const AxisRun& run : runs) {
      const bool is_last = &run == &runs.back();
      Tensor reduced = {.dtype = is_last ? result.dtype : ir::Widened(x.dtype), .shape = x.shape};
      std::fill(reduced.shape.begin() + run.first, reduced.shape.begin() + run.end, 1);
      EDDY_RETURN_IF_ERROR(stream.Allocate(reduced));
      const int pass = reducers_.size() == 1 ? 0 : (ir::IsHalf(x.dtype) ? 0 : 1) + (is_last ? 0 : 2);
      if (reduced.size() > 0) EDDY_RETURN_IF_ERROR(Reduce(stream, *reducers_[pass], x, run, reduced));
      x = std::move(reduced);
    }
    result.buffer = std::move(x.buffer);
    result.SetRowMajorStrides();
    return absl::OkStatus();
  }

 private:
  // From the innermost. There is always one, if need be of no axes.
  absl::InlinedVector<AxisRun, 2> RunsOf(const ir::Shape& from, const ir::Shape& to) const {
    const int rank = static_cast<int>(from.size()), added = rank - static_cast<int>(to.size());
    absl::InlinedVector<AxisRun, 2> runs;
    int end = rank;
    for (int axis = rank - 1; axis >= 0; --axis) {
      if (from[axis] == 1) continue;
      if (op_.kind == kSumTo ? axis >= added && to[axis - added] != 1 : (axes_ >> axis & 1) == 0) {
        end = axis;
      } else if (runs.empty() || runs.back().end != end) {
        runs.push_back({axis, end});
      } else {
        runs.back().first = axis;
      }
    }
    if (runs.empty()) runs.push_back({rank, rank});
    return runs;
  }

  static absl::Status Reduce(CudaStream& stream, const Reducer& reducer, const Tensor& x, AxisRun run,
                             const Tensor& reduced) {
    if (run.end < x.rank()) {
      EDDY_ASSIGN_OR_RETURN(const Tensor columns, Regrouped(stream, x, {run.first, run.end}));
      return reducer.Columns(stream, columns, reduced);
    }
    MapTensors tensors;
    const Tensor* operand = &x;
    EDDY_RETURN_IF_ERROR(tensors.AddOperands(stream, {.operands = {&operand, 1}}));
    return reducer.Rows(stream, tensors.all(), x.shape, run.first, reduced);
  }

  const ir::Op& op_;
  uint64_t axes_ = 0;
  std::vector<std::unique_ptr<Reducer>> reducers_;
};

class FusedReduction {
 public:
  FusedReduction(const ir::Op& op, Modules& modules)
      : op_(op),
        first_reduced_(static_cast<int>(std::ranges::min(ir::EndingOf(op)->List(ir::Attr::kAxes)))),
        reducer_(modules, ir::EndingOf(op)->kind, op.results.back()->type.dtype, op.results.back()->type.dtype,
                 [&op] { return BodyOf(op); }) {
    reducer_.Request(/*rows=*/true);
  }

  absl::Status Run(CudaStream& stream, const Launch& launch) const {
    MapTensors tensors;
    EDDY_RETURN_IF_ERROR(tensors.AddOperands(stream, launch));
    // Where there is nothing to reduce, the other results are empty, and left out.
    for (size_t i = launch.results.size(); i < op_.results.size(); ++i) tensors.AddView(Tensor());
    for (Tensor& result : launch.results.first(launch.results.size() - 1))
      EDDY_RETURN_IF_ERROR(tensors.AddResult(stream, launch, result));
    EDDY_RETURN_IF_ERROR(stream.Allocate(launch.results.back()));
    const ir::Shape& shape = (*std::ranges::max_element(launch.operands, {}, &Tensor::rank))->shape;
    return reducer_.Rows(stream, tensors.all(), shape, first_reduced_, launch.results.back());
  }

 private:
  const ir::Op& op_;
  const int first_reduced_;
  const Reducer reducer_;
};

}  // namespace

std::unique_ptr<Kernel> NewReductionKernel(const ir::Op& op, Modules& modules) {
  return MakeKernel<Reduction>(op, modules);
}

std::unique_ptr<Kernel> NewFusedReductionKernel(const ir::Op& op, Modules& modules) {
  return MakeKernel<FusedReduction>(op, modules);
}

}  // namespace eddy::kernels::cuda
