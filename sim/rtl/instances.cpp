#include "sim/rtl/instances.hpp"

#include <algorithm>
#include <set>

#include "sim/rtl/axi_instance.hpp"
#include "sim/rtl/block_instance.hpp"
#include "sim/rtl/kinds.hpp"
#include "support/files.hpp"

namespace ipusim::rtl {

Instances::Instances(const Machine& machine) : machine_(machine) {
  const RtlSetup& setup = machine.setup.rtl;
  for (const std::string& folder : {setup.waves, setup.record}) {
    if (!folder.empty() && setup.any()) make_folder(folder);
  }
}

Instances::~Instances() {
  try {
    finish();
  } catch (const InputError& error) {
    fmt::print(stderr, "error: {}\n", error.what());
  }
}

template <typename Class, typename... Arguments>
Class* Instances::make(const std::string& block, ChipId chip, std::optional<TileId> tile,
                       const Arguments&... arguments) {
  const Site site{block, chip, tile, all_.size()};
  const std::filesystem::path waves = machine_.setup.rtl.waves;
  auto instance = std::make_unique<Class>(machine_, arguments..., site,
                                          BenchOptions{waves.empty() ? "" : waves / (site.stem() + ".fst")});
  if (std::ranges::none_of(all_, [&](const auto& other) { return other->site().block == block; })) instance->check();
  return static_cast<Class*>(all_.emplace_back(std::move(instance)).get());
}

template <typename Request>
Block<Request>* Instances::make_block(ChipId chip, std::optional<TileId> tile) {
  if (Kind<Request>::setup(machine_.setup.rtl).mode == RtlSetup::none) return nullptr;
  return make<BlockInstance<Request>>(Request::block, chip, tile);
}

Block<SyncRequest>* Instances::make_sync(ChipId chip) { return make_block<SyncRequest>(chip, std::nullopt); }

Block<ExchangeRequest>* Instances::make_exchange(TilePlace place) {
  return make_block<ExchangeRequest>(place.chip, place.tile);
}

Block<AmpRequest>* Instances::make_amp(TilePlace place) { return make_block<AmpRequest>(place.chip, place.tile); }

AxiInstance* Instances::make_peripheral(TilePlace place) {
  const RtlSetup::Attachment& setup = machine_.setup.rtl.peripheral;
  return setup.plugin.empty() ? nullptr : make<AxiInstance>("peripheral", place.chip, place.tile, setup);
}

AxiInstance* Instances::make_streaming_memory(ChipId chip) {
  const RtlSetup::Attachment& setup = machine_.setup.rtl.streaming_memory;
  return setup.plugin.empty() ? nullptr : make<AxiInstance>("streaming_memory", chip, std::nullopt, setup);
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
