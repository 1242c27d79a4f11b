// Running sums and products. One thread or one warp takes a part of a line.
#pragma once

#include "access.cuh"
#include "folds.cuh"

namespace eddy::code {

template <typename T, template <typename> typename Kind>
struct Scan {
  using Arguments = ScanArguments;
  // A running total of f32 would stall at 2^24 times its terms.
  using Total = Either<kIsReal<Computed<T>>, f64, T>;
  using Fold = Kind<Total>;

  // Folds the next `lanes` terms into `total`, and returns what it was just after this lane's, or just before.
  EDDY_INLINE static Total Advance(Total& total, Total term, int lane, int lanes, bool exclusive) {
    for (int distance = 1; distance < lanes; distance *= 2) {
      const Total earlier = FromLane(term, lane - distance);
      if (lane >= distance) term = Fold::Combine(earlier, term);
    }
    const Total start = total, after = Fold::Combine(start, term);
    total = lanes == 1 ? after : FromLane(after, lanes - 1);
    if (!exclusive) return after;
    const Total before = lanes == 1 ? start : FromLane(after, lane - 1);
    return lane == 0 ? start : before;
  }

  EDDY_INLINE static void Run(const Arguments& a) {
    const int lanes = static_cast<int>(a.lanes);
    i64 line = ThreadNumber();
    const int lane = static_cast<int>(Peel(line, lanes));
    // Neighbouring threads take neighbouring lines.
    i64 part = line;
    line = Peel(part, a.lines.count);
    if (part >= a.parts) return;
    Total* totals = reinterpret_cast<Total*>(a.totals) + line * a.parts;
    Total total = Fold::Identity();
    for (i64 earlier = 0; a.y.data != nullptr && earlier < part; earlier += lanes)
      Advance(total, earlier + lane < part ? totals[earlier + lane] : Fold::Identity(), lane, lanes, false);

    const i64 from = LineStart(a.lines, a.x, line), to = LineStart(a.lines, a.y, line);
    const i64 end = Lesser((part + 1) * a.span, a.lines.length);
    for (i64 first = part * a.span; first < end; first += lanes) {
      const i64 i = first + lane;
      const Total term = i < end ? Widen(Read<T>(a.x, from + i * a.x.strides[0])) : Fold::Identity();
      const Total running = Advance(total, term, lane, lanes, a.exclusive != 0);
      if (a.y.data != nullptr && i < end) reinterpret_cast<T*>(a.y.data)[to + i * a.y.strides[0]] = Convert<T>(running);
    }
    if (a.y.data == nullptr && lane == 0) totals[part] = total;
  }
};

}  // namespace eddy::code
