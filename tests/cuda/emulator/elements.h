// The floating types in memory, for the libraries' work.
#ifndef EDDY_TESTS_CUDA_EMULATOR_ELEMENTS_H_
#define EDDY_TESTS_CUDA_EMULATOR_ELEMENTS_H_

#include <cstddef>
#include <cstdint>

namespace eddy::emulator {

// kTf32 is stored as kF32 is.
enum class Element { kF16, kBf16, kTf32, kF32, kF64 };

size_t SizeOf(Element type);
double Load(Element type, const void* start, int64_t index);
void Store(Element type, void* start, int64_t index, double value);

// Stores alpha * value + beta * what was there, which is not read if beta is 0.
void Blend(Element type, void* start, int64_t index, double alpha, double value, double beta);

// To the nearest, except that kTf32 truncates.
double RoundTo(Element type, double value);

// One step of a sum of products that is kept as `accumulator`.
inline double MultiplyAdd(Element accumulator, double a, double b, double sum) {
  sum += a * b;
  if (accumulator == Element::kF32) return static_cast<float>(sum);
  return accumulator == Element::kF64 ? sum : RoundTo(accumulator, sum);
}

// As PTX's cvt.rn: ties go to even, and every NaN becomes 0x7FFF.
float HalfToFloat(uint16_t bits);
uint16_t FloatToHalf(float x);
uint16_t FloatToBFloat(float x);

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_ELEMENTS_H_
