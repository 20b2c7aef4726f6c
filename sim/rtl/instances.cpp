#include "sim/rtl/instances.hpp"

#include <algorithm>
#include <set>

#include "sim/rtl/axi_instance.hpp"
#include "sim/rtl/block_instance.hpp"
#include "sim/rtl/warnings.hpp"
#include "support/files.hpp"

namespace ipusim::rtl {
namespace {

template <size_t... numbers>
constexpr auto makers_of(std::index_sequence<numbers...> /*numbers*/) {
  return std::array{&new_block<numbers>...};
}

/// There is one for each row of `replaceable_blocks`.
constexpr auto block_makers = makers_of(std::make_index_sequence<replaceable_blocks.size()>());

}  // namespace

Instances::Instances(const Machine& machine) : machine_(machine) {
  const RtlSetup& setup = machine.setup.rtl;
  for (const std::string& folder : {setup.waves, setup.record}) {
    if (folder.empty()) continue;
    setup.any() ? make_folder(folder)
                : warn_once(folder, fmt::format("nothing is written to {}, because no block is RTL", folder));
  }
  for (const ReplaceableBlock& block : replaceable_blocks) {
    const RtlSetup::Block& chosen = setup.*block.setup;
    const std::string& design = chosen.plugin.empty() ? chosen.bridge : chosen.plugin;
    if (chosen.mode != RtlSetup::none || design.empty()) continue;
    warn_once(design, fmt::format("{} is not used, because rtl.{} is none; set that to lockstep or replace", design,
                                  block.name));
  }
}

Instances::~Instances() {
  try {
    finish();
  } catch (const InputError& error) {
    fmt::print(stderr, "error: {}\n", error.what());
  }
}

BenchOptions Instances::options_for(const Site& site) const {
  const std::filesystem::path waves = machine_.setup.rtl.waves;
  return {waves.empty() ? "" : waves / (site.stem() + ".fst")};
}

void Instances::keep(std::unique_ptr<Instance> instance) {
  const std::string& block = instance->site().block;
  if (const std::string& bridge = instance->source().bridge; !bridge.empty() && !bridges_.insert(bridge).second)
    throw InputError("rtl.{}: two instances would use the socket {}; put {{chip}} and {{tile}} in its name", block,
                     bridge);
  if (std::ranges::none_of(all_, [&](const auto& other) { return other->site().block == block; })) instance->check();
  all_.push_back(std::move(instance));
}

std::any Instances::make_block(std::string_view name, ChipId chip, std::optional<TileId> tile, const std::any& model) {
  const size_t number = block_number(name);
  if ((machine_.setup.rtl.*replaceable_blocks.at(number).setup).mode == RtlSetup::none) return {};
  const Site site{std::string(name), chip, tile, all_.size()};
  NewBlock made = block_makers[number](machine_, site, options_for(site), model);
  keep(std::move(made.instance));
  return made.block;
}

blocks::Peripheral* Instances::make_attachment(const RtlSetup::Attachment& setup, const Site& site) {
  if (!setup.exists()) return nullptr;
  auto instance = std::make_unique<AxiInstance>(machine_, setup, site, options_for(site));
  blocks::Peripheral* const device = instance.get();
  keep(std::move(instance));
  return device;
}

blocks::Processor* Instances::processor(TilePlace place) {
  const std::any found = make_block("core", place.chip, place.tile, {});
  return found.has_value() ? std::any_cast<blocks::Processor*>(found) : nullptr;
}

blocks::Peripheral* Instances::peripheral(TilePlace place) {
  return make_attachment(machine_.setup.rtl.peripheral, {"peripheral", place.chip, place.tile, all_.size()});
}

blocks::MappedDevice* Instances::streaming_memory(ChipId chip) {
  return make_attachment(machine_.setup.rtl.streaming_memory, {"streaming_memory", chip, std::nullopt, all_.size()});
}

std::vector<TileId> Instances::tiles_of(ChipId chip) const {
  const RtlSetup& setup = machine_.setup.rtl;
  std::set<TileId> tiles;
  for (int64_t tile = 0; tile < setup.first_tiles; ++tile) tiles.emplace(tile);
  for (const TilePlace place : setup.listed_tiles) {
    if (place.chip == chip) tiles.insert(place.tile);
  }
  return {tiles.begin(), tiles.end()};
}

std::map<std::string, RtlCounts> Instances::counts() const {
  std::map<std::string, RtlCounts> sums;
  for (const auto& instance : all_) {
    RtlCounts& sum = sums[instance->site().block];
    sum.clock_cycles += instance->counts().clock_cycles;
    sum.transactions += instance->counts().transactions;
    sum.mismatches += instance->counts().mismatches;
    sum.left_to_model += instance->counts().left_to_model;
  }
  return sums;
}

std::string Instances::error(uint64_t value) const { return all_.at(value)->error(); }

void Instances::finish() {
  for (const auto& instance : all_) instance->finish();
}

void Instances::forget() {
  for (const auto& instance : all_) instance->forget();
}

}  // namespace ipusim::rtl
