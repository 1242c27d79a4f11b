#include "kernels/cpu/product_tile.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/stack_room.h"
#include "kernels/cpu/vector_targets.h"
#include "kernels/element_functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/product_tile.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace eddy::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
void IntegerProduct(const Product& product) {
  const auto [m, n, k, a, a_strides, b, b_strides, c, c_row_stride, accumulate, thin, b_strip_stride, terms_each] =
      product;
  for (int64_t i = 0; i < m; ++i) {
    T* sums = reinterpret_cast<T*>(c) + i * c_row_stride;
    if (!accumulate) std::fill_n(sums, n, 0);
    for (int64_t p = 0; p < k; ++p) {
      const auto factor = Wrapping(reinterpret_cast<const T*>(a)[i * a_strides.row + p * a_strides.column]);
      const T* row = reinterpret_cast<const T*>(b) + p * b_strides.row;
      for (int64_t j = 0; j < n; ++j) {
        sums[j] = static_cast<T>(Wrapping(sums[j]) + factor * Wrapping(row[j * b_strides.column]));
      }
    }
  }
}

template <typename T>
class FloatProduct {
 public:
  static void Run(const Product& product) {
    const bool along_k = product.a_strides.column == 1 && product.b_strides.row == 1 && product.k >= kLanes;
    (along_k && product.thin) ? Dots(product) : Panels(product);
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  // The sums of a block, a row of b and an element of a fill the registers.
  static constexpr int kBlockRows = 6;
  static constexpr int kBlockVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
  static constexpr int64_t kPanelColumns = kBlockVectors * kLanes;
  // For a single row, it takes this many sums to hide the latency of adding to them.
  static constexpr int kRowVectors = 8;
  // A panel of b stays in the first-level cache while all rows of a pass it.
  static constexpr int64_t kPanelDepth = HWY_TARGET == HWY_AVX3 ? kTermsAtOnce : 2 * kTermsAtOnce;

  // At most kPanelDepth by kPanelColumns of b, in rows of consecutive elements, and what it meets of a and c.
  struct Panel {
    int64_t depth;
    const T* a;
    MatrixStrides a_strides;
    const T* b;
    int64_t b_row_stride;
    T* c;
    int64_t c_row_stride;
    bool accumulate;
  };

  // With kPartial, the last vector has only `lanes` lanes.
  template <int kRows, int kVectors, bool kPartial, typename Tag>
  static HWY_INLINE void Block(const Panel& panel, int64_t row, size_t lanes) {
    const auto load = [lanes](const T* from, int v) HWY_ATTR {
      return kPartial && v == kVectors - 1 ? hn::LoadN(Tag(), from + v * kLanes, lanes)
                                           : hn::LoadU(Tag(), from + v * kLanes);
    };
    hn::Vec<Tag> sums[kRows][kVectors];
#pragma unroll
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(Tag());
    const MatrixStrides a_strides = panel.a_strides;
    int64_t row_offsets[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      row_offsets[i] = i * a_strides.row;
      // Knowing how these are related, the compiler would make each row's address wait for that of the row before.
      asm("" : "+r"(row_offsets[i]));
    }
    const T* a = panel.a + row * a_strides.row;
    const T* b = panel.b;
    // Otherwise its speed would depend on where the linker puts it.
    [[clang::code_align(64)]]
    for (int64_t p = panel.depth; p > 0; --p, a += a_strides.column, b += panel.b_row_stride) {
      hn::Vec<Tag> factors[kVectors];
#pragma unroll
      for (int v = 0; v < kVectors; ++v) factors[v] = load(b, v);
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const hn::Vec<Tag> element = hn::Set(Tag(), a[row_offsets[i]]);
#pragma unroll
        for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(element, factors[v], sums[i][v]);
      }
    }
    // All of c is read before any is written, since a masked store holds up a load that merely overlaps it.
    const auto c = [&](int i) { return panel.c + (row + i / kVectors) * panel.c_row_stride; };
    if (panel.accumulate) {
#pragma unroll
      for (int i = 0; i < kRows * kVectors; ++i)
        sums[i / kVectors][i % kVectors] = hn::Add(sums[i / kVectors][i % kVectors], load(c(i), i % kVectors));
    }
#pragma unroll
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int v = i % kVectors;
      kPartial&& v == kVectors - 1 ? hn::StoreN(sums[i / kVectors][v], Tag(), c(i) + v * kLanes, lanes)
                                   : hn::StoreU(sums[i / kVectors][v], Tag(), c(i) + v * kLanes);
    }
  }

  template <int kVectors, bool kPartial, typename Tag = D>
  static HWY_NOINLINE void Blocks(const Panel panel, int64_t rows, size_t lanes) {
    int64_t row = 0;
    // With one vector to a row, it takes this many sums to hide the latency of adding to them.
    if constexpr (kVectors == 1) {
      for (; rows - row >= 8; row += 8) Block<8, kVectors, kPartial, Tag>(panel, row, lanes);
    }
    // Eight rows go quicker as four and four than as six and two.
    for (; rows - row >= kBlockRows && rows - row != 8; row += kBlockRows)
      Block<kBlockRows, kVectors, kPartial, Tag>(panel, row, lanes);
    for (; rows - row >= 4; row += 4) Block<4, kVectors, kPartial, Tag>(panel, row, lanes);
    for (; rows - row >= 2; row += 2) Block<2, kVectors, kPartial, Tag>(panel, row, lanes);
    if (row < rows) Block<1, kVectors, kPartial, Tag>(panel, row, lanes);
  }

  // For a whole panel whose every term is a product of its own.
  template <int kRows>
  static HWY_INLINE void AddEachTerm(const Panel& panel, int64_t row) {
    V sums[kRows * kBlockVectors];
    const auto c = [&](int i) {
      return panel.c + (row + i / kBlockVectors) * panel.c_row_stride + i % kBlockVectors * kLanes;
    };
#pragma unroll
    for (int i = 0; i < kRows * kBlockVectors; ++i) sums[i] = hn::LoadU(D(), c(i));
    const T* a = panel.a + row * panel.a_strides.row;
    const T* b = panel.b;
    for (int64_t p = panel.depth; p > 0; --p, a += panel.a_strides.column, b += panel.b_row_stride) {
#pragma unroll
      for (int i = 0; i < kRows * kBlockVectors; ++i) {
        const V element = hn::Set(D(), a[i / kBlockVectors * panel.a_strides.row]);
        sums[i] = hn::Add(hn::MulAdd(element, hn::LoadU(D(), b + i % kBlockVectors * kLanes), hn::Zero(D())), sums[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < kRows * kBlockVectors; ++i) hn::StoreU(sums[i], D(), c(i));
  }

  static HWY_NOINLINE void MultiplyInParts(Panel panel, int64_t rows, int64_t columns, int64_t terms_each) {
    if (terms_each == 1 && columns == kPanelColumns) {
      int64_t row = 0;
      for (; rows - row >= 4; row += 4) AddEachTerm<4>(panel, row);
      for (; row < rows; ++row) AddEachTerm<1>(panel, row);
      return;
    }
    for (int64_t left = std::exchange(panel.depth, terms_each); left > 0; left -= terms_each) {
      MultiplyPanel(panel, rows, columns);
      panel.a += terms_each * panel.a_strides.column;
      panel.b += terms_each * panel.b_row_stride;
    }
  }

  static void MultiplyPanel(Panel panel, int64_t rows, int64_t columns) {
    if (columns == kRowVectors * kLanes) return Block<1, kRowVectors, false, D>(panel, 0, kLanes);
    if (columns == kPanelColumns) return Blocks<kBlockVectors, false>(panel, rows, kLanes);
    for (; columns > 0; columns -= 2 * kLanes, panel.b += 2 * kLanes, panel.c += 2 * kLanes) {
      if (columns == kLanes / 2) return Blocks<1, false, hn::Half<D>>(panel, rows, columns);
      // Masks are slow on some processors.
      if (columns == kLanes) return Blocks<1, false>(panel, rows, columns);
      if (columns < kLanes) return Blocks<1, true>(panel, rows, columns);
      columns >= 2 * kLanes ? Blocks<2, false>(panel, rows, kLanes) : Blocks<2, true>(panel, rows, columns - kLanes);
    }
  }

  static void Pack(const T* b, MatrixStrides strides, int64_t depth, int64_t columns, T* packed) {
    if (strides.column != 1 || columns < kPanelColumns) {
      return CopyBlock(sizeof(T), depth, columns, b, strides, packed, {kPanelColumns, 1});
    }
    for (int64_t p = 0; p < depth; ++p, b += strides.row, packed += kPanelColumns) {
#pragma unroll
      for (int v = 0; v < kBlockVectors; ++v) hn::Store(hn::LoadU(D(), b + v * kLanes), D(), packed + v * kLanes);
    }
  }

  static void Panels(const Product& product) {
    const auto [m, n, k, a, a_strides, b, b_strides, c, c_row_stride, accumulate, thin, b_strip_stride, terms_each] =
        product;
    // Rows of b that lie far apart evict each other, which matters if they are read several times.
    const bool packs = b_strip_stride == 0 && ((b_strides.column != 1 && n > 1) ||
                                               (m > 2 * kBlockRows && std::abs(b_strides.row) > 2 * kPanelColumns));
    // It would be read across its lines, which no processor foresees. In backward it mostly comes from a tape.
    if (a_strides.row == 1 && a_strides.column == m && m * k <= kPanelDepth * kPanelColumns) {
      for (int64_t i = 0; i < m * k; i += 64 / sizeof(T)) __builtin_prefetch(reinterpret_cast<const T*>(a) + i);
    }
    const int64_t packed_rows = packs ? std::min(k, kPanelDepth) : 0;
    T* const packed = reinterpret_cast<T*>(EDDY_STACK_ROOM(packed_rows * kPanelColumns * sizeof(T)));
    const int64_t step = terms_each == 0 ? kPanelDepth : kPanelDepth / terms_each * terms_each;
    for (int64_t p = 0; p < k; p += step) {
      for (int64_t j = 0, columns = 0; j < n; j += columns) {
        const bool is_wide = m == 1 && !packs && b_strip_stride == 0 && n - j >= kRowVectors * kLanes;
        columns = is_wide ? kRowVectors * kLanes : std::min(kPanelColumns, n - j);
        const int64_t depth = std::min(step, k - p);
        const T* part = reinterpret_cast<const T*>(b) + OffsetInB(product, p, j);
        if (packs) Pack(part, b_strides, depth, columns, packed);
        const Panel panel = {.depth = depth,
                             .a = reinterpret_cast<const T*>(a) + p * a_strides.column,
                             .a_strides = a_strides,
                             .b = packs ? packed : part,
                             .b_row_stride = packs ? kPanelColumns : b_strides.row,
                             .c = reinterpret_cast<T*>(c) + j,
                             .c_row_stride = c_row_stride,
                             .accumulate = accumulate || p > 0};
        terms_each == 0 ? MultiplyPanel(panel, m, columns) : MultiplyInParts(panel, m, columns, terms_each);
      }
    }
  }

  static constexpr int kBlockLanes = 16 / sizeof(T);

  // Adds a vector's blocks of 128 bits.
  template <typename Tag>
  static HWY_INLINE auto AddBlocks(Tag, hn::Vec<Tag> v) {
    if constexpr (hn::MaxLanes(Tag()) <= kBlockLanes) {
      return v;
    } else {
      const hn::Half<Tag> half;
      return AddBlocks(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
    }
  }

  // The sum of each of four vectors, which does not depend on its place among them.
  static HWY_INLINE void SumFour(const V (&v)[4], T* totals) {
    const auto pair = [](V a, V b)
                          HWY_ATTR { return hn::Add(hn::InterleaveLower(D(), a, b), hn::InterleaveUpper(D(), a, b)); };
    const hn::Full128<T> block;
    if constexpr (kBlockLanes == 4) {
      hn::StoreU(AddBlocks(D(), pair(pair(v[0], v[2]), pair(v[1], v[3]))), block, totals);
    } else {
      hn::StoreU(AddBlocks(D(), pair(v[0], v[1])), block, totals);
      hn::StoreU(AddBlocks(D(), pair(v[2], v[3])), block, totals + 2);
    }
  }

  // The products of a row of a with kColumns columns of b, which are all consecutive elements.
  template <int kColumns>
  static HWY_INLINE void DotBlock(const Product& product, int64_t i, int64_t j) {
    const int64_t k = product.k, b_stride = product.b_strides.column;
    const T* a = reinterpret_cast<const T*>(product.a) + i * product.a_strides.row;
    const T* b = reinterpret_cast<const T*>(product.b) + j * b_stride;
    T* c = reinterpret_cast<T*>(product.c) + i * product.c_row_stride + j;
    V sums[4] = {hn::Zero(D()), hn::Zero(D()), hn::Zero(D()), hn::Zero(D())};
    int64_t p = 0;
    for (; p + kLanes <= k; p += kLanes) {
      const V factor = hn::LoadU(D(), a + p);
#pragma unroll
      for (int v = 0; v < kColumns; ++v) sums[v] = hn::MulAdd(factor, hn::LoadU(D(), b + v * b_stride + p), sums[v]);
    }
#pragma unroll
    for (int v = 0; v < kColumns; ++v) {
      if (p < k)
        sums[v] = hn::MulAdd(hn::LoadN(D(), a + p, k - p), hn::LoadN(D(), b + v * b_stride + p, k - p), sums[v]);
    }
    T totals[4];
    SumFour(sums, totals);
    if (product.accumulate) {
#pragma unroll
      for (int v = 0; v < kColumns; ++v) totals[v] += c[v];
    }
    std::copy_n(totals, kColumns, c);
  }

  static void Dots(const Product& product) {
    int64_t j = 0;
    for (; j + 4 <= product.n; j += 4) {
      for (int64_t i = 0; i < product.m; ++i) DotBlock<4>(product, i, j);
    }
    for (; j < product.n; ++j) {
      for (int64_t i = 0; i < product.m; ++i) DotBlock<1>(product, i, j);
    }
  }
};

bool TargetFusesTerms() { return HWY_NATIVE_FMA; }

ProductFunction FindTargetProduct(ir::DType dtype) {
  if (dtype == ir::DType::kF32) return FloatProduct<float>::Run;
  if (dtype == ir::DType::kF64) return FloatProduct<double>::Run;
  if (dtype == ir::DType::kI32) return IntegerProduct<int32_t>;
  // The low bits of a product do not depend on whether its factors are signed.
  return dtype == ir::DType::kI64 ? IntegerProduct<int64_t> : IntegerProduct<uint8_t>;
}

}  // namespace
}  // namespace eddy::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace eddy::kernels::cpu {

HWY_EXPORT(FindTargetProduct);
HWY_EXPORT(TargetFusesTerms);

bool ProductsFuseTerms() { return HWY_DYNAMIC_DISPATCH(TargetFusesTerms)(); }

ProductFunction FindProduct(ir::DType dtype) { return HWY_DYNAMIC_DISPATCH(FindTargetProduct)(dtype); }

}  // namespace eddy::kernels::cpu
#endif
