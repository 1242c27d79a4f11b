#include "kernels/cuda/indexing.h"

#include "absl/strings/substitute.h"
#include "core/ir/error.h"
#include "kernels/cuda/layout.h"
#include "kernels/cuda/line_ops.h"

namespace eddy::kernels::cuda {
namespace {

using Indices = absl::Span<const Tensor* const>;

// Launches a kernel whose arguments are an IndexArguments that starts with `arguments`.
absl::Status LaunchIndexed(CudaStream& stream, const Module& module, int64_t threads, Arguments arguments,
                           const ir::Op& op, const Tensor& x, Indices indices) {
  EDDY_ASSIGN_OR_RETURN(const code::ErrorSite errors, stream.ErrorSite(op));
  arguments.Add(errors);
  absl::InlinedVector<Tensor, 2> flat(indices.size());
  for (size_t i = 0; i < indices.size(); ++i) {
    EDDY_ASSIGN_OR_RETURN(flat[i], Regrouped(stream, *indices[i], {}));
    arguments.Add(code::IndexedAxis{ViewOf<1>(stream, flat[i]), x.shape[op.axis() + i], x.strides[op.axis() + i]});
  }
  return stream.Launch(module, threads, Cost::OfElements(threads * kVectorBytes), arguments);
}

// Pairs `x` with `packed`, which is [outer, positions, inner]. The other axes of `x` must join in the same way.
code::Space<2, 3> SpaceOf(CudaStream& stream, const Tensor& x, int axis, int axes, const Tensor& packed) {
  const code::View<3> others = {
      stream.Address(x), x.immediate.bits, {*JointStride(x, axis + axes, x.rank()), 0, *JointStride(x, 0, axis)}};
  return {{packed.shape[2], packed.shape[1], packed.shape[0]}, {others, ViewOf<3>(stream, packed)}};
}

int64_t PacksOf(const Tensor& packed) {
  return packed.shape[0] * packed.shape[1] * CeilDiv(packed.shape[2], PackWidth(packed.dtype));
}

class Gather {
 public:
  Gather(const ir::Op& op, Modules& modules) : op_(op) {
    const ir::DType dtype = StorageOf(op.result()->type.dtype);
    module_ = modules.Find(
        {"index", absl::Substitute("Gather<$0, $1, $2>", Name(dtype), PackWidth(dtype), op.operands.size() - 1)});
    modules.Request(*module_, Passing::kByValue);
  }

  absl::Status Run(CudaStream& stream, const Launch& launch) const {
    const Indices indices = launch.operands.subspan(1);
    const int axis = op_.axis(), axes = static_cast<int>(indices.size());
    Tensor x = *launch.operands[0];
    if (!JointStride(x, 0, axis) || !JointStride(x, axis + axes, x.rank())) {
      EDDY_ASSIGN_OR_RETURN(x, Packed(stream, x));
    }
    EDDY_RETURN_IF_ERROR(stream.Allocate(launch.results[0]));
    EDDY_ASSIGN_OR_RETURN(const Tensor packed, Regrouped(stream, launch.results[0], {axis, axis + indices[0]->rank()}));
    const code::GatherSettings settings = {SpaceOf(stream, x, axis, axes, packed), PacksOf(packed)};
    return LaunchIndexed(stream, *module_, settings.packs, Arguments(settings), op_, x, indices);
  }

 private:
  const ir::Op& op_;
  std::shared_ptr<const Module> module_;
};

class Scatter {
 public:
  Scatter(const ir::Op& op, Modules& modules) : op_(op), sorter_(modules, ir::DType::kI64) {
    const bool replaces = op.kind == ir::OpKind::kScatter;
    const ir::DType dtype = replaces ? StorageOf(op.result()->type.dtype) : op.result()->type.dtype;
    const char* update = replaces ? "Replace" : op.kind == ir::OpKind::kScatterAdd ? "AddTo" : "KeepGreatest";
    find_offsets_ = modules.Find({"index", absl::Substitute("FindOffsets<$0>", op.operands.size() - 2)});
    scatter_ = modules.Find({"index", absl::Substitute("Scatter<$0, $1, $2>", Name(dtype), PackWidth(dtype), update)});
    for (const Module* module : {find_offsets_.get(), scatter_.get()}) modules.Request(*module, Passing::kByValue);
  }

  absl::Status Run(CudaStream& stream, const Launch& launch) const {
    const Indices indices = launch.operands.subspan(2);
    const int axis = op_.axis();
    Tensor& result = launch.results[0];
    EDDY_RETURN_IF_ERROR(StartFrom(stream, launch, 0, result));
    if (launch.operands[1]->size() == 0) return absl::OkStatus();

    const int64_t count = indices[0]->size();
    Tensor offsets = {.dtype = ir::DType::kI64, .shape = {1, count, 1}}, order = offsets;
    EDDY_RETURN_IF_ERROR(stream.Allocate(offsets));
    const code::LocateSettings settings = {reinterpret_cast<code::i64*>(stream.Address(offsets)), count};
    EDDY_RETURN_IF_ERROR(LaunchIndexed(stream, *find_offsets_, count, Arguments(settings), op_, result, indices));
    if (count > 1) {
      EDDY_RETURN_IF_ERROR(stream.Allocate(order));
      EDDY_RETURN_IF_ERROR(sorter_.Sort(stream, offsets, /*descending=*/false, order));
    }
    EDDY_ASSIGN_OR_RETURN(const Tensor updates,
                          Regrouped(stream, *launch.operands[1], {axis, axis + indices[0]->rank()}));
    const code::ScatterArguments a = {SpaceOf(stream, result, axis, static_cast<int>(indices.size()), updates),
                                      PacksOf(updates), settings.offsets,
                                      reinterpret_cast<const code::i64*>(stream.Address(order))};
    return stream.Launch(*scatter_, a.packs, Cost::OfElements(updates.size()), Arguments(a));
  }

 private:
  const ir::Op& op_;
  const Sorter sorter_;
  std::shared_ptr<const Module> find_offsets_, scatter_;
};

}  // namespace

std::unique_ptr<Kernel> NewGatherKernel(const ir::Op& op, Modules& modules) { return MakeKernel<Gather>(op, modules); }
std::unique_ptr<Kernel> NewScatterKernel(const ir::Op& op, Modules& modules) {
  return MakeKernel<Scatter>(op, modules);
}

}  // namespace eddy::kernels::cuda
