#pragma once

#include "sim/rtl/bench.hpp"

namespace ipusim::rtl {

/// A valid and a ready, one of which is the design's input.
class Handshake {
 public:
  enum Direction { into_design, out_of_design };

  /// The pins are NAME_valid and NAME_ready.
  Handshake(Bench& bench, const std::string& name, Direction direction)
      : bench_(bench),
        direction_(direction),
        ours_(bench.input(name + (direction == into_design ? "_valid" : "_ready"), 1)),
        theirs_(bench.output(name + (direction == into_design ? "_ready" : "_valid"), 1)) {}

  /// Before settling. The bench may hold back a ready, or a valid that is not yet up.
  void offer(bool willing) {
    ours_.set(willing && (held_ || !bench_.stall()) ? 1 : 0);
    held_ = direction_ == into_design && ours_.high();
  }
  /// After settling, once: whether a beat passes at this clock's edge.
  bool passes() {
    const bool passing = ours_.high() && theirs_.high();
    held_ &= !passing;
    return passing;
  }
  /// The design's side.
  [[nodiscard]] bool offered() const { return theirs_.high(); }

  /// Gives the design a beat, whose data is on the pins, and returns the clocks that this took.
  int64_t send(std::string_view awaited) {
    bench_.progress(awaited);
    int64_t clocks = 0;
    for (bool passed = false; !passed; ++clocks) {
      offer(true);
      bench_.settle();
      passed = passes();
      bench_.tick();
    }
    offer(false);
    return clocks;
  }

 private:
  Bench& bench_;
  Direction direction_;
  Pin ours_, theirs_;
  bool held_ = false;
};

}  // namespace ipusim::rtl
