#include "tests/cuda/emulator/elements.h"

#include <bit>
#include <cmath>

namespace eddy::emulator {

size_t SizeOf(Element type) { return type == Element::kF64 ? 8 : type >= Element::kTf32 ? 4 : 2; }

double Load(Element type, const void* start, int64_t index) {
  if (type == Element::kF64) return static_cast<const double*>(start)[index];
  if (type >= Element::kTf32) return static_cast<const float*>(start)[index];
  const uint16_t bits = static_cast<const uint16_t*>(start)[index];
  return type == Element::kF16 ? HalfToFloat(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
}

void Store(Element type, void* start, int64_t index, double value) {
  if (type == Element::kF64) {
    static_cast<double*>(start)[index] = value;
  } else if (type >= Element::kTf32) {
    static_cast<float*>(start)[index] = value;
  } else {
    static_cast<uint16_t*>(start)[index] = type == Element::kF16 ? FloatToHalf(value) : FloatToBFloat(value);
  }
}

void Blend(Element type, void* start, int64_t index, double alpha, double value, double beta) {
  Store(type, start, index, beta == 0 ? alpha * value : alpha * value + beta * Load(type, start, index));
}

double RoundTo(Element type, double value) {
  if (type == Element::kF64 || std::isnan(value)) return value;
  const float narrow = value;
  if (type == Element::kF32) return narrow;
  if (type == Element::kTf32) return std::bit_cast<float>(std::bit_cast<uint32_t>(narrow) & 0xFFFFE000);
  const uint16_t bits = type == Element::kF16 ? FloatToHalf(narrow) : FloatToBFloat(narrow);
  return Load(type, &bits, 0);
}

float HalfToFloat(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7FFF;
  if (magnitude > 0x7C00) return std::bit_cast<float>(0x7FFFFFFF);
  const float x = magnitude == 0x7C00 ? INFINITY
                  : magnitude < 0x400 ? magnitude * 0x1p-24f
                                      : std::bit_cast<float>((magnitude << 13) + (112 << 23));
  return bits & 0x8000 ? -x : x;
}

uint16_t FloatToHalf(float x) {
  if (std::isnan(x)) return 0x7FFF;
  const uint16_t sign = std::signbit(x) ? 0x8000 : 0;
  x = std::fabs(x);
  if (x >= 65520) return sign | 0x7C00;
  if (x < 0x1p-14f) return sign | static_cast<uint16_t>(std::nearbyint(x * 0x1p24f));
  const uint32_t bits = std::bit_cast<uint32_t>(x) - (112 << 23);
  return sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13;
}

uint16_t FloatToBFloat(float x) {
  if (std::isnan(x)) return 0x7FFF;
  const uint32_t bits = std::bit_cast<uint32_t>(x);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

}  // namespace eddy::emulator
