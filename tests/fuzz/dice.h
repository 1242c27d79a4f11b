// Random choices that a seed repeats.
#ifndef EDDY_TESTS_FUZZ_DICE_H_
#define EDDY_TESTS_FUZZ_DICE_H_

#include <cmath>
#include <cstdint>
#include <iterator>
#include <random>

namespace eddy::fuzz {

class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  // 0 if `end` is.
  int Below(size_t end) { return end == 0 ? 0 : static_cast<int>(engine_() % end); }
  bool OneIn(int count) { return Below(count) == 0; }
  // The choices must not be empty.
  template <typename Choices>
  decltype(auto) Pick(Choices&& choices) {
    return *std::next(std::begin(choices), Below(std::size(choices)));
  }

  // Mostly small, and at times at the edge of some type or tile.
  int64_t Integer() {
    if (!OneIn(6)) return Below(7) - 2;
    const uint64_t near_power = (uint64_t{1} << Below(64)) + Below(3) - 1;
    return static_cast<int64_t>(OneIn(3) ? -near_power : near_power);
  }
  double Float() {
    constexpr double kEdges[] = {0, -0.0, 1, 5e-324, 7e4, -3e9, 1e19, 1e308, INFINITY, -INFINITY, NAN};
    return OneIn(12) ? Pick(kEdges) : (Below(4001) - 2000) / 1000.0;
  }

 private:
  std::mt19937 engine_;
};

}  // namespace eddy::fuzz

#endif  // EDDY_TESTS_FUZZ_DICE_H_
