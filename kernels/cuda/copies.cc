#include "kernels/cuda/copies.h"

#include "absl/strings/str_cat.h"
#include "kernels/cuda/body.h"
#include "kernels/cuda/map.h"

namespace eddy::kernels::cuda {
namespace {

constexpr int kDTypes = ir::kAllDTypes.size();

int IndexOf(ir::DType dtype) { return static_cast<int>(dtype); }

BodyWriter CastBody(int dtypes) {
  BodyWriter body;
  body.Store(
      body.Apply(ir::OpKind::kCast, ir::kAllDTypes[dtypes % kDTypes], {body.Load(ir::kAllDTypes[dtypes / kDTypes])}));
  return body;
}

BodyWriter AdditionBody(ir::DType dtype) {
  BodyWriter body;
  body.Store(body.Apply(ir::OpKind::kAdd, dtype, {body.Load(dtype), body.Load(dtype)}));
  return body;
}

// The axis that the source runs along, if that is not the target's, and there are tiles to turn. Otherwise 0.
int TurnedAxis(const Space& space) {
  constexpr int64_t kShortestSide = code::kWarp / 2;
  if (space.variant() > 0 || space.size(0) < kShortestSide || space.stride(0, 0) <= 1 || space.stride(1, 0) != 1)
    return 0;
  for (int axis = 1; axis < space.rank(); ++axis) {
    if (space.stride(0, axis) == 1 && space.size(axis) >= kShortestSide) return axis;
  }
  return 0;
}

}  // namespace

Copies::Copies(Modules& modules)
    : casts_(modules, kDTypes * kDTypes * Space::kVariants,
             [](int i) { return CastBody(i / Space::kVariants).MapSource(i % Space::kVariants); }),
      additions_(
          modules, kDTypes * Space::kVariants,
          [](int i) { return AdditionBody(ir::kAllDTypes[i / Space::kVariants]).MapSource(i % Space::kVariants); }),
      transpositions_(modules, kDTypes,
                      [](int i) { return Source{"copy", absl::StrCat("Transpose<", Name(ir::kAllDTypes[i]), ">")}; }) {}

absl::Status Copies::Copy(CudaStream& stream, const Tensor& source, const Tensor& target) const {
  const Tensors tensors = {&source, &target};
  Space space(tensors, target.shape);
  const bool converts = source.dtype != target.dtype;
  const ir::DType from = converts ? source.dtype : StorageOf(source.dtype), to = converts ? target.dtype : from;
  if (const int axis = converts ? 0 : TurnedAxis(space); axis > 0) {
    space.SwapAxes(1, axis);
    Arguments arguments;
    space.AddTo(arguments, stream);
    const int64_t tiles =
        CeilDiv(space.size(0), code::kWarp) * CeilDiv(space.size(1), code::kWarp) * space.size(2) * space.size(3);
    return stream.Launch(transpositions_[IndexOf(from)], tiles * code::kBlock, Cost::OfElements(target.size()),
                         arguments);
  }
  const Module& module = casts_[(IndexOf(from) * kDTypes + IndexOf(to)) * Space::kVariants + space.variant()];
  return LaunchMap(stream, module, space, MapWidth({from, to}));
}

absl::Status Copies::Add(CudaStream& stream, const Tensor& source, const Tensor& target) const {
  const Tensors tensors = {&target, &source, &target};
  const Space space(tensors, target.shape);
  const Module& module = additions_[IndexOf(target.dtype) * Space::kVariants + space.variant()];
  return LaunchMap(stream, module, space, MapWidth({target.dtype}));
}

}  // namespace eddy::kernels::cuda
