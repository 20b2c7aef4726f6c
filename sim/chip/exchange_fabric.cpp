#include "sim/chip/exchange_fabric.hpp"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "sim/blocks/pattern.hpp"
#include "sim/chip/exchange_port_model.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::sim {

ExchangeFabric::ExchangeFabric(const sc_core::sc_module_name& name, const Machine& machine, ChipId chip)
    : sc_module(name), external("external", machine, chip), machine_(machine), chip_(chip) {
  dma.register_b_transport(this, &ExchangeFabric::forward_dma);
  tiles.register_invalidate_direct_mem_ptr(this, &ExchangeFabric::invalidate_dmi);
}

void ExchangeFabric::attach(blocks::Replacements& replacements, TileId tile) {
  if (auto* block = replacements.block(chip_, tile, make_exchange_port_model)) rtl_ports_.emplace(tile, *block);
}

void ExchangeFabric::connect(uint32_t count) {
  ports_.assign(count, {});
  arenas_[bank_].reset();
  for (uint32_t tile = 0; tile < count; ++tile)
    ports_[tile].connect(*tiles[static_cast<int>(tile)], machine_.tile.memory);
  for (auto& [tile, port] : rtl_ports_) {
    if (tile.value < count) ports_[tile.value].rtl = &port;
  }
  all_direct_ = std::ranges::all_of(ports_, &ExchangePort::direct);
}

std::vector<ExternalTransfers::Party> ExchangeFabric::time_on_chip(const ExchangeSchedule& schedule,
                                                                   std::span<Participant> participants,
                                                                   Cycles release) {
  for (size_t i = 0; i < participants.size(); ++i) participants[i].end = release + schedule.ends[i];
  std::vector<ExternalTransfers::Party> parties;
  parties.reserve(schedule.external.size());
  for (const uint32_t position : schedule.external) {
    Participant& participant = participants[position];
    parties.push_back({participant.tile, ports_[participant.tile.value], participant.end});
  }
  return parties;
}

void ExchangeFabric::post_link_messages(std::span<Participant> participants, Cycles release, uint64_t group) {
  external.post_link_messages(time_on_chip(schedule_for(participants, release), participants, release), group);
}

ExchangeFabric::Outcome ExchangeFabric::exchange(std::span<Participant> participants, Cycles release, uint64_t group) {
  const ExchangeSchedule& schedule = schedule_for(participants, release);
  Outcome outcome = external.run(time_on_chip(schedule, participants, release), group);
  if (outcome.blocked) return outcome;
  if (group != 0) external.links->forget(chip_);
  bank_ = 1 - bank_;
  arenas_[bank_].reset();
  outcome.received_bytes += schedule.received_bytes;
  return outcome;
}

const ExchangeSchedule& ExchangeFabric::schedule_for(std::span<const Participant> participants, Cycles release) {
  // This also shows that every receive has its message.
  const ExchangeSchedule& modelled = cached_schedule(participants, {});
  if (rtl_ports_.empty()) return modelled;
  Durations durations(participants.size());
  bool as_modelled = true;
  for (size_t i = 0; i < participants.size(); ++i) {
    ExchangePort& port = ports_[participants[i].tile.value];
    if (port.rtl == nullptr) continue;
    port.rtl->set_cycle(release);
    durations[i] = port.time_in_rtl(ports_, bank_);
    auto duration = durations[i].begin();
    for_each_descriptor(port.list(), [&](const isa::Descriptor& descriptor) {
      as_modelled &= *duration++ == descriptor_cycles(machine_, descriptor) || !isa::stays_on_chip(descriptor.kind);
    });
  }
  return as_modelled ? modelled : cached_schedule(participants, durations);
}

const ExchangeSchedule& ExchangeFabric::cached_schedule(std::span<const Participant> participants,
                                                        const Durations& durations) {
  std::vector<uint64_t> identity;
  identity.reserve(2 * participants.size());
  for (const Participant& participant : participants) {
    identity.push_back(participant.tile.value);
    identity.push_back(participant.list_hash);
  }
  for (const std::vector<Cycles>& list : durations) {
    for (const Cycles duration : list) identity.push_back(duration.value);
  }
  const uint64_t key = XXH3_64bits(identity.data(), identity.size() * sizeof(uint64_t));
  if (const auto known = schedules_.find(key); known != schedules_.end()) return known->second;

  // A program that keeps rewriting its lists must not grow the cache for ever.
  constexpr size_t max_lists = 1 << 23;
  constexpr size_t entry_overhead = 16;
  scheduled_lists_ += participants.size() + entry_overhead;
  if (scheduled_lists_ > max_lists) {
    schedules_.clear();
    scheduled_lists_ = 0;
  }
  std::vector<ExchangeList> lists;
  lists.reserve(participants.size());
  for (const Participant& participant : participants) {
    lists.push_back({participant.tile, ports_[participant.tile.value].list()});
    if (!durations.empty()) lists.back().durations = durations[lists.size() - 1];
  }
  return schedules_.emplace(key, schedule_exchange(machine_, lists)).first->second;
}

void ExchangeFabric::forward_dma(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) {
  const uint64_t tile = payload.get_address() >> 32;
  if (tile >= tiles.size()) return payload.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
  payload.set_address(payload.get_address() & 0xffffffff);
  tiles[static_cast<int>(tile)]->b_transport(payload, delay);
}

void ExchangeFabric::invalidate_dmi(int tile, sc_dt::uint64 /*first*/, sc_dt::uint64 /*last*/) {
  if (tile >= std::ssize(ports_)) return;
  ports_[tile].drop_dmi();
  all_direct_ = false;
}

}  // namespace ipusim::sim
