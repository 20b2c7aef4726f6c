#pragma once

#include <cstdint>
#include <random>

namespace ipusim::replay {

/// Random choices. A seed gives the same ones on any host.
class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  uint64_t bits() { return random_(); }
  /// A random number from `least` to `most`, both included.
  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(random_() % (most - least + 1)); }
  bool one_in(int64_t cases) { return between(1, cases) == 1; }

 private:
  std::mt19937_64 random_;
};

}  // namespace ipusim::replay
