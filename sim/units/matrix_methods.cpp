#include "sim/units/matrix_methods.hpp"

namespace ipusim::sim {
namespace {

/// Lengthens the last run if this one carries straight on from it.
void add_run(std::vector<DepthRun>& runs, int64_t a_offset, int64_t b_row, int64_t count) {
  const DepthRun run{static_cast<size_t>(a_offset), static_cast<size_t>(b_row), static_cast<size_t>(count), false};
  if (!runs.empty()) {
    DepthRun& last = runs.back();
    if (!last.rounds && last.a_offset + last.count == run.a_offset && last.b_row + last.count == run.b_row) {
      last.count += run.count;
      return;
    }
  }
  runs.push_back(run);
}

}  // namespace

void list_depth_runs(const Machine& machine, const BlockedProduct& product, int64_t segment_stride, int64_t tap_stride,
                     std::vector<DepthRun>& runs) {
  const bool rounds =
      product.method != isa::MatrixMethod::whole && format_of(isa::form_of(product.precision).sums).is_narrow_float();
  WeightBlock block(machine, product.precision, product.method);
  // Blocks of one tap keep k ascending, so if they round nothing, their borders leave no trace.
  if (!rounds && block.taps == 1) block.channels = product.channels;

  runs.clear();
  for (int64_t segment = 0; segment < product.segments; ++segment) {
    for (int64_t first_tap = 0; first_tap < product.taps; first_tap += block.taps) {
      for (int64_t channel = 0; channel < product.channels; channel += block.channels) {
        for (int64_t tap = first_tap; tap < std::min(first_tap + block.taps, product.taps); ++tap) {
          add_run(runs, segment * segment_stride + tap * tap_stride + channel,
                  (segment * product.taps + tap) * product.channels + channel,
                  std::min(block.channels, product.channels - channel));
        }
        runs.back().rounds = rounds;
      }
    }
  }
  runs.back().rounds = false;
}

}  // namespace ipusim::sim
