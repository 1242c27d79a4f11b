#include "kernels/cpu/multiply.h"

#include <algorithm>

#include "core/ir/error.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/onednn.h"

namespace eddy::kernels::cpu {
namespace {

// Below these, oneDNN's overhead for each call and each new shape outweighs what it gains.
constexpr double kLeastOneDnnTerms = 1 << 24;
constexpr int64_t kLeastOneDnnSize = 16;

struct Sizes {
  int64_t m;
  int64_t n;
  int64_t k;

  double terms() const { return static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k); }
};

// The part of `whole` that starts at `start` and is no larger than `tile`, at a place in the batch.
Product Part(const Product& whole, int64_t width, const Cursor& at, Sizes start, Sizes tile) {
  Product part = whole;
  part.m = std::min(tile.m, whole.m - start.m);
  part.n = std::min(tile.n, whole.n - start.n);
  part.k = std::min(tile.k, whole.k - start.k);
  part.a += (at.offset(0) + start.m * whole.a_strides.row + start.k * whole.a_strides.column) * width;
  part.b += (at.offset(1) + OffsetInB(whole, start.k, start.n)) * width;
  part.c += (at.offset(2) + start.m * whole.c_row_stride + start.n) * width;
  part.accumulate |= start.k > 0;
  return part;
}

// Its levels 0 and 1 count tiles along n and m.
void MakeTiles(const Product& product, Sizes tile, const LoopNest& batch, LoopNest& tiles) {
  tiles.Wrap(Tiled({product.n, {}}, tile.n));
  tiles.Wrap(Tiled({product.m, {}}, tile.m));
  for (int level = 0; level < batch.depth(); ++level) tiles.Wrap(batch[level]);
}

// About half of `size`, in whole vectors.
int64_t Halved(int64_t size) { return size > 64 ? CeilDiv(size, 128) * 64 : CeilDiv(size, 2); }

double Cost(ir::DType dtype, Sizes sizes) {
  const auto [m, n, k] = sizes;
  const double term_cost = dtype == ir::DType::kF32 ? 1.0 / 12 : dtype == ir::DType::kF64 ? 1.0 / 6 : 2;
  const Sizes in_vectors = {m, std::max<int64_t>(n, 16), k};
  return in_vectors.terms() * term_cost + Sizes{m + n, 1, k}.terms() / 2 + Sizes{m, n, 1}.terms() / 2 + 64;
}

absl::Status MultiplyWithOneDnn(CpuStream& stream, const Product& product, const LoopNest& batch) {
  Sizes tile = {product.m, product.n, product.k};
  // Each element of a thin product is used so few times that memory sets the pace.
  const auto terms = [&] {
    return tile.terms() + 32 * static_cast<double>((tile.m + tile.n) * tile.k + tile.m * tile.n);
  };
  while (terms() > kOneDnnTermsPerThread * stream.threads()) {
    int64_t& longest = tile.m >= std::max(tile.n, tile.k) ? tile.m : tile.n >= tile.k ? tile.n : tile.k;
    longest = Halved(longest);
  }
  LoopNest tiles;
  MakeTiles(product, tile, batch, tiles);
  Cursor at(tiles, 0);
  for (int64_t left = tiles.size(); left > 0; --left, at.Next()) {
    for (int64_t p = 0; p < product.k; p += tile.k) {
      Product part = Part(product, sizeof(float), at, {at.index(1) * tile.m, at.index(0) * tile.n, p}, tile);
      EDDY_ASSIGN_OR_RETURN(const bool done, stream.onednn().Multiply(stream, part));
      part.thin = IsThin(part);
      if (!done) EDDY_RETURN_IF_ERROR(MultiplyInTiles(stream, ir::DType::kF32, part, LoopNest()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MultiplyInTiles(CpuStream& stream, ir::DType dtype, const Product& product, const LoopNest& batch) {
  const ProductFunction multiply = FindProduct(dtype);
  const int64_t width = ir::ByteWidth(dtype);
  if (batch.depth() == 0 && Cost(dtype, {product.m, product.n, product.k}) < kLeastSharedCost) {
    multiply(product);
    return stream.control().Poll();
  }
  // A tile never divides k among threads, so it has all of k, taken in steps.
  Sizes tile = {EvenPart(product.m, 192), std::min<int64_t>(product.n, 256), product.k};
  const auto tile_count = [&] { return CeilDiv(product.m, tile.m) * CeilDiv(product.n, tile.n) * batch.size(); };
  while ((tile.m > 24 || tile.n > 64) && Cost(dtype, tile) > kLeastSharedCost &&
         (Cost(dtype, tile) > kCostPerPoll || tile_count() < 2 * stream.threads())) {
    tile.n > 64 ? tile.n = Halved(tile.n) : tile.m = CeilDiv(tile.m, 12) * 6;
  }
  const double cost = Cost(dtype, tile);
  tile.k = std::min<int64_t>(tile.k, kTermsPerStep);
  const int64_t step_cost = static_cast<int64_t>(Cost(dtype, tile));
  LoopNest tiles;
  MakeTiles(product, tile, batch, tiles);
  return stream.ForEach(tiles.size(), cost, [&](int64_t begin, int64_t end, Worker& worker) {
    for (Cursor at(tiles, begin); begin < end; ++begin, at.Next()) {
      for (int64_t p = 0; p < product.k && worker.Spend(step_cost); p += tile.k) {
        multiply(Part(product, width, at, {at.index(1) * tile.m, at.index(0) * tile.n, p}, tile));
      }
    }
  });
}

bool IsLargeEnoughForOneDnn(const Product& product) {
  const Sizes sizes = {product.m, product.n, product.k};
  return sizes.terms() >= kLeastOneDnnTerms && std::min({sizes.m, sizes.n, sizes.k}) >= kLeastOneDnnSize;
}

bool SuitsOneDnn(const Product& product) {
  // It takes rows or columns that are consecutive and do not overlap, and computes some offsets in 32 bits.
  const auto is_plain = [](MatrixStrides strides, int64_t rows, int64_t columns) {
    return std::max(strides.row * rows, strides.column * columns) < int64_t{1} << 29 &&
           ((strides.column == 1 && strides.row >= columns) || (strides.row == 1 && strides.column >= rows));
  };
  const auto [m, n, k] = Sizes{product.m, product.n, product.k};
  return IsLargeEnoughForOneDnn(product) && is_plain(product.a_strides, m, k) && is_plain(product.b_strides, k, n) &&
         is_plain({product.c_row_stride, 1}, m, n);
}

absl::Status Multiply(CpuStream& stream, ir::DType dtype, Product product, const LoopNest& batch) {
  if (dtype == ir::DType::kF32 && SuitsOneDnn(product)) return MultiplyWithOneDnn(stream, product, batch);
  product.thin = IsThin(product);
  return MultiplyInTiles(stream, dtype, product, batch);
}

MatrixStrides MatrixStridesOf(const Tensor& tensor) {
  const auto stride = [&](int axis) { return tensor.shape[axis] == 1 ? 0 : tensor.strides[axis]; };
  return {stride(tensor.rank() - 2), stride(tensor.rank() - 1)};
}

Product ProductOf(const Tensor& a, const Tensor& b, const Tensor& c) {
  return {.m = c.shape[c.rank() - 2],
          .n = c.shape.back(),
          .k = a.shape.back(),
          .a = Data(a),
          .a_strides = MatrixStridesOf(a),
          .b = Data(b),
          .b_strides = MatrixStridesOf(b),
          .c = Data(c),
          .c_row_stride = c.shape.back()};
}

}  // namespace eddy::kernels::cpu
