#include "sim/chip/exchange_fabric.hpp"

#include <xxhash.h>

#include <algorithm>
#include <map>
#include <utility>

#include "sim/chip/pattern.hpp"
#include "sim/transaction.hpp"
#include "spec/timing.hpp"

namespace ipusim::sim {

ExchangeFabric::ExchangeFabric(const sc_core::sc_module_name& name, const Machine& machine, ChipId chip)
    : sc_module(name), machine_(machine), chip_(chip) {
  dma.register_b_transport(this, &ExchangeFabric::forward_dma);
  tiles.register_invalidate_direct_mem_ptr(this, &ExchangeFabric::invalidate_dmi);
}

void ExchangeFabric::connect(uint32_t count) {
  ports_.assign(count, {});
  for (uint32_t tile = 0; tile < count; ++tile)
    ports_[tile].connect(*tiles[static_cast<int>(tile)], machine_.tile.memory);
  all_direct_ = std::ranges::all_of(ports_, &ExchangePort::direct);
}

ExchangeFabric::Outcome ExchangeFabric::exchange(std::span<Participant> participants, Cycles release) {
  const ExchangeSchedule& schedule = schedule_for(participants);
  for (size_t i = 0; i < participants.size(); ++i) participants[i].end = release + schedule.ends[i];
  const bool external = !schedule.external.empty();
  if (external && !transfer_streams(participants, schedule.external)) return {.blocked = true};
  bank_ = 1 - bank_;
  return {.used_host = external, .received_bytes = schedule.received_bytes};
}

const ExchangeSchedule& ExchangeFabric::schedule_for(std::span<const Participant> participants) {
  std::vector<uint64_t> identity;
  identity.reserve(2 * participants.size());
  for (const Participant& participant : participants) {
    identity.push_back(participant.tile.value);
    identity.push_back(participant.list_hash);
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
  }
  return schedules_.emplace(key, schedule_exchange(machine_, lists)).first->second;
}

bool ExchangeFabric::transfer_streams(std::span<Participant> participants, std::span<const uint32_t> positions) {
  struct Use {
    StreamItem item;
    TileId first_tile;
    Cycles time;
  };
  std::map<uint32_t, Use> uses;
  const auto each_transfer = [&](auto visit) {
    for (const uint32_t position : positions) {
      Participant& participant = participants[position];
      for_each_descriptor(ports_[participant.tile.value].list(), [&](const isa::Descriptor& descriptor) {
        if (!isa::stays_on_chip(descriptor.kind)) visit(participant, descriptor);
      });
    }
  };

  // A tile puts its output on the fabric before the link can take it, and takes its input after the link brings it.
  each_transfer([&](Participant& participant, const isa::Descriptor& descriptor) {
    const bool to_host = descriptor.kind == isa::DescriptorKind::stream_write;
    if (to_host) participant.end += port_cycles(machine_, descriptor.pattern);
    Use& use =
        uses.try_emplace(descriptor.peer, Use{{chip_, descriptor.peer, to_host}, participant.tile}).first->second;
    use.time = std::max(use.time, participant.end);
    ports_[participant.tile.value].inbound.clear();
  });
  for (const auto& [stream, use] : uses) {
    try {
      if (!stream_control->open(use.item)) return false;
    } catch (Trap& trap) {
      trap.fault.tile = use.first_tile;
      throw;
    }
  }

  const Participant* previous = nullptr;
  size_t next_outbound = 0;
  each_transfer([&](Participant& participant, const isa::Descriptor& descriptor) {
    if (std::exchange(previous, &participant) != &participant) next_outbound = 0;
    ExchangePort& port = ports_[participant.tile.value];
    const auto bytes = static_cast<size_t>(descriptor.pattern.bytes());
    const uint64_t address = StreamControl::address_of(chip_, descriptor.peer, descriptor.index);
    const bool moved = descriptor.kind == isa::DescriptorKind::stream_write
                           ? tlm_write(stream_data[0], address, {port.outbound[next_outbound++], bytes})
                           : tlm_read(stream_data[0], address, port.inbound.append(bytes));
    if (!moved)
      throw Trap(Fault{FaultCause::bad_stream, descriptor.peer, descriptor.index + bytes, chip_, participant.tile});
  });

  for (auto& [stream, use] : uses) use.time = stream_control->close(use.item, use.time);
  each_transfer([&](Participant& participant, const isa::Descriptor& descriptor) {
    participant.end = std::max(participant.end, uses.at(descriptor.peer).time);
    if (isa::writes_tile(descriptor.kind)) participant.end += port_cycles(machine_, descriptor.pattern);
  });
  return true;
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
