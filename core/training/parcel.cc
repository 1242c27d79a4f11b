#include "core/training/parcel.h"

#include <algorithm>
#include <map>
#include <optional>

#include "core/ir/error.h"
#include "core/runtime/views.h"

namespace eddy::training {
namespace {

using runtime::Tensor;

// One tensor of the joint sum.
struct Spot {
  Tensor view;
  // Where this server's own tensor starts, in rows of the view; unset if that is left out.
  std::optional<int64_t> first_row = 0;
};

// The views have all but their buffers, and the offsets in those.
std::vector<Spot> SpotsFor(const std::vector<Parameter>& parameters, absl::Span<const Parcel::Extent> all, int rank) {
  int last = 0;
  for (int other = 0; other < std::ssize(all); ++other) last = all[other].weight > 0 ? other : last;
  std::vector<Spot> spots, indices;
  for (const Parameter& each : parameters) {
    Spot spot = {{.dtype = ir::Widened(each.type.dtype), .shape = each.type.shape}};
    if (all[rank].weight == 0 || (!ir::IsFloat(each.type.dtype) && rank != last)) spot.first_row.reset();
    if (each.is_sparse) {
      int64_t& rows = spot.view.shape[0] = 0;
      for (int other = 0; other < std::ssize(all); ++other) {
        if (all[other].weight == 0) continue;
        if (other == rank) spot.first_row = rows;
        rows += all[other].rows[indices.size()];
      }
      indices.push_back({{.dtype = ir::DType::kI64, .shape = {rows}}, spot.first_row});
    }
    spots.push_back(std::move(spot));
  }
  spots.insert(spots.end(), indices.begin(), indices.end());
  return spots;
}

absl::Status FillSpot(const Spot& spot, const Tensor* own, kernels::Stream& stream) {
  Tensor target = spot.view;
  if (own == nullptr || own->shape != target.shape)
    EDDY_RETURN_IF_ERROR(stream.Copy(Tensor::Repeat(target.dtype, {}, target.shape), target));
  if (own == nullptr || own->size() == 0) return absl::OkStatus();
  if (own->shape != target.shape)
    EDDY_RETURN_IF_ERROR(runtime::SliceAxis(target, 0, *spot.first_row, own->shape[0], 1));
  return stream.Copy(*own, target);
}

}  // namespace

absl::StatusOr<Parcel> Parcel::Of(const Averager& averager, Averager::Sum sum, runtime::Context& context) {
  Parcel parcel;
  parcel.averager_ = &averager;
  if (sum.empty()) return parcel;
  parcel.extent_.weight = sum.weight();
  EDDY_ASSIGN_OR_RETURN(parcel.values_, averager.Total(std::move(sum), context));
  for (size_t i = averager.parameters().size(); i < parcel.values_.size(); ++i)
    parcel.extent_.rows.push_back(std::get<Tensor>(parcel.values_[i]).size());
  return parcel;
}

absl::StatusOr<std::vector<Tensor>> Parcel::Pack(absl::Span<const Extent> all, int rank, runtime::Context& context) {
  for (const Extent& each : all) joint_weight_ += each.weight;
  if (joint_weight_ == 0) return std::vector<Tensor>();
  std::vector<Spot> spots = SpotsFor(averager_->parameters(), all, rank);
  std::map<ir::DType, int64_t> sizes;
  for (Spot& spot : spots) {
    spot.view.offset = sizes[spot.view.dtype];
    sizes[spot.view.dtype] += spot.view.size();
  }
  std::vector<Tensor> vectors;
  for (const auto& [dtype, size] : sizes) {
    if (size == 0) continue;
    vectors.push_back({.dtype = dtype, .shape = {size}});
    EDDY_RETURN_IF_ERROR(context.stream().Allocate(vectors.back()));
  }
  values_.resize(spots.size());
  for (size_t i = 0; i < spots.size(); ++i) {
    Tensor& view = spots[i].view;
    if (view.size() == 0) {
      values_[i] = Tensor::Repeat(view.dtype, {}, view.shape);
      continue;
    }
    view.buffer = std::ranges::find(vectors, view.dtype, &Tensor::dtype)->buffer;
    view.SetRowMajorStrides();
    const Tensor* own = spots[i].first_row.has_value() ? &std::get<Tensor>(values_[i]) : nullptr;
    EDDY_RETURN_IF_ERROR(FillSpot(spots[i], own, context.stream()));
    values_[i] = std::move(view);
  }
  return vectors;
}

absl::StatusOr<Averager::Sum> Parcel::Unpack(runtime::Context& context) && {
  if (joint_weight_ == 0) return Averager::Sum();
  for (runtime::Value& each : values_) EDDY_RETURN_IF_ERROR(runtime::Settle(std::get<Tensor>(each), context.stream()));
  return averager_->FromTotal(std::move(values_), joint_weight_, context);
}

}  // namespace eddy::training
