// The choice comes before planning, so it rests on estimates of code and cycles that need only each node's shapes.

#include "compiler/passes/choose_layers.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "compiler/graph/node_queries.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::compiler {
namespace {

/// A layer is shared only if that saves this part of a tile's memory.
constexpr double least_saving = 1.0 / 64;

/// The part that calls may add to a layer's cycles, if weights, values and unshared code would fill this part of
/// memory.
double tolerated_delay(double filled) {
  if (filled > 0.9) return std::numeric_limits<double>::infinity();
  return filled > 2.0 / 3 ? 1.0 / 16 : 1.0 / 64;
}

/// Bytes of a tile's commands: a vertex with a few messages, one message, and a call with its `rebase`.
constexpr double operation_bytes = 256;
constexpr double message_bytes = 20;
constexpr double call_bytes = 32;
/// A tile's share of a product is rarely smaller than this, since a block of weights takes as long to load.
constexpr double least_tile_macs = 8192;

/// What is left of repeats that overlap a chosen one is looked at again, up to so many times.
constexpr int max_rounds = 4;

class LayerChooser {
 public:
  LayerChooser(const Module& module, const OperationSequence& sequence, const Machine& machine, bool short_of_memory)
      : module_(module),
        sequence_(sequence),
        machine_(machine),
        tiles_(static_cast<double>(machine.chip.tiles)),
        memory_(static_cast<double>(machine.tile.memory)),
        superstep_cycles_(
            static_cast<double>(sync_latency(machine, machine.chip.tiles).value + 2 * machine.exchange.base_cycles)),
        live_(sequence.operations.size() + 1),
        taken_(sequence.operations.size()) {
    for (const NodeId id : sequence.operations) add_estimates(id);
    std::partial_sum(live_.begin(), live_.end(), live_.begin());
    const double data = static_cast<double>(module.lasting_bytes()) + std::ranges::max(live_);
    tolerated_delay_ = tolerated_delay(short_of_memory ? 1 : (data / tiles_ + code_.back()) / memory_);
  }

  std::vector<RepeatedLayer> run() {
    std::vector<uint32_t> tokens = sequence_.tokens;
    for (int round = 0; round < max_rounds && choose_among(find_repeats(tokens)); ++round) {
      for (uint32_t position = 0; position < tokens.size(); ++position) {
        if (taken_[position]) tokens[position] = static_cast<uint32_t>(tokens.size()) + position;
      }
    }
    return std::move(layers_);
  }

 private:
  void add_estimates(NodeId id) {
    const Node& node = module_.nodes[id];
    const double macs = multiply_adds(module_, node);
    // The tiles of a product form a grid. Each takes pieces from a row and a column, and sends about as many.
    const double messages = 4 * std::sqrt(std::min(macs / least_tile_macs, tiles_));
    code_.push_back(code_.back() + operation_bytes + messages * message_bytes);
    const bool halves = macs > 0 && module_.nodes[node.inputs[0]].type.type == DataType::float16;
    const auto rate = static_cast<double>(halves ? machine_.matrix.macs_f16 : machine_.matrix.macs_f32);
    cycles_.push_back(cycles_.back() + copy_cycles(id) + macs / tiles_ / rate);
    if (sequence_.last_uses[id] <= sequence_.positions[id]) return;
    live_[sequence_.positions[id] + 1] += bytes_of(id);
    live_[sequence_.last_uses[id] + 1] -= bytes_of(id);
  }

  [[nodiscard]] double bytes_of(NodeId id) const { return static_cast<double>(module_.nodes[id].type.bytes()); }
  [[nodiscard]] double copy_cycles(NodeId id) const {
    return superstep_cycles_ + bytes_of(id) / tiles_ / static_cast<double>(machine_.exchange.bytes_per_cycle);
  }

  /// The bytes of a tile's commands that sharing saves, if no value has to be copied.
  [[nodiscard]] double code_saved(const std::vector<uint32_t>& starts, uint32_t length) const {
    const auto calls = static_cast<double>(starts.size());
    return (calls - 1) * (code_[starts[0] + length] - code_[starts[0]]) - calls * call_bytes;
  }

  [[nodiscard]] bool pays(const RepeatedLayer& layer) const {
    const uint32_t first = layer.starts[0];
    const auto calls = static_cast<double>(layer.starts.size());
    double saved = code_saved(layer.starts, layer.length);
    double delay = 0;
    const auto copy = [&](NodeId id, bool in_every_call) {
      saved -= bytes_of(id) / tiles_ + (in_every_call ? calls * 2 * message_bytes : 0);
      delay += copy_cycles(id);
    };
    std::vector<bool> fed(layer.operands.size());
    for (const RepeatedLayer::Result& result : layer.results) {
      copy(sequence_.operations[first + result.position], !result.feeds);
      if (result.feeds) fed[*result.feeds] = true;
    }
    for (size_t index = 0; index < fed.size(); ++index) {
      const RepeatedLayer::Operand& operand = layer.operands[index];
      if (operand.passing == RepeatedLayer::Operand::Passing::copied && !fed[index]) copy(operand.nodes[0], true);
    }
    return saved >= least_saving * memory_ &&
           delay <= tolerated_delay_ * (cycles_[first + layer.length] - cycles_[first]);
  }

  /// Moves the stretches, within their slack, to where the fewest bytes pass from one to the next.
  void slide(Repeat& repeat) const {
    const auto earliest = live_.begin() + repeat.starts[1];
    const auto shift = static_cast<uint32_t>(std::min_element(earliest, earliest + repeat.slack + 1) - earliest);
    for (uint32_t& start : repeat.starts) start += shift;
  }

  /// Takes the repeats that save the most first. Returns whether it has taken any.
  bool choose_among(std::vector<Repeat> repeats) {
    const auto saving = [&](const Repeat& repeat) { return code_saved(repeat.starts, repeat.length); };
    std::erase_if(repeats, [&](const Repeat& repeat) { return saving(repeat) < least_saving * memory_; });
    std::ranges::stable_sort(repeats, std::greater(), saving);
    const size_t earlier = layers_.size();
    for (Repeat& repeat : repeats) {
      slide(repeat);
      const auto overlaps = [&](uint32_t start) {
        return std::any_of(taken_.begin() + start, taken_.begin() + start + repeat.length, std::identity());
      };
      if (std::ranges::any_of(repeat.starts, overlaps)) continue;
      RepeatedLayer layer = layer_of(module_, sequence_, repeat);
      if (!pays(layer)) continue;
      for (const uint32_t start : layer.starts) std::fill_n(taken_.begin() + start, layer.length, true);
      layers_.push_back(std::move(layer));
    }
    return layers_.size() > earlier;
  }

  const Module& module_;
  const OperationSequence& sequence_;
  const Machine& machine_;
  double tiles_;
  double memory_;
  double superstep_cycles_;
  /// By position: a tile's bytes of commands and the cycles before it, and the bytes of the values live just before it.
  std::vector<double> code_ = {0};
  std::vector<double> cycles_ = {0};
  std::vector<double> live_;
  double tolerated_delay_ = 0;
  std::vector<bool> taken_;
  std::vector<RepeatedLayer> layers_;
};

}  // namespace

std::vector<RepeatedLayer> choose_layers(const Module& module, const OperationSequence& sequence,
                                         const Machine& machine, bool short_of_memory) {
  return LayerChooser(module, sequence, machine, short_of_memory).run();
}

}  // namespace ipusim::compiler
