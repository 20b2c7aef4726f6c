#pragma once

#include "sim/chip/barrier.hpp"
#include "sim/rtl/transactions.hpp"
#include "tools/replay/dice.hpp"

namespace ipusim::replay {

/// Requests that a chip could make, with more corner cases than a program has.
class RandomRequests : Dice {
 public:
  RandomRequests(const Machine& machine, uint32_t seed) : Dice(seed), machine_(machine) {}

  void fill(rtl::SyncRequest& request);
  /// Leaves the request's `read` unset.
  void fill(rtl::ExchangeRequest& request);
  void fill(rtl::AmpRequest& request);
  void fill(rtl::VectorRequest& request);

 private:
  /// The bits of random reals. `scale` is their usual exponent, in 256ths of the format's range of exponents.
  std::vector<uint32_t> numbers(size_t count, const NumberFormat& format, int64_t scale);

  const Machine& machine_;

  sim::Barrier barrier_;
  uint32_t tiles_ = 0;
  uint32_t io_tiles_ = 0;
  std::vector<TileId> released_;
  Cycles release_;
};

}  // namespace ipusim::replay
