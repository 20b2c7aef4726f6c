#include "sim/chip/exchange_schedule.hpp"

#include "sim/base/trap.hpp"
#include "sim/blocks/pattern.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::sim {
namespace {

constexpr uint32_t none = ~0U;

struct Send {
  uint32_t sender;
  uint32_t bytes;
  /// The slowest of the sender's and the receivers' patterns sets the pace.
  Cycles duration;
  /// The slowest that those marked as broadcasts are at the plain rate, which holds if the message is no broadcast.
  Cycles plain_duration;
  uint32_t receivers = 0;
  /// How many of the ports involved have other messages to handle first.
  uint32_t blockers = 1;
  uint32_t first_receive = none;
};

struct Receive {
  uint32_t receiver;
  uint32_t send;
  /// Another receive of the same send.
  uint32_t sibling;
};

/// A port's messages are the range [next, end) of all sends or receives.
struct Queue {
  uint32_t next = 0;
  uint32_t end = 0;
  Cycles free;
};

struct Party {
  TilePosition position;
  Queue sends;
  Queue receives;
  bool receives_any = false;
  /// The latest broadcast that it was found to take.
  const Send* taking = nullptr;
};

/// The wires that one message drives. It goes up its sender's column and along the spine once, however many tiles take
/// it, and then down to each of them on that tile's own wire.
struct Wires {
  int64_t islands;
  int32_t first_column, last_column;

  explicit Wires(TilePosition sender)
      : islands(sender.island + 1), first_column(sender.column), last_column(sender.column) {}

  void reach(TilePosition receiver) {
    islands += receiver.island + 1;
    first_column = std::min(first_column, receiver.column);
    last_column = std::max(last_column, receiver.column);
  }
};

class Scheduler {
 public:
  Scheduler(const Machine& machine, std::span<const ExchangeList> lists)
      : machine_(machine), lists_(lists), party_of_tile_(machine.chip.tiles, none) {}

  ExchangeSchedule run() {
    for (uint32_t party = 0; party < lists_.size(); ++party) list_sends(party);
    for (uint32_t party = 0; party < lists_.size(); ++party) list_receives(party);
    for (const Party& party : parties_) {
      if (party.sends.next < party.sends.end) unblock(party.sends.next);
      if (party.receives.next < party.receives.end) unblock(receives_[party.receives.next].send);
    }
    while (!ready_.empty()) {
      const uint32_t send = ready_.back();
      ready_.pop_back();
      transmit(sends_[send]);
    }
    for (uint32_t index = 0; index < parties_.size(); ++index) {
      const Party& party = parties_[index];
      if (party.receives.next < party.receives.end) {
        fail(index, FaultCause::exchange_deadlock,
             lists_[sends_[receives_[party.receives.next].send].sender].tile.value);
      }
      schedule_.ends.push_back(std::max(party.sends.free, party.receives.free));
    }
    for (const Send& send : sends_) schedule_.receivers.push_back(send.receivers);
    return std::move(schedule_);
  }

 private:
  /// Calls `visit(descriptor, duration)`.
  template <typename Visit>
  void each_descriptor(uint32_t index, Visit visit) const {
    const ExchangeList& list = lists_[index];
    size_t number = 0;
    for_each_descriptor(list.words, [&](const isa::Descriptor& descriptor) {
      visit(descriptor, list.durations.empty() ? descriptor_cycles(machine_, descriptor) : list.durations[number++]);
    });
  }

  [[nodiscard]] Cycles plain_duration(const isa::Descriptor& descriptor) const {
    return descriptor.broadcast ? port_cycles(machine_, descriptor.pattern) : Cycles{};
  }

  void list_sends(uint32_t index) {
    party_of_tile_[lists_[index].tile.value] = index;
    const auto first = static_cast<uint32_t>(sends_.size());
    bool external = false;
    each_descriptor(index, [&](const isa::Descriptor& descriptor, Cycles duration) {
      external |= !isa::stays_on_chip(descriptor.kind);
      if (descriptor.kind != isa::DescriptorKind::send) return;
      sends_.push_back(
          {index, static_cast<uint32_t>(descriptor.pattern.bytes()), duration, plain_duration(descriptor)});
    });
    parties_.push_back({TilePosition(machine_, lists_[index].tile), {first, static_cast<uint32_t>(sends_.size())}});
    if (external) schedule_.external.push_back(index);
  }

  void list_receives(uint32_t index) {
    parties_[index].receives.next = static_cast<uint32_t>(receives_.size());
    each_descriptor(index, [&](const isa::Descriptor& descriptor, Cycles duration) {
      if (descriptor.kind != isa::DescriptorKind::receive) return;
      const uint32_t sender = descriptor.peer < party_of_tile_.size() ? party_of_tile_[descriptor.peer] : none;
      const Queue offered = sender == none ? Queue{} : parties_[sender].sends;
      const uint32_t number = offered.next + descriptor.index;
      if (number >= offered.end || sends_[number].bytes != descriptor.pattern.bytes()) {
        fail(index, FaultCause::unmatched_receive, descriptor.peer, descriptor.index);
      }
      Send& send = sends_[number];
      send.duration = std::max(send.duration, duration);
      send.plain_duration = std::max(send.plain_duration, plain_duration(descriptor));
      ++send.receivers;
      parties_[index].receives_any = true;
      ++send.blockers;
      receives_.push_back({index, number, send.first_receive});
      send.first_receive = static_cast<uint32_t>(receives_.size() - 1);
    });
    parties_[index].receives.end = static_cast<uint32_t>(receives_.size());
  }

  void unblock(uint32_t send) {
    if (--sends_[send].blockers == 0) ready_.push_back(send);
  }

  bool moves_as_broadcast(const Send& send) {
    if (!is_broadcast(machine_, send.receivers)) return false;
    for (uint32_t i = send.first_receive; i != none; i = receives_[i].sibling)
      parties_[receives_[i].receiver].taking = &send;
    const auto lends = [&](TileId tile) {
      const uint32_t party = party_of_tile_[tile.value];
      return party == none || !parties_[party].receives_any || parties_[party].taking == &send;
    };
    for (uint32_t i = send.first_receive; i != none; i = receives_[i].sibling) {
      if (!has_broadcast_path(machine_, lists_[receives_[i].receiver].tile, lends)) return false;
    }
    return true;
  }

  void transmit(const Send& send) {
    Party& sender = parties_[send.sender];
    Cycles start = sender.sends.free;
    for (uint32_t i = send.first_receive; i != none; i = receives_[i].sibling) {
      const Party& receiver = parties_[receives_[i].receiver];
      start = std::max(start, receiver.receives.free - exchange_latency(machine_, sender.position, receiver.position));
    }
    const bool slowed = send.plain_duration > send.duration && !moves_as_broadcast(send);
    sender.sends.free = start + (slowed ? send.plain_duration : send.duration);
    if (++sender.sends.next < sender.sends.end) unblock(sender.sends.next);
    Wires wires(sender.position);
    for (uint32_t i = send.first_receive; i != none; i = receives_[i].sibling) {
      Party& receiver = parties_[receives_[i].receiver];
      receiver.receives.free = sender.sends.free + exchange_latency(machine_, sender.position, receiver.position);
      if (++receiver.receives.next < receiver.receives.end) unblock(receives_[receiver.receives.next].send);
      wires.reach(receiver.position);
    }
    Activity& activity = schedule_.activity;
    const int64_t bytes = send.bytes;
    activity[Count::sram_bytes] += bytes * (1 + send.receivers);
    activity[Count::fabric_bytes] += bytes * send.receivers;
    activity[Count::fabric_byte_islands] += bytes * wires.islands;
    activity[Count::fabric_byte_columns] += bytes * (wires.last_column - wires.first_column);
  }

  [[noreturn]] void fail(uint32_t party, FaultCause cause, uint64_t value, uint64_t detail = 0) const {
    throw Trap(Fault{.cause = cause, .value = value, .detail = detail, .tile = lists_[party].tile});
  }

  const Machine& machine_;
  std::span<const ExchangeList> lists_;
  std::vector<uint32_t> party_of_tile_;
  std::vector<Party> parties_;
  std::vector<Send> sends_;
  std::vector<Receive> receives_;
  std::vector<uint32_t> ready_;
  ExchangeSchedule schedule_;
};

}  // namespace

ExchangeSchedule schedule_exchange(const Machine& machine, std::span<const ExchangeList> lists) {
  return Scheduler(machine, lists).run();
}

}  // namespace ipusim::sim
