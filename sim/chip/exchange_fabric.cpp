#include "sim/chip/exchange_fabric.hpp"

#include <algorithm>
#include <utility>

#include "sim/base/hash.hpp"
#include "sim/blocks/pattern.hpp"
#include "sim/chip/exchange_port_model.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::sim {

ExchangeFabric::ExchangeFabric(const sc_core::sc_module_name& name, const Machine& machine, ChipId chip,
                               ExchangePlans& plans, bool watched)
    : sc_module(name),
      external("external", machine, chip),
      machine_(machine),
      chip_(chip),
      plans_(plans),
      watched_(watched) {
  dma.register_b_transport(this, &ExchangeFabric::forward_dma);
  tiles.register_invalidate_direct_mem_ptr(this, &ExchangeFabric::invalidate_dmi);
}

void ExchangeFabric::attach(blocks::Replacements& replacements, TileId tile) {
  if (auto* block = replacements.block(chip_, tile, make_exchange_port_model)) rtl_ports_.emplace(tile, *block);
}

void ExchangeFabric::connect(std::span<Core* const> cores) {
  ports_.assign(cores.size(), {});
  arenas_[bank_].reset();
  for (Messages& messages : messages_) messages.sent.assign(cores.size(), {});
  for (size_t tile = 0; tile < cores.size(); ++tile)
    ports_[tile].connect(*tiles[static_cast<int>(tile)], cores[tile]->memory());
  for (auto& [tile, port] : rtl_ports_) {
    if (tile.value < cores.size()) ports_[tile.value].rtl = &port;
  }
  all_direct_ = std::ranges::all_of(ports_, &ExchangePort::direct);
  timing_only_ = cores.front()->memory().is_timing_only();
}

void ExchangeFabric::begin() {
  messages_[1 - bank_].close();
  // The key must not start at zero, where tile 0 with an empty list would leave it, as if that tile took no part.
  key_ = mix_into(~uint64_t{participants.size()}, watched_ || !rtl_ports_.empty() ? uint64_t{1} << 32 : 0);
  for (const Participant& participant : participants)
    key_ = mix_into(key_, participant.list_hash + participant.tile.value * 0xd1b54a32d192ed03);
  plan_ = plans_.find(key_);
}

std::vector<ExchangeList> ExchangeFabric::lists() {
  Arena::Cursor cursor = message_cursor();
  std::vector<ExchangeList> lists;
  lists.reserve(participants.size());
  for (const Participant& participant : participants) {
    try {
      lists.push_back({participant.tile, ports_[participant.tile.value].list(cursor)});
    } catch (Trap& trap) {
      trap.fault.tile = participant.tile;
      throw;
    }
  }
  return lists;
}

const ExchangePlan& ExchangeFabric::plan() {
  using enum ExchangePlan::Delivery;
  if (plan_ == nullptr) plan_ = plans_.find(key_);
  if (plan_ == nullptr)
    plan_ = plans_.add(key_, {machine_, lists(), watched_ || !rtl_ports_.empty() ? in_order : shared});
  return *plan_;
}

const ExchangeSchedule& ExchangeFabric::schedule_at(Cycles release) {
  // This also shows that every receive has its message.
  const ExchangePlan& modelled = plan();
  if (rtl_ports_.empty()) return modelled.schedule;
  std::vector<std::vector<Cycles>> durations(participants.size());
  bool as_modelled = true;
  for (size_t i = 0; i < participants.size(); ++i) {
    ExchangePort& port = ports_[participants[i].tile.value];
    if (port.rtl == nullptr) continue;
    port.rtl->set_cycle(release);
    durations[i] = port.time_in_rtl(modelled.regions_of(i), messages_[bank_]);
    auto duration = durations[i].begin();
    for_each_descriptor(port.list(), [&](const isa::Descriptor& descriptor) {
      as_modelled &= *duration++ == descriptor_cycles(machine_, descriptor) || !isa::stays_on_chip(descriptor.kind);
    });
  }
  if (as_modelled) return modelled.schedule;
  std::vector<ExchangeList> timed = lists();
  for (size_t i = 0; i < timed.size(); ++i) timed[i].durations = durations[i];
  return schedule_in_rtl_ = schedule_exchange(machine_, timed);
}

std::vector<ExternalTransfers::Party> ExchangeFabric::time_on_chip(Cycles release) {
  const ExchangeSchedule& schedule = schedule_at(release);
  ends_.resize(participants.size());
  for (size_t i = 0; i < ends_.size(); ++i) ends_[i] = release + schedule.ends[i];
  std::vector<ExternalTransfers::Party> parties;
  parties.reserve(schedule.external.size());
  for (const uint32_t position : schedule.external) {
    const TileId tile = participants[position].tile;
    parties.push_back({tile, ports_[tile.value], ends_[position]});
  }
  return parties;
}

void ExchangeFabric::post_link_messages(Cycles release, const ChipSet& group) {
  external.post_link_messages(time_on_chip(release), group);
}

ExchangeFabric::Outcome ExchangeFabric::exchange(Cycles release, bool is_system_sync) {
  Outcome outcome = external.run(time_on_chip(release), is_system_sync, timing_only_);
  if (outcome.blocked) return outcome;
  if (is_system_sync) external.links->forget(chip_);
  Messages& messages = messages_[bank_];
  const auto sends_known = [&](const Participant& one) { return messages.sent[one.tile.value].bytes != nullptr; };
  messages.any_known = !timing_only_ || std::ranges::any_of(participants, sends_known);
  messages.follow(plan_);
  bank_ = 1 - bank_;
  arenas_[bank_].reset();
  outcome.received_bytes += plan_->schedule.activity[Count::fabric_bytes];
  outcome.activity += plan_->schedule.activity;
  return outcome;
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
