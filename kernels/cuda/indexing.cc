#include "kernels/cuda/indexing.h"

#include "absl/strings/substitute.h"
#include "core/ir/error.h"
#include "kernels/cuda/layout.h"
#include "kernels/cuda/line_ops.h"

namespace eddy::kernels::cuda {
namespace {

using Indices = absl::Span<const Tensor* const>;

// Launches a kernel whose arguments are the code::Indices into `x`, and then `others`.
absl::Status LaunchIndexed(CudaStream& stream, const Module& module, int64_t threads, const Arguments& others,
                           const ir::Op& op, const Tensor& x, Indices indices) {
  EDDY_ASSIGN_OR_RETURN(const code::ErrorSite errors, stream.ErrorSite(op));
  Arguments arguments(errors);
  absl::InlinedVector<Tensor, 2> flat(indices.size());
  for (size_t i = 0; i < indices.size(); ++i) {
    EDDY_ASSIGN_OR_RETURN(flat[i], Regrouped(stream, *indices[i], {}));
    arguments.Add(code::IndexedAxis{ViewOf<1>(stream, flat[i]), x.shape[op.axis() + i], x.strides[op.axis() + i]});
  }
  for (const uint64_t word : others.words()) arguments.Add(word);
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
  Gather(const ir::Op& op, Modules& modules)
      : op_(op), modules_(modules, 2 * Space::kVariants, [&op](int variant) {
          const ir::DType dtype = StorageOf(op.result()->type.dtype);
          return Source{"index",
                        absl::Substitute("Gather<$0, $1, $2, $3>", Name(dtype), variant % 2 == 1 ? 1 : PackWidth(dtype),
                                         op.operands.size() - 1, Space::RankOf(variant / 2))};
        }) {
    const int inner_axes = op.operands[0]->type.rank() - op.axis() - static_cast<int>(op.operands.size() - 1);
    modules_.Request(inner_axes == 0 && op.operands[1]->type.rank() > 0 ? 1 : 0);
  }

  absl::Status Run(CudaStream& stream, const Launch& launch) const {
    const Tensor& x = *launch.operands[0];
    const Indices indices = launch.operands.subspan(1);
    Tensor& result = launch.results[0];
    EDDY_RETURN_IF_ERROR(stream.Allocate(result));

    const int axis = op_.axis(), end = axis + indices[0]->rank();
    Tensor source = x, positions = Tensor::Repeat(ir::DType::kI64, Scalar(), result.shape);
    source.shape = result.shape;
    source.strides.erase(source.strides.begin() + axis, source.strides.begin() + axis + indices.size());
    source.strides.insert(source.strides.begin() + axis, end - axis, 0);
    for (int i = axis; i < end; ++i) positions.strides[i] = result.strides[i] / result.strides[end - 1];

    const Tensors tensors = {&source, &result, &positions};
    const Space space(tensors, result.shape);
    const bool is_narrow = space.stride(2, 0) != 0;
    const int64_t packs = CeilDiv(space.size(0), is_narrow ? 1 : PackWidth(x.dtype)) * space.rows();
    Arguments others(packs);
    space.AddTo(others, stream);
    return LaunchIndexed(stream, modules_[2 * space.variant() + (is_narrow ? 1 : 0)], packs, others, op_, x, indices);
  }

 private:
  const ir::Op& op_;
  // For each variant of the space: with packs, and with single elements.
  const ModuleFamily modules_;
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
