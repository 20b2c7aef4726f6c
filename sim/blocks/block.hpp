#pragma once

// A block is a part of a chip that RTL can replace. It is defined by its transactions: a request, whose type is the
// block's own, and a response. RTL plug-ins share these types with the simulator, so their layouts must not change.

#include <cstdint>
#include <vector>

#include "spec/units.hpp"

namespace ipusim::blocks {

/// Any block's answer. The comment on each request says what the two members mean for it.
struct Response {
  int64_t time = 0;
  std::vector<uint32_t> data;
};

/// Carries out requests: it is a block's model, or what drives the pins of its RTL.
template <typename Request>
class Transactor {
 public:
  virtual ~Transactor() = default;
  virtual Response transact(const Request& request) = 0;
};

/// What the simulator calls in place of a model. One thread at a time may use it.
template <typename Request>
class Block {
 public:
  virtual ~Block() = default;
  /// `cycle` is the chip's time, for error messages, waveforms and recordings. Throws sim::Trap.
  virtual Response transact(const Request& request, Cycles cycle) = 0;
  /// Tells the block that the model has done an operation that no request can express, so that reports can say so.
  virtual void leave_to_model() {}
};

}  // namespace ipusim::blocks
