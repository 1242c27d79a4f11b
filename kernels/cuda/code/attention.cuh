// Attention for which cuDNN has no engine. A warp makes one row of a result. Its lanes score 32 rows of the other side
// at a time, one each, and then share out the columns of the weighted sum. No score is ever stored.
#pragma once

#include "access.cuh"

namespace eddy::code {

// A warp's row, among the `length` of one head.
struct Place {
  EDDY_INLINE Place(const AttentionArguments& a, i64 length) : number(ThreadNumber() / kWarp), batch(number) {
    position = Peel(batch, length);
    head = Peel(batch, a.heads);
  }
  template <typename T>
  EDDY_INLINE T* Row(const View<4>& view, i64 at) const {
    return reinterpret_cast<T*>(view.data) + at * view.strides[1] + head * view.strides[2] + batch * view.strides[3];
  }

  const int lane = threadIdx.x % kWarp;
  i64 number, batch, head, position;
};

template <typename T>
EDDY_INLINE f32 Dot(const T* a, const T* b, i64 size) {
  using Part = Pack<T, AttentionArguments::kSizeStep>;
  f32 total = 0;
  for (i64 first = 0; first < size; first += AttentionArguments::kSizeStep) {
    const Part x = *reinterpret_cast<const Part*>(a + first), y = *reinterpret_cast<const Part*>(b + first);
#pragma unroll
    for (int i = 0; i < AttentionArguments::kSizeStep; ++i) total = ::fma(Widen(x.at[i]), Widen(y.at[i]), total);
  }
  return total;
}

// A sum of rows, of which each lane holds every 32nd column.
template <typename T>
struct WeightedRows {
  static constexpr int kColumns = AttentionArguments::kGreatestSize / kWarp;

  // Adds the rows from `first`, as far as `end` or the last lane, each times its lane's weight.
  EDDY_INLINE void Add(f32 weight, const View<4>& view, i64 first, i64 end) {
    for (int other = 0; other < Lesser<i64>(kWarp, end - first); ++other) {
      const f32 factor = FromLane(weight, other);
      const T* row = place.Row<T>(view, first + other) + place.lane;
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        if (i * kWarp + place.lane < size) totals[i] = ::fma(factor, Widen(row[i * kWarp]), totals[i]);
      }
    }
  }
  EDDY_INLINE void Scale(f32 factor) {
#pragma unroll
    for (f32& total : totals) total *= factor;
  }
  EDDY_INLINE void Store(const View<4>& view) const {
    T* row = place.Row<T>(view, place.position) + place.lane;
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      if (i * kWarp + place.lane < size) row[i * kWarp] = Convert<T>(totals[i]);
    }
  }

  const Place& place;
  const i64 size;
  f32 totals[kColumns] = {};
};

EDDY_INLINE i64 KeysSeen(const AttentionArguments& a, i64 query) {
  return a.causal != 0 ? Lesser(query + 1, a.keys) : a.keys;
}

template <typename T>
EDDY_INLINE f32 Score(const AttentionArguments& a, const Place& place, i64 query, i64 key) {
  return FromBits<f32>(a.scale) * Dot(place.Row<T>(a.q, query), place.Row<T>(a.k, key), a.size);
}

// Writes y and the logsumexps.
template <typename T>
struct Attend {
  using Arguments = AttentionArguments;

  EDDY_INLINE static void Run(const Arguments& a) {
    const Place place(a, a.queries);
    if (place.batch >= a.batch) return;
    const i64 end = KeysSeen(a, place.position);
    WeightedRows<T> y = {place, a.width};
    f32 greatest = Least<f32>(), sum = 0;
    for (i64 first = 0; first < end; first += kWarp) {
      const i64 key = first + place.lane;
      const f32 score = key < end ? Score<T>(a, place, place.position, key) : Least<f32>(), before = greatest;
      greatest = ::fmax(greatest, score);
      for (int bit = 1; bit < kWarp; bit *= 2) greatest = ::fmax(greatest, FromLane(greatest, place.lane ^ bit));
      // Scores of minus infinity must weigh 0 even if none before them was finite.
      const f32 shift = greatest == Least<f32>() ? 0 : greatest;
      const f32 weight = ::exp(score - shift), decay = ::exp(before - shift);
      sum = sum * decay + weight;
      y.Scale(decay);
      y.Add(weight, a.v, first, end);
    }
    for (int bit = 1; bit < kWarp; bit *= 2) sum += FromLane(sum, place.lane ^ bit);
    y.Scale(1 / sum);
    y.Store(a.y);
    if (place.lane == 0) reinterpret_cast<f32*>(a.logsumexps)[place.number] = greatest + ::log(sum);
  }
};

// For one query and one key: the weight, and the gradient of their product.
struct Pairing {
  f32 weight = 0, slope = 0;
};

template <typename T>
EDDY_INLINE Pairing Pair(const AttentionArguments& a, const Place& place, i64 query, i64 key, f32 logsumexp, f32 mean) {
  const f32 weight = ::exp(Score<T>(a, place, query, key) - logsumexp);
  const f32 gain = Dot(place.Row<T>(a.dy, query), place.Row<T>(a.v, key), a.width);
  return {weight, FromBits<f32>(a.scale) * weight * (gain - mean)};
}

// Writes dq and the means.
template <typename T>
struct QueryGradients {
  using Arguments = AttentionArguments;

  EDDY_INLINE static void Run(const Arguments& a) {
    const Place place(a, a.queries);
    if (place.batch >= a.batch) return;
    const i64 query = place.position, end = KeysSeen(a, query);
    const f32 logsumexp = reinterpret_cast<const f32*>(a.logsumexps)[place.number];
    const f32 mean = Dot(place.Row<T>(a.dy, query), place.Row<T>(a.y, query), a.width);
    if (place.lane == 0) reinterpret_cast<f32*>(a.means)[place.number] = mean;
    WeightedRows<T> dq = {place, a.size};
    for (i64 first = 0; first < end; first += kWarp) {
      const i64 key = first + place.lane;
      dq.Add(key < end ? Pair<T>(a, place, query, key, logsumexp, mean).slope : 0, a.k, first, end);
    }
    dq.Store(a.dq);
  }
};

// Writes dk and dv, from the means.
template <typename T>
struct KeyGradients {
  using Arguments = AttentionArguments;

  EDDY_INLINE static void Run(const Arguments& a) {
    const Place place(a, a.keys);
    if (place.batch >= a.batch) return;
    const i64 key = place.position, start = (place.batch * a.heads + place.head) * a.queries;
    const f32* logsumexps = reinterpret_cast<const f32*>(a.logsumexps) + start;
    const f32* means = reinterpret_cast<const f32*>(a.means) + start;
    WeightedRows<T> dk = {place, a.size}, dv = {place, a.width};
    for (i64 first = a.causal != 0 ? key : 0; first < a.queries; first += kWarp) {
      const i64 query = first + place.lane;
      Pairing pairing;
      if (query < a.queries) pairing = Pair<T>(a, place, query, key, logsumexps[query], means[query]);
      dk.Add(pairing.slope, a.q, first, a.queries);
      dv.Add(pairing.weight, a.dy, first, a.queries);
    }
    dk.Store(a.dk);
    dv.Store(a.dv);
  }
};

}  // namespace eddy::code
