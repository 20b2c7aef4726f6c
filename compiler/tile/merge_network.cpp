#include "compiler/tile/merge_network.hpp"

#include <algorithm>
#include <bit>

#include "spec/program_abi.hpp"

namespace ipusim::compiler {
namespace {

struct MergeShare {
  int64_t items;
  int64_t issues;
};

/// The items that each worker writes. Whole merges may share them out less evenly, but need no search for their start.
MergeShare share_of_merges(const Merges& merges, int64_t workers) {
  // The vertex's instructions: to start, for each merge, for each step of a search, and for each item.
  constexpr int64_t start_issues = 42;
  constexpr int64_t merge_issues = 26;
  constexpr int64_t search_issues = 25;
  constexpr int64_t item_issues = 10;
  const int64_t search =
      search_issues * std::bit_width(static_cast<uint64_t>(std::min(merges.left_length, merges.right_length)));
  const int64_t each = ceil_div(merges.count, workers);
  const MergeShare whole{each * merges.kept, start_issues + each * (merge_issues + item_issues * merges.kept)};
  const int64_t items = ceil_div(merges.count * merges.kept, workers);
  const int64_t pieces = std::min(ceil_div(items, merges.kept) + 1, merges.count);
  const MergeShare even{items, start_issues + search + pieces * merge_issues + items * item_issues};
  return whole.issues <= even.issues ? whole : even;
}

/// Appends the rounds that merge the first `half` blocks of neighbouring groups of `span` sorted blocks. A block beyond
/// the last stands for items that are greater than all others, so a comparison with it would change nothing.
void add_odd_even_merges(int64_t blocks, int64_t span, int64_t half, std::vector<std::vector<MergeSplit>>& rounds) {
  for (int64_t distance = half; distance > 0; distance /= 2) {
    std::vector<MergeSplit>& round = rounds.emplace_back();
    for (int64_t group = 0; group + span < blocks; group += 2 * span) {
      const auto block_of = [&](int64_t place) { return group + (place < half ? place : span + place - half); };
      for (int64_t first = distance % half; first + distance < 2 * half; first += 2 * distance) {
        for (int64_t place = first; place < first + distance && block_of(place + distance) < blocks; ++place) {
          const auto low = static_cast<uint32_t>(block_of(place));
          const auto high = static_cast<uint32_t>(block_of(place + distance));
          round.insert(round.end(), {{low, high}, {high, low}});
        }
      }
    }
  }
}

int64_t merged_half(int64_t span, int64_t wanted) {
  return std::min(span, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(wanted))));
}

}  // namespace

int64_t Merges::cycles(const Machine& machine) const {
  return machine.tile.workers * share_of_merges(*this, machine.tile.workers).issues;
}

Vertex Merges::vertex(const Machine& machine, TileId tile, Place left, Place right, Place result) const {
  const auto word = [](int64_t value) { return static_cast<uint32_t>(value); };
  const int64_t share = share_of_merges(*this, machine.tile.workers).items;
  Vertex vertex{tile, "merge_runs", word(ceil_div(count * kept, share))};
  vertex.append(abi::MergeRuns{.share = word(share),
                               .count = word(count * kept),
                               .skipped = word(skipped),
                               .kept = word(kept),
                               .left_length = word(left_length),
                               .right_length = word(right_length)});
  vertex.refer(offsetof(abi::MergeRuns, left), left);
  vertex.refer(offsetof(abi::MergeRuns, right), right);
  vertex.refer(offsetof(abi::MergeRuns, result), result);
  return vertex;
}

std::vector<std::vector<LocalMerges>> merge_levels(int64_t rows, int64_t length, int64_t k) {
  // Each row has `runs` runs of `run` items, and then one of `rest`. They are stored [runs][rows][run], [rows][rest].
  // Items carry their positions, so any two runs of a row may be merged, and the first half is paired with the second.
  std::vector<std::vector<LocalMerges>> levels;
  int64_t runs = length;
  int64_t run = 1;
  int64_t rest = 0;
  while (runs + std::min<int64_t>(rest, 1) > 1) {
    std::vector<LocalMerges>& level = levels.emplace_back();
    const int64_t pairs = runs / 2;
    const int64_t odd = runs % 2 * run;
    const int64_t merged = std::min(2 * run, k);
    const int64_t merged_rest = std::min(odd + rest, k);
    if (pairs > 0) level.push_back({{pairs * rows, run, run, merged}, 0, pairs * rows * run, 0});
    if (merged_rest > 0)
      level.push_back(
          {{rows, odd, rest, merged_rest}, 2 * pairs * rows * run, runs * rows * run, pairs * rows * merged});
    runs = pairs;
    run = merged;
    rest = merged_rest;
  }
  return levels;
}

std::vector<std::vector<MergeSplit>> merge_rounds(int64_t blocks, int64_t wanted) {
  std::vector<std::vector<MergeSplit>> rounds;
  for (int64_t span = 1; span < blocks; span *= 2) add_odd_even_merges(blocks, span, merged_half(span, wanted), rounds);
  std::vector<bool> needed(blocks);
  std::fill_n(needed.begin(), wanted, true);
  for (size_t i = rounds.size(); i-- > 0;) {
    std::erase_if(rounds[i], [&](const MergeSplit& step) { return !needed[step.block]; });
    for (const MergeSplit& step : rounds[i]) needed[step.other] = true;
  }
  std::erase_if(rounds, [](const std::vector<MergeSplit>& round) { return round.empty(); });
  return rounds;
}

int64_t merge_round_count(int64_t blocks, int64_t wanted) {
  int64_t count = 0;
  for (int64_t span = 1; span < blocks; span *= 2)
    count += std::bit_width(static_cast<uint64_t>(merged_half(span, wanted)));
  return count;
}

}  // namespace ipusim::compiler
