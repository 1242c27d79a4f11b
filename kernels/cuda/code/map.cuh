// Elementwise work. A Body is generated: it loads a pack of each operand, computes, and stores the results.
#pragma once

#include "access.cuh"
#include "elements.cuh"
#include "errors.cuh"

namespace eddy::code {

template <typename Body, int kRank>
struct Map {
  struct Arguments {
    MapSettings settings;
    Space<Body::kTensors, kRank> space;
  };

  EDDY_INLINE static void Run(const Arguments& a) {
    if (ThreadNumber() >= a.settings.packs) return;
    Cursor<Body::kTensors, kRank, Body::kWidth> at{a.space};
    at.SeekPack(ThreadNumber());
    Body::Run(at, &a.settings.errors);
  }
};

}  // namespace eddy::code
