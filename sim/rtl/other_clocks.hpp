#pragma once

#include <algorithm>
#include <vector>

#include "sim/rtl/pin.hpp"
#include "spec/units.hpp"

namespace ipusim::rtl {

/// The clocks of a design besides its main one. All rise together at the main clock's first rising edge.
class OtherClocks {
 public:
  /// The pin rises `edges` times in `periods` periods of the main clock.
  void add(const Pin& pin, int64_t edges, int64_t periods) { clocks_.push_back({pin, 2 * edges, periods}); }
  [[nodiscard]] bool empty() const { return clocks_.empty(); }
  /// How many periods of the main clock cover one of the slowest clock.
  [[nodiscard]] int64_t longest_period() const {
    int64_t periods = 1;
    for (const Clock& clock : clocks_) periods = std::max(periods, ceil_div(2 * clock.half_period, clock.main_period));
    return periods;
  }

  /// Makes the edges of one period of the main clock, from its rising edge on. After each instant at which any clock
  /// has changed, it calls `changed(part)`, with the part of the period that has gone.
  template <typename Changed>
  void run_period(const Pin& main, Changed changed) {
    // For this period, the main clock is one among the others.
    clocks_.push_back({main, 2, 1});
    while (true) {
      const Clock first = *std::ranges::min_element(clocks_, is_before);
      if (first.next >= first.main_period) break;
      for (Clock& clock : clocks_) {
        if (is_before(first, clock)) continue;
        clock.pin.set(clock.pin.high() ? 0 : 1);
        clock.next += clock.half_period;
      }
      changed(static_cast<double>(first.next) / static_cast<double>(first.main_period));
    }
    clocks_.pop_back();
    for (Clock& clock : clocks_) clock.next -= clock.main_period;
  }

 private:
  /// Each clock has a unit of time of its own, in which these are whole numbers.
  struct Clock {
    Pin pin;
    int64_t main_period, half_period;
    /// The time of its next edge, from the start of the main clock's period.
    int64_t next = 0;
  };

  static bool is_before(const Clock& a, const Clock& b) { return a.next * b.main_period < b.next * a.main_period; }

  std::vector<Clock> clocks_;
};

}  // namespace ipusim::rtl
