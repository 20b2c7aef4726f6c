// This walks down the sequence's suffix tree without building it: the places of each token grow into equal stretches
// for as long as they agree, and are then divided by the token that follows.

#include "compiler/passes/repeats.hpp"

#include <algorithm>
#include <map>

namespace ipusim::compiler {
namespace {

/// Whether the sequence has one and the same token at this distance from every start.
bool agree_at(std::span<const uint32_t> tokens, const std::vector<uint32_t>& starts, int64_t distance) {
  if (starts.front() + distance < 0 || starts.back() + distance >= std::ssize(tokens)) return false;
  const uint32_t token = tokens[starts.front() + distance];
  return std::ranges::all_of(starts, [&](uint32_t start) { return tokens[start + distance] == token; });
}

void grow(std::span<const uint32_t> tokens, Repeat& repeat) {
  const std::vector<uint32_t>& starts = repeat.starts;
  uint32_t gap = ~0U;
  for (size_t i = 1; i < starts.size(); ++i) gap = std::min(gap, starts[i] - starts[i - 1]);
  while (repeat.length < gap && agree_at(tokens, starts, repeat.length)) ++repeat.length;
  while (repeat.slack < gap && agree_at(tokens, starts, repeat.length + repeat.slack)) ++repeat.slack;
}

/// Adds the repeats that are one token longer to `pending`.
void divide(std::span<const uint32_t> tokens, const Repeat& repeat, std::vector<Repeat>& pending) {
  std::map<uint32_t, std::vector<uint32_t>> by_token;
  for (const uint32_t start : repeat.starts) {
    if (start + repeat.length >= tokens.size()) continue;
    std::vector<uint32_t>& starts = by_token[tokens[start + repeat.length]];
    if (starts.empty() || start > starts.back() + repeat.length) starts.push_back(start);
  }
  for (auto& [token, starts] : by_token) {
    // Stretches that all follow the same token are found again from that token.
    if (starts.size() < 2 || agree_at(tokens, starts, -1)) continue;
    grow(tokens, pending.emplace_back(Repeat{std::move(starts), repeat.length + 1}));
  }
}

}  // namespace

std::vector<Repeat> find_repeats(std::span<const uint32_t> tokens) {
  std::map<uint32_t, Repeat> by_token;
  for (uint32_t start = 0; start < tokens.size(); ++start) by_token[tokens[start]].starts.push_back(start);
  // For each position, the number of stretches of the latest repeat that was grown from a token and has it in its
  // first.
  std::vector<size_t> covered(tokens.size());
  std::vector<Repeat> repeats;
  std::vector<Repeat> pending;
  for (auto& [token, seed] : by_token) {
    if (seed.starts.size() < 2 || covered[seed.starts[0]] == seed.starts.size()) continue;
    while (agree_at(tokens, seed.starts, -1)) {
      for (uint32_t& start : seed.starts) --start;
    }
    grow(tokens, seed);
    std::fill_n(covered.begin() + seed.starts[0], seed.length + seed.slack, seed.starts.size());
    for (pending.push_back(std::move(seed)); !pending.empty();) {
      Repeat& repeat = repeats.emplace_back(std::move(pending.back()));
      pending.pop_back();
      divide(tokens, repeat, pending);
    }
  }
  return repeats;
}

}  // namespace ipusim::compiler
