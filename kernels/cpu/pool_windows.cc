#include "kernels/cpu/pool_windows.h"

#include <algorithm>

#include "kernels/cpu/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool_windows.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eddy::kernels::cpu::HWY_NAMESPACE {
namespace {

using enum ir::OpKind;

// One vector of channels in one window.
template <typename T>
struct Window {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());

  HWY_INLINE V Load(const void* array, int64_t at) const {
    const T* from = static_cast<const T*>(array) + at;
    return lanes == kLanes ? hn::LoadU(D(), from) : hn::LoadN(D(), from, lanes);
  }

  HWY_INLINE void Store(V v, void* array, int64_t at) const {
    T* to = static_cast<T*>(array) + at;
    lanes == kLanes ? hn::StoreU(v, D(), to) : hn::StoreN(v, D(), to, lanes);
  }

  // Gives `visit` the offset of each tap that is not padding.
  template <typename Visitor>
  HWY_INLINE void ForEachTap(Visitor visit) const {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        if (is_large && !worker.Spend(kLanes)) return;
        visit(first_tap + i * row_step + j * column_step);
      }
    }
  }

  HWY_INLINE V Greatest(const void* x) const {
    V best = hn::Neg(hn::Inf(D()));
    ForEachTap([&](int64_t at) HWY_ATTR { best = Greater(best, Load(x, at)); });
    return best;
  }

  // Gives `visit` each tap's offset, and the lanes in which it is the first NaN or else the first greatest.
  template <typename Visitor>
  HWY_INLINE void ForEachChoice(const void* x, Visitor visit) const {
    const V best = Greatest(x);
    auto open = hn::FirstN(D(), kLanes);
    ForEachTap([&](int64_t at) HWY_ATTR {
      const V v = Load(x, at);
      const auto chosen = hn::And(open, hn::Or(hn::Eq(v, best), hn::IsNaN(v)));
      open = hn::AndNot(chosen, open);
      visit(at, chosen);
    });
  }

  // A compensated sum, since a window may be a whole image. The correction is dropped once it is not finite.
  HWY_INLINE V Sum(const void* array) const {
    V sum = hn::Zero(D()), lost = sum;
    ForEachTap([&](int64_t at) HWY_ATTR {
      const V term = hn::Add(Load(array, at), lost), next = hn::Add(sum, term);
      if (is_large) lost = hn::IfThenElseZero(hn::IsFinite(next), hn::Sub(term, hn::Sub(next, sum)));
      sum = next;
    });
    return sum;
  }

  template <ir::OpKind kKind>
  HWY_INLINE void Pool(const void* x, void* unpooled, void* pooled, int64_t place, V area) const {
    if constexpr (kKind == kMaxPool) {
      Store(Greatest(x), pooled, place);
    } else if constexpr (kKind == kAvgPool) {
      Store(hn::Div(Sum(unpooled), area), pooled, place);
    } else if constexpr (kKind == kMaxPoolGather) {
      V taken = hn::Zero(D());
      ForEachChoice(
          x, [&](int64_t at, auto chosen) HWY_ATTR { taken = hn::IfThenElse(chosen, Load(unpooled, at), taken); });
      Store(taken, pooled, place);
    } else if constexpr (kKind == kMaxPoolScatter) {
      const V dy = Load(pooled, place);
      ForEachChoice(x, [&](int64_t at, auto chosen) HWY_ATTR {
        Store(hn::Add(Load(unpooled, at), hn::IfThenElseZero(chosen, dy)), unpooled, at);
      });
    } else {
      const V share = hn::Div(Load(pooled, place), area);
      ForEachTap([&](int64_t at) HWY_ATTR { Store(hn::Add(Load(unpooled, at), share), unpooled, at); });
    }
  }

  int64_t first_tap;
  int64_t rows;
  int64_t row_step;
  int64_t columns;
  int64_t column_step;
  int64_t lanes;
  bool is_large;
  Worker& worker;
};

template <ir::OpKind kKind, typename T>
void PoolWindows(const Pooling& pooling, int64_t begin, int64_t end, Worker& worker) {
  constexpr int64_t kLanes = Window<T>::kLanes, kLargeWindow = 256;
  const auto [space, channels, x, unpooled, pooled] = pooling;
  const auto& [height, width] = space;
  const auto area = hn::Set(hn::ScalableTag<T>(), static_cast<T>(height.window * width.window));
  for (int64_t place = begin; place < end;) {
    const int64_t line = place / width.output, image = line / height.output;
    const Taps rows = height.TapsAt(line % height.output);
    for (int64_t column = place % width.output; column < width.output && place < end; ++column, ++place) {
      const Taps columns = width.TapsAt(column);
      const int64_t taps = rows.count * columns.count;
      const int64_t pixel = (image * height.input + rows.position) * width.input + columns.position;
      for (int64_t channel = 0; channel < channels; channel += kLanes) {
        if (!worker.Spend((taps + 1) * kLanes)) return;
        // A dilation far beyond the image is never stepped over, and its step could overflow.
        const Window<T> window = {.first_tap = pixel * channels + channel,
                                  .rows = taps == 0 ? 0 : rows.count,
                                  .row_step = rows.count > 1 ? height.dilation * width.input * channels : 0,
                                  .columns = columns.count,
                                  .column_step = columns.count > 1 ? width.dilation * channels : 0,
                                  .lanes = std::min(kLanes, channels - channel),
                                  .is_large = taps > kLargeWindow,
                                  .worker = worker};
        window.template Pool<kKind>(x, unpooled, pooled, place * channels + channel, area);
      }
    }
  }
}

template <typename T>
PoolFunction PoolFunctionOf(ir::OpKind kind) {
  if (kind == kMaxPool) return PoolWindows<kMaxPool, T>;
  if (kind == kMaxPoolScatter) return PoolWindows<kMaxPoolScatter, T>;
  if (kind == kMaxPoolGather) return PoolWindows<kMaxPoolGather, T>;
  return kind == kAvgPool ? PoolWindows<kAvgPool, T> : PoolWindows<kAvgPoolGrad, T>;
}

PoolFunction FindTargetPoolFunction(ir::OpKind kind, ir::DType dtype) {
  return dtype == ir::DType::kF32 ? PoolFunctionOf<float>(kind) : PoolFunctionOf<double>(kind);
}

}  // namespace
}  // namespace eddy::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace eddy::kernels::cpu {

HWY_EXPORT(FindTargetPoolFunction);

PoolFunction FindPoolFunction(ir::OpKind kind, ir::DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindTargetPoolFunction)(kind, dtype);
}

}  // namespace eddy::kernels::cpu
#endif
