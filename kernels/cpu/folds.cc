#include "kernels/cpu/folds.h"

#include <algorithm>
#include <limits>

#include "kernels/cpu/vector_targets.h"
#include "kernels/element_functions.h"
#include "kernels/small_tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/folds.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eddy::kernels::cpu::HWY_NAMESPACE {
namespace {

using enum ir::OpKind;

template <ir::OpKind kCombine, typename T>
HWY_INLINE T CombineElements(T a, T b) {
  if constexpr (kCombine == kAdd) return static_cast<T>(Wrapping(a) + Wrapping(b));
  if constexpr (kCombine == kMultiply) return static_cast<T>(Wrapping(a) * Wrapping(b));
  if constexpr (kCombine == kMaximum) return a >= b || a != a ? a : b;
  return a <= b || a != a ? a : b;
}

template <ir::OpKind kCombine, typename T>
void FoldElements(const Fold& fold) {
  const auto [input, length, step, count, stride, output] = fold;
  const T* x = static_cast<const T*>(input);
  T* y = static_cast<T*>(output);
  if (count > length || (count > 4 && std::abs(stride) < std::abs(step))) {
    for (int64_t i = 0; i < count; ++i) y[i] = x[i * stride];
    for (int64_t j = 1; j < length; ++j) {
      for (int64_t i = 0; i < count; ++i) y[i] = CombineElements<kCombine>(y[i], x[i * stride + j * step]);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i, x += stride) {
    T total = x[0];
    for (int64_t j = 1; j < length; ++j) total = CombineElements<kCombine>(total, x[j * step]);
    y[i] = total;
  }
}

template <ir::OpKind kCombine, typename T>
void FoldSmall(const void* input, const int64_t* positions, int64_t rows, int64_t columns, void* output) {
  T elements[kMostSmallElements];
  const T* x = static_cast<const T*>(input);
  if (positions != nullptr) {
    for (int64_t i = 0; i < rows * columns; ++i) elements[i] = x[positions[i]];
    x = elements;
  }
  for (; rows > 1; rows -= rows / 2, x = elements) {
    const int64_t combined = rows / 2 * columns, kept = rows * columns - combined;
    for (int64_t i = 0; i < combined; ++i) elements[i] = CombineElements<kCombine>(x[i], x[kept + i]);
    for (int64_t i = combined; i < kept && x != elements; ++i) elements[i] = x[i];
  }
  std::copy_n(x, columns, static_cast<T*>(output));
}

template <ir::OpKind kCombine, typename T>
class VectorFold {
 public:
  static void Run(const Fold& fold) {
    if (fold.step == 1 && fold.length >= 6) return AlongRows(fold);
    if (fold.stride == 1 && fold.count > 1) return DownColumns(fold);
    FoldElements<kCombine, T>(fold);
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());

  static HWY_INLINE V Identity() {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    return hn::Set(D(), kCombine == kAdd        ? -T{0}
                        : kCombine == kMultiply ? 1
                        : kCombine == kMaximum  ? -kInfinity
                                                : kInfinity);
  }

  static HWY_INLINE V Combine(V a, V b) {
    if constexpr (kCombine == kAdd) return hn::Add(a, b);
    if constexpr (kCombine == kMultiply) return hn::Mul(a, b);
    return kCombine == kMaximum ? Greater(a, b) : Lesser(a, b);
  }

  static HWY_INLINE T CombineLanes(V v) {
    if constexpr (kCombine == kAdd) return hn::ReduceSum(D(), v);
    if constexpr (kCombine == kMultiply) {
      T lanes[kLanes];
      hn::StoreU(v, D(), lanes);
      for (int64_t i = 1; i < kLanes; ++i) lanes[0] *= lanes[i];
      return lanes[0];
    }
    if (!hn::AllFalse(D(), hn::IsNaN(v))) return std::numeric_limits<T>::quiet_NaN();
    return kCombine == kMaximum ? hn::ReduceMax(D(), v) : hn::ReduceMin(D(), v);
  }

  // Combining in pairs shortens the chains of both latency and rounding.
  static HWY_INLINE V CombineFour(const T* x, int64_t step) {
    return Combine(Combine(hn::LoadU(D(), x), hn::LoadU(D(), x + step)),
                   Combine(hn::LoadU(D(), x + 2 * step), hn::LoadU(D(), x + 3 * step)));
  }

  static void AlongRows(const Fold& fold) {
    const int64_t length = fold.length;
    const T* x = static_cast<const T*>(fold.input);
    for (int64_t i = 0; i < fold.count; ++i, x += fold.stride) {
      V total = Identity();
      int64_t j = 0;
      for (; j + 4 * kLanes <= length; j += 4 * kLanes) total = Combine(total, CombineFour(x + j, kLanes));
      for (; j + kLanes <= length; j += kLanes) total = Combine(total, hn::LoadU(D(), x + j));
      if (j < length) total = Combine(total, hn::LoadNOr(Identity(), D(), x + j, length - j));
      static_cast<T*>(fold.output)[i] = CombineLanes(total);
    }
  }

  static void DownColumns(const Fold& fold) {
    const int64_t length = fold.length, step = fold.step, whole = fold.count / kLanes * kLanes;
    const T* x = static_cast<const T*>(fold.input);
    T* y = static_cast<T*>(fold.output);
    for (int64_t j = 0; j < length && whole > 0; j += length - j >= 4 ? 4 : 1) {
      for (int64_t i = 0; i < whole; i += kLanes) {
        const V part = length - j >= 4 ? CombineFour(x + j * step + i, step) : hn::LoadU(D(), x + j * step + i);
        hn::StoreU(j == 0 ? part : Combine(hn::LoadU(D(), y + i), part), D(), y + i);
      }
    }
    if (const int64_t rest = fold.count - whole; rest > 0) {
      V total = Identity();
      for (int64_t j = 0; j < length; ++j) total = Combine(total, hn::LoadN(D(), x + j * step + whole, rest));
      hn::StoreN(total, D(), y + whole, rest);
    }
  }
};

template <ir::OpKind kCombine>
Folds FoldsOf(ir::DType dtype) {
  return ir::VisitDType(dtype, []<typename T>() -> Folds {
    if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>)
      return {VectorFold<kCombine, T>::Run, FoldSmall<kCombine, T>};
    if constexpr (Whole<T>) return {FoldElements<kCombine, T>, FoldSmall<kCombine, T>};
    if constexpr (std::is_same_v<T, bool>) return {FoldElements<kCombine, uint8_t>, FoldSmall<kCombine, uint8_t>};
    return {};
  });
}

Folds FindTargetFolds(ir::OpKind combine, ir::DType dtype) {
  if (combine == kAdd) return FoldsOf<kAdd>(dtype);
  if (combine == kMultiply) return FoldsOf<kMultiply>(dtype);
  return combine == kMaximum ? FoldsOf<kMaximum>(dtype) : FoldsOf<kMinimum>(dtype);
}

}  // namespace
}  // namespace eddy::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace eddy::kernels::cpu {

HWY_EXPORT(FindTargetFolds);

Folds FindFolds(ir::OpKind combine, ir::DType dtype) { return HWY_DYNAMIC_DISPATCH(FindTargetFolds)(combine, dtype); }

}  // namespace eddy::kernels::cpu
#endif
