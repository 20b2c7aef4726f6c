#include "sim/chip/external_transfers.hpp"

#include <set>

#include "sim/base/transaction.hpp"
#include "sim/base/trap.hpp"
#include "sim/blocks/pattern.hpp"
#include "spec/machine/timing.hpp"
#include "spec/machine/topology.hpp"

namespace ipusim::sim {
namespace {

using isa::DescriptorKind;

/// Streaming memory's key among the streams' numbers.
constexpr uint64_t streaming_memory = uint64_t{1} << 32;

uint64_t use_of(const isa::Descriptor& descriptor) {
  return isa::is_remote(descriptor.kind) ? streaming_memory : descriptor.peer;
}

tlm::tlm_command command_for(DescriptorKind kind) {
  return isa::writes_tile(kind) ? tlm::TLM_READ_COMMAND : tlm::TLM_WRITE_COMMAND;
}

/// What a descriptor that sends over the links asks for, whether or not such chips and tiles exist.
LinkMessage link_message(const isa::Descriptor& descriptor, ChipId chip, const ExternalTransfers::Party& party) {
  const uint32_t high = descriptor.peer >> 16, low = descriptor.peer & 0xffff;
  LinkMessage message{{chip, party.tile, ChipId{high}, TileId{low}, descriptor.index},
                      static_cast<uint32_t>(descriptor.pattern.bytes()),
                      party.end};
  if (descriptor.kind == DescriptorKind::link_scatter) message.tiles = static_cast<uint32_t>(descriptor.pattern.runs());
  if (descriptor.kind == DescriptorKind::link_broadcast) {
    message.route.to_tile = TileId{isa::every_tile};
    message.chips = low >= high ? low - high + 1 : 0;
  }
  return message;
}

/// Whether all its receivers exist, on chips of the sync group.
bool is_reachable(const Machine& machine, const LinkMessage& message, const ChipSet& group) {
  const LinkRoute& route = message.route;
  if (message.chips == 0 || route.to_chip.value + message.chips > max_chips) return false;
  for (uint32_t i = 0; i < message.chips; ++i) {
    if (!group[route.to_chip.value + i]) return false;
  }
  const bool to_all = route.to_tile.value == isa::every_tile && message.tiles == 1;
  return to_all || route.to_tile.value + message.tiles <= machine.chip.tiles;
}

}  // namespace

template <typename Visit>
void ExternalTransfers::each_transfer(std::span<const Party> parties, Visit visit) {
  for (const Party& party : parties) {
    size_t next = 0;
    size_t seen = 0;
    try {
      for_each_descriptor(party.port.list(), [&](const isa::Descriptor& descriptor) {
        const size_t number = seen++;
        if (isa::stays_on_chip(descriptor.kind)) return;
        Transfer transfer{party, descriptor, number,
                          isa::is_remote(descriptor.kind) ? party.port.outbound[next++] : nullptr};
        if (std::byte* data = isa::writes_tile(descriptor.kind) ? nullptr : party.port.outbound[next++])
          transfer.data = {data, static_cast<size_t>(descriptor.pattern.bytes())};
        visit(transfer);
      });
    } catch (Trap& trap) {
      trap.fault.tile = party.tile;
      throw;
    }
  }
}

void ExternalTransfers::post_link_messages(std::span<const Party> parties, const ChipSet& group) {
  each_transfer(parties, [&](const Transfer& transfer) {
    const isa::Descriptor& descriptor = transfer.descriptor;
    if (!isa::is_link(descriptor.kind) || isa::writes_tile(descriptor.kind)) return;
    LinkMessage message = link_message(descriptor, chip_, transfer.party);
    message.is_known = !transfer.data.empty();
    const auto addresses = is_reachable(machine_, message, group) ? links->post(message) : std::span<const uint64_t>();
    bool written = !addresses.empty();
    for (uint32_t part = 0; message.is_known && part < addresses.size(); ++part) {
      written &= tlm_write(link_data[0], addresses[part],
                           transfer.data.subspan(message.offset_of(part), message.part_bytes()));
    }
    if (!written) throw Trap(FaultCause::bad_link_message, descriptor.peer, descriptor.index);
  });
}

ExternalTransfers::Outcome ExternalTransfers::run(std::span<const Party> parties, bool is_system_sync,
                                                  bool timing_only) {
  Outcome outcome;
  std::map<uint64_t, Use> uses;
  for (const Party& party : parties) party.port.inbound.clear();
  // A tile puts its output on the fabric before that can leave the chip, and takes its input after that has arrived.
  each_transfer(parties, [&](const Transfer& transfer) {
    const isa::Descriptor& descriptor = transfer.descriptor;
    Cycles& end = transfer.party.end;
    if (isa::writes_tile(descriptor.kind)) transfer.party.port.inbound.expect(descriptor.pattern.bytes());
    if (isa::is_link(descriptor.kind)) {
      if (!is_system_sync) throw Trap(FaultCause::bad_link_message, descriptor.peer, descriptor.index);
      // Its port takes these after what came from its own chip.
      if (!isa::writes_tile(descriptor.kind)) return;
      if (transfer.party.port.rtl != nullptr) take_early_in_rtl(transfer);
      end += duration(transfer);
      return;
    }
    const bool sends = !isa::writes_tile(descriptor.kind);
    if (sends) end += duration(transfer);
    const auto [use, fresh] =
        uses.try_emplace(use_of(descriptor), Use{{chip_, descriptor.peer, sends, descriptor.rest_point}});
    use->second.time = std::max(use->second.time, end);
    if (isa::is_remote(descriptor.kind)) {
      use->second.bytes +=
          descriptor.pattern.runs() * round_up(descriptor.pattern.run, machine_.streaming_memory.burst_bytes);
    } else if (fresh && !outcome.blocked) {
      outcome.blocked = !streams->open(use->second.item);
    }
  });
  if (outcome.blocked) return outcome;

  const RemoteControl::Transfer posted(*remote[0]);
  each_transfer(parties, [&](const Transfer& transfer) {
    const DescriptorKind kind = transfer.descriptor.kind;
    const auto data = isa::writes_tile(kind) ? transfer.party.port.inbound.append(transfer.descriptor.pattern.bytes())
                                             : transfer.data;
    count(transfer, outcome.activity);
    bool is_known = true;
    if (isa::is_link(kind) && isa::writes_tile(kind)) {
      is_known = receive_message(transfer, data);
      outcome.received_bytes += std::ssize(data);
    } else if (isa::is_remote(kind)) {
      is_known = move_rows(transfer, data, timing_only);
    } else if (isa::is_stream(kind)) {
      is_known = move_stream(transfer, data, timing_only);
    }
    if (!is_known && isa::writes_tile(kind)) transfer.party.port.inbound.forget_last();
    if (RtlPort* rtl = transfer.party.port.rtl; rtl != nullptr && isa::writes_tile(kind)) {
      remote->complete();
      rtl->receive(transfer.number, transfer.descriptor, data);
    }
  });
  remote->complete();

  for (auto& [key, use] : uses)
    use.time = key == streaming_memory ? remote->book(chip_, use.bytes, use.time) : streams->close(use.item, use.time);
  each_transfer(parties, [&](const Transfer& transfer) {
    const isa::Descriptor& descriptor = transfer.descriptor;
    const bool link = isa::is_link(descriptor.kind);
    transfer.party.end = std::max(
        transfer.party.end, link ? links->finish_time(chip_, transfer.party.tile) : uses.at(use_of(descriptor)).time);
    if (!link && isa::writes_tile(descriptor.kind)) transfer.party.end += duration(transfer);
  });
  outcome.used_host = !uses.empty();
  if (const auto use = uses.find(streaming_memory); use != uses.end())
    outcome.activity[Count::streaming_memory_bytes] = use->second.bytes;
  return outcome;
}

void ExternalTransfers::count(const Transfer& transfer, Activity& activity) {
  const isa::Descriptor& descriptor = transfer.descriptor;
  const int64_t bytes = descriptor.pattern.bytes();
  activity[Count::sram_bytes] += bytes;
  if (isa::is_stream(descriptor.kind)) activity[Count::host_bytes] += bytes;
  if (!isa::is_link(descriptor.kind) || isa::writes_tile(descriptor.kind)) return;
  const LinkMessage message = link_message(descriptor, chip_, transfer.party);
  activity[Count::link_bytes] += bytes;
  activity[Count::link_byte_hops] += bytes * links_towards(message.route.to_chip, message.chips);
}

int64_t ExternalTransfers::links_towards(ChipId first, uint32_t chips) {
  const auto [known, is_new] = link_counts_.try_emplace({first, chips});
  if (!is_new) return known->second;
  std::set<std::pair<ChipId, ChipId>> crossed;
  for (ChipId to = first; to.value < first.value + chips; ++to.value) {
    for (ChipId at = chip_; at != to;) at = crossed.emplace(at, next_hop(machine_, at, to)).first->second;
  }
  return known->second = std::ssize(crossed);
}

Cycles ExternalTransfers::duration(const Transfer& transfer) const {
  const RtlPort* rtl = transfer.party.port.rtl;
  return rtl != nullptr ? rtl->duration(transfer.number) : port_cycles(machine_, transfer.descriptor.pattern);
}

/// RTL gives no time without the data, which for a link message is there already.
void ExternalTransfers::take_early_in_rtl(const Transfer& transfer) {
  std::vector<std::byte> message(transfer.descriptor.pattern.bytes());
  const Cycles end = transfer.party.end;
  receive_message(transfer, message);
  transfer.party.end = end;
  transfer.party.port.rtl->receive(transfer.number, transfer.descriptor, message);
}

bool ExternalTransfers::move_stream(const Transfer& transfer, std::span<std::byte> data, bool timing_only) {
  const isa::Descriptor& descriptor = transfer.descriptor;
  if (timing_only && !streams->has_values(chip_, descriptor.peer)) return false;
  if (data.empty()) throw Trap(FaultCause::unknown_value, descriptor.pattern.address);
  const uint64_t address = StreamControl::address_of(chip_, descriptor.peer, descriptor.index);
  if (!transact(*stream_data[0], command_for(descriptor.kind), address, data)) {
    throw Trap(FaultCause::bad_stream, descriptor.peer, descriptor.index + data.size());
  }
  return true;
}

bool ExternalTransfers::move_rows(const Transfer& transfer, std::span<std::byte> data, bool timing_only) {
  const isa::Descriptor& descriptor = transfer.descriptor;
  const bool reads = isa::writes_tile(descriptor.kind);
  if (transfer.rows == nullptr && reads) return false;
  if (transfer.rows == nullptr) throw Trap(FaultCause::unknown_value, descriptor.index);
  const uint32_t run = descriptor.pattern.run;
  bool is_known = !data.empty();
  for (int64_t i = 0; i < descriptor.pattern.runs(); ++i) {
    int32_t row = 0;
    std::memcpy(&row, transfer.rows + i * sizeof(row), sizeof(row));
    const uint64_t address = remote->locate(chip_, descriptor.peer, row, descriptor.offset, run);
    if (!is_known && !reads) remote->forget(address, run);
    is_known = is_known && transact(*remote_data[0], command_for(descriptor.kind), address, data.subspan(i * run, run));
    if (!is_known && !timing_only) throw Trap(FaultCause::unwritten_row, row, descriptor.peer);
  }
  return is_known;
}

bool ExternalTransfers::receive_message(const Transfer& transfer, std::span<std::byte> data) {
  const isa::Descriptor& descriptor = transfer.descriptor;
  const size_t bytes = descriptor.kind == DescriptorKind::link_gather ? descriptor.pattern.run : data.size();
  bool is_known = true;
  for (uint32_t peer = descriptor.peer; !data.empty(); ++peer, data = data.subspan(bytes)) {
    const LinkRoute route{ChipId{peer >> 16}, TileId{peer & 0xffff}, chip_, transfer.party.tile, descriptor.index};
    const auto delivery = links->find(route, bytes);
    if (!delivery || (delivery->is_known && !tlm_read(link_data[0], delivery->address, data.first(bytes))))
      throw Trap(FaultCause::bad_link_message, peer, descriptor.index);
    is_known &= delivery->is_known;
    transfer.party.end = std::max(transfer.party.end, delivery->arrival);
  }
  return is_known;
}

}  // namespace ipusim::sim
