#include "kernels/cuda/map.h"

#include <cstdlib>

#include "core/ir/error.h"
#include "kernels/cuda/body.h"

namespace eddy::kernels::cuda {
namespace {

// Whether neighbouring threads would each fetch a line of their own, although the tensor has neighbours elsewhere.
bool IsLargeAndTransposed(const Tensor& x) {
  constexpr int64_t kFewestElements = 1 << 18;
  if (x.size() < kFewestElements || x.shape.back() == 1 || std::abs(x.strides.back()) < code::kWarp) return false;
  return std::ranges::count(x.strides, 1) > 0 && std::ranges::count(x.strides, 0) == 0;
}

class Map {
 public:
  Map(const ir::Op& op, Modules& modules)
      : op_(op),
        concat_(op.kind == ir::OpKind::kFused ? ir::EndingOf(op) : nullptr),
        modules_(modules, Space::kVariants, [&op](int variant) { return BodyOf(op).MapSource(variant); }) {
    const BodyWriter body = BodyOf(op);
    width_ = body.width();
    can_fail_ = body.can_fail();
    modules_.Request(0);
  }

  absl::Status Run(CudaStream& stream, const Launch& launch) const {
    MapTensors tensors;
    EDDY_RETURN_IF_ERROR(tensors.AddOperands(stream, launch));
    for (Tensor& result : launch.results.first(launch.results.size() - (concat_ != nullptr)))
      EDDY_RETURN_IF_ERROR(tensors.AddResult(stream, launch, result));
    if (concat_ != nullptr) EDDY_RETURN_IF_ERROR(AddParts(stream, launch.results.back(), tensors));
    code::ErrorSite errors = {};
    if (can_fail_) {
      EDDY_ASSIGN_OR_RETURN(errors, stream.ErrorSite(op_));
    }
    const Space space(tensors.all(), tensors.all().back()->shape);
    return LaunchMap(stream, modules_[space.variant()], space, width_, errors);
  }

 private:
  absl::Status AddParts(CudaStream& stream, Tensor& whole, MapTensors& tensors) const {
    EDDY_RETURN_IF_ERROR(stream.Allocate(whole));
    const int axis = concat_->axis();
    Tensor part = whole;
    part.shape[axis] /= std::ssize(concat_->operands);
    for (size_t i = 0; i < concat_->operands.size(); ++i, part.offset += part.shape[axis] * part.strides[axis])
      tensors.AddView(part);
    return absl::OkStatus();
  }

  const ir::Op& op_;
  const ir::Op* const concat_;
  const ModuleFamily modules_;
  int width_;
  bool can_fail_;
};

}  // namespace

absl::Status MapTensors::AddOperands(CudaStream& stream, const Launch& launch) {
  for (const Tensor* operand : launch.operands) {
    if (!IsLargeAndTransposed(*operand)) {
      all_.push_back(operand);
    } else {
      EDDY_ASSIGN_OR_RETURN(Tensor copy, Packed(stream, *operand));
      AddView(std::move(copy));
    }
  }
  return absl::OkStatus();
}

absl::Status MapTensors::AddResult(CudaStream& stream, const Launch& launch, Tensor& result) {
  all_.push_back(&result);
  for (int operand = 0; operand < std::ssize(launch.operands); ++operand) {
    if (Reuse(launch, operand, result)) return absl::OkStatus();
  }
  return stream.Allocate(result);
}

absl::Status LaunchMap(CudaStream& stream, const Module& module, const Space& space, int width,
                       const code::ErrorSite& errors) {
  const int64_t packs = CeilDiv(space.size(0), width) * space.rows();
  if (packs == 0) return absl::OkStatus();
  Arguments arguments(code::MapSettings{packs, errors});
  space.AddTo(arguments, stream);
  return stream.Launch(module, packs, Cost::OfElements(packs * width), arguments);
}

std::unique_ptr<Kernel> NewMapKernel(const ir::Op& op, Modules& modules) { return MakeKernel<Map>(op, modules); }

}  // namespace eddy::kernels::cuda
