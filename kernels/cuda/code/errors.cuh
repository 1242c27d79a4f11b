// A kernel never traps, which would ruin the device for everyone. It notes its error, and goes on harmlessly.
#pragma once

#include "dtypes.cuh"

namespace eddy::code {

// Of the faults of one launch, the one at the first position of the first operand is kept.
EDDY_INLINE void Report(const ErrorSite& site, int operand = 0, i64 position = 0, i64 index = 0, i64 size = 0) {
  constexpr int kPieceBits = ErrorWords::kPieceBits, kPositionBits = ErrorWords::kPositionBits;
  const u64 first = atomicCAS(&site.words->launch, ~0ull, site.launch);
  if (first != ~0ull && first != site.launch) return;
  if (first == ~0ull) {
    site.words->op = site.op;
    *site.has_failed = 1;
  }
  const u64 rank = (static_cast<u64>(operand) << kPositionBits | position) << kPieceBits;
  for (int i = 0; i < ErrorWords::kPieces; ++i) {
    atomicMin(&site.words->index[i], rank | static_cast<unsigned short>(index >> i * kPieceBits));
    atomicMin(&site.words->size[i], rank | static_cast<unsigned short>(size >> i * kPieceBits));
  }
}

}  // namespace eddy::code
