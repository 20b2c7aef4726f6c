#pragma once

#include <random>

#include "sim/chip/barrier.hpp"
#include "sim/rtl/transactions.hpp"

namespace ipusim::replay {

/// Requests that a chip could make, with more corner cases than a program has.
/// A seed gives the same requests on any host.
class RandomRequests {
 public:
  RandomRequests(const Machine& machine, uint32_t seed) : machine_(machine), random_(seed) {}

  void fill(rtl::SyncRequest& request);
  /// Leaves the request's `read` unset.
  void fill(rtl::ExchangeRequest& request);
  void fill(rtl::AmpRequest& request);

 private:
  /// A random number from `least` to `most`, both included.
  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(random_() % (most - least + 1)); }
  bool one_in(int64_t cases) { return between(1, cases) == 1; }
  /// The bits of random reals. `scale` is their usual exponent, in 256ths of the format's range of exponents.
  std::vector<uint32_t> numbers(size_t count, const NumberFormat& format, int64_t scale);

  const Machine& machine_;
  std::mt19937_64 random_;

  sim::Barrier barrier_;
  uint32_t tiles_ = 0;
  uint32_t io_tiles_ = 0;
  std::vector<TileId> released_;
  Cycles release_;
};

}  // namespace ipusim::replay
