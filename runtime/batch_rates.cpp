#include "runtime/batch_rates.hpp"

#include <algorithm>
#include <limits>

#include "support/error.hpp"

namespace ipusim {
namespace {

int64_t latest_of(const std::vector<StreamTimes>& streams, size_t batch, int64_t StreamItemTimes::*moment) {
  int64_t latest = 0;
  for (const StreamTimes& items : streams) latest = std::max(latest, items[batch].*moment);
  return latest;
}

/// When a batch would have had to start on the host link to reach the tiles just in time.
int64_t start_of_batch(const std::vector<StreamTimes>& inputs, const std::vector<StreamTimes>& outputs, size_t batch) {
  if (inputs.empty()) return batch == 0 ? 0 : latest_of(outputs, batch - 1, &StreamItemTimes::at_tiles);
  int64_t start = std::numeric_limits<int64_t>::max();
  for (const StreamTimes& items : inputs)
    start = std::min(start, items[batch].at_tiles - (items[batch].end - items[batch].begin));
  return start;
}

}  // namespace

BatchRates batch_rates(const std::vector<StreamTimes>& inputs, const std::vector<StreamTimes>& outputs) {
  if (outputs.empty() || outputs[0].empty()) throw InputError("batches cannot be timed without an output");
  const size_t batches = outputs[0].size();
  const auto is_uneven = [&](const StreamTimes& items) { return items.size() != batches; };
  if (std::ranges::any_of(inputs, is_uneven) || std::ranges::any_of(outputs, is_uneven))
    throw InputError("batches can be timed only if each has one item of every input and output");

  // Every stage is busy until the last batch enters. The first batch to leave after that has still seen no gap.
  size_t last = 0;
  int64_t last_taken = std::numeric_limits<int64_t>::max();
  for (const StreamTimes& items : inputs) last_taken = std::min(last_taken, items.back().at_tiles);
  while (last + 1 < batches && latest_of(outputs, last, &StreamItemTimes::at_tiles) <= last_taken) ++last;

  const auto finish = [&](size_t batch) { return latest_of(outputs, batch, &StreamItemTimes::end); };
  const size_t intervals = std::max<size_t>(last, 1);
  const int64_t span = batches == 1 ? finish(0) : finish(intervals) - finish(0);
  return {.period = static_cast<double>(span) / static_cast<double>(intervals),
          .latency = static_cast<double>(finish(last) - start_of_batch(inputs, outputs, last)),
          .steady = last > 0};
}

}  // namespace ipusim
