#pragma once

#include <tlm_utils/multi_passthrough_target_socket.h>

#include <deque>
#include <functional>
#include <map>

#include "sim/chip/beyond_chip.hpp"
#include "sim/host_link/host_memory_port.hpp"
#include "spec/host_memory.hpp"
#include "spec/machine/machine.hpp"
#include "support/archive.hpp"

namespace ipusim::sim {

/// Moves stream items between the tiles and rings in host memory.
///
/// The modelled host is always ready. When an item crosses the link follows from the ring's buffering, from when the
/// tiles used earlier items, and from the link's rate and latency; never from when the real host got to it. An item
/// also holds the link for as long as the targets of its transactions take.
class StreamEngine : public sc_core::sc_module, public StreamControl {
 public:
  /// From each chip's fabric, at StreamControl::address_of.
  tlm_utils::multi_passthrough_target_socket_optional<StreamEngine> data{"data"};

  /// The tiles cannot go on until the host serves the ring of this index.
  std::function<void(uint64_t)> on_wait;
  /// An item of so many bytes has moved.
  std::function<void(int64_t)> on_item;

  static constexpr uint64_t max_streams = 1 << 16;

  StreamEngine(const sc_core::sc_module_name& name, const Machine& machine, HostMemoryPort& host);

  /// Nothing is in flight when a run begins.
  void begin_run(uint64_t table, uint64_t streams_per_chip, Cycles time);
  /// It has the times of the run so far. Reading needs a `begin_run` first.
  void archive(Archive& archive) { archive(delivered_, passed_, streams_, link_free_); }
  /// When the last output so far reaches the host.
  [[nodiscard]] Cycles delivered() const { return delivered_; }
  /// These two are for what another device's chips have booked.
  void note_delivery(Cycles time) { delivered_ = std::max(delivered_, time); }
  Cycles& link_free(ChipId chip, bool to_host) {
    return link_free_[{chip.value / machine_.host.chips_per_link, to_host}];
  }

  /// From now on, no chip passes more rest points than the furthest has so far.
  void drain();
  /// This ring's chip rests at its next use of it.
  void give_up(uint64_t ring);
  /// The chips that a drain has refused an item.
  [[nodiscard]] const ChipSet& resting() const { return resting_; }

  bool open(const StreamItem& item) override;
  [[nodiscard]] bool has_values(ChipId chip, uint32_t stream) const override {
    return streams_.at(index_of(chip, stream)).ring.address != no_items;
  }
  Cycles close(const StreamItem& item, Cycles time) override;

 private:
  struct Stream {
    StreamRing ring;
    bool to_host = false;

    bool given_up = false;
    /// When each of the last `buffering` items left the device's buffer.
    std::deque<Cycles> departures;
    /// How long the transactions of the open item have taken.
    sc_core::sc_time latency;

    void archive(Archive& archive) { archive(departures); }
  };

  struct Crossing {
    /// An item holds the link between these two times.
    Cycles begin, end;
    /// When its last byte arrives.
    Cycles arrival;
    /// When the tiles can go on.
    Cycles done;
  };

  [[nodiscard]] uint64_t index_of(ChipId chip, uint64_t stream) const {
    return chip.value * streams_per_chip_ + stream;
  }
  /// Finds how an item would cross the link, if the tiles ask for it or offer it at `time`.
  Crossing plan(const StreamItem& item, const Stream& stream, Cycles time);
  void book(const StreamItem& item, Stream& stream, const Crossing& crossing);
  void transport(int chip, tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);

  const Machine& machine_;
  HostMemoryPort& host_;
  uint64_t table_ = 0;
  uint64_t streams_per_chip_ = 0;
  Cycles run_start_;
  Cycles delivered_;
  /// The rest points that each chip has passed in this run, and how many a drain allows.
  std::array<uint64_t, max_chips> passed_{};
  uint64_t quota_ = 0;
  ChipSet resting_;
  std::map<uint64_t, Stream> streams_;
  /// When each link, which chips may share, is next free: by (link, towards the host).
  std::map<std::pair<uint32_t, bool>, Cycles> link_free_;
};

}  // namespace ipusim::sim
