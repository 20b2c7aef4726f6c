// A message leaves only when its sender and all its receivers are free. If the tiles of a grid took the messages of
// their rows and of their columns in turn, each message would wait for the whole grid. So the messages for one set of
// tiles form a stream, and a stream keeps its tiles to itself from its first message to its last. Streams that have no
// tile in common run side by side. The exchange is timed under two tactics, and the quicker order is kept.

#include "compiler/tile/message_order.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <queue>

#include "spec/machine/timing.hpp"

namespace ipusim::compiler {
namespace {

enum class Tactic : uint8_t {
  /// For regular patterns. Each multicast is a stream, and the streams run in phases of those that share no tile. A
  /// stream keeps to the order of its senders unless that means a long wait, so streams that start in step stay so.
  phases,
  /// For irregular ones. All multicasts to the same tiles are one stream, which starts as soon as they are free. It
  /// takes the message that can arrive soonest, and among those the one whose sender has the most left to send.
  urgency,
};

class MessageScheduler {
 public:
  MessageScheduler(const TileProgram& program, const Exchange& exchange, const Machine& machine, Tactic tactic)
      : machine_(machine), tactic_(tactic) {
    ports_.reserve(program.tiles);
    for (uint32_t tile = 0; tile < program.tiles; ++tile) ports_.push_back({TilePosition(machine, TileId{tile})});
    for (const Multicast& multicast : exchange.multicasts) {
      for (const BufferId receiver : multicast.receivers) ports_[program.tile_of(receiver).value].receives = true;
    }
    std::map<std::vector<uint32_t>, size_t> by_tiles;
    for (uint32_t index = 0; index < exchange.multicasts.size(); ++index) {
      const Multicast& multicast = exchange.multicasts[index];
      if (multicast.messages.empty()) continue;
      std::vector<uint32_t> tiles;
      tiles.reserve(multicast.receivers.size());
      for (const BufferId receiver : multicast.receivers) tiles.push_back(program.tile_of(receiver).value);
      std::ranges::sort(tiles);
      const size_t stream =
          tactic == Tactic::phases ? streams_.size() : by_tiles.try_emplace(tiles, streams_.size()).first->second;
      if (stream == streams_.size()) streams_.push_back({std::move(tiles)});
      add_messages(program, multicast, index, streams_[stream]);
    }
    for (const Port& port : ports_) busiest_ = std::max({busiest_, port.to_send, port.to_receive});
  }

  std::vector<MessageRef> run() {
    for (const std::vector<uint32_t>& phase : tactic_ == Tactic::phases ? disjoint_phases() : one_phase()) {
      for (const uint32_t index : phase) turns_.emplace(tiles_free(streams_[index]), index);
      while (!turns_.empty()) {
        const uint32_t index = turns_.top().second;
        turns_.pop();
        take_turn(index);
      }
    }
    return std::move(order_);
  }

  /// After `run`: when the last message has arrived.
  [[nodiscard]] int64_t finish() const { return finish_; }
  /// The cycles of the busiest port, which no order can beat.
  [[nodiscard]] int64_t busiest() const { return busiest_; }

 private:
  struct Pending {
    MessageRef message;
    uint32_t sender;
    int64_t cycles;
  };

  struct MessageStream {
    /// In ascending order.
    std::vector<uint32_t> tiles;
    /// Those before `next` have been sent.
    std::vector<Pending> messages;
    size_t next = 0;
    int64_t cycles = 0;
    /// The sender of the latest message, and when that has left it.
    uint32_t sender = 0;
    int64_t end = 0;
  };

  struct Port {
    TilePosition position;
    /// The cycles of the messages that it has yet to send, and of all that it receives.
    int64_t to_send = 0;
    int64_t to_receive = 0;
    int64_t send_free = 0;
    /// While a stream has claimed the tile, this is not kept up to date.
    int64_t receive_free = 0;
    bool claimed = false;
    bool receives = false;
    /// The streams that wait for the claim to end.
    std::vector<uint32_t> waiting;
  };

  using Phases = std::vector<std::vector<uint32_t>>;

  [[nodiscard]] bool has_broadcast_paths(const std::vector<uint32_t>& tiles) const {
    const auto lends = [&](TileId tile) {
      return tile.value >= ports_.size() || !ports_[tile.value].receives ||
             std::ranges::binary_search(tiles, tile.value);
    };
    return std::ranges::all_of(tiles, [&](uint32_t tile) { return has_broadcast_path(machine_, TileId{tile}, lends); });
  }

  void add_messages(const TileProgram& program, const Multicast& multicast, uint32_t index, MessageStream& stream) {
    const int64_t receivers = has_broadcast_paths(stream.tiles) ? std::ssize(stream.tiles) : 1;
    int64_t total = 0;
    if (stream.messages.empty()) stream.messages.reserve(multicast.messages.size());
    for (uint32_t number = 0; number < multicast.messages.size(); ++number) {
      const Multicast::Message& message = multicast.messages[number];
      const uint32_t sender = program.tile_of(message.source).value;
      const Cycles cycles =
          std::max(port_cycles(machine_, message.from, receivers), port_cycles(machine_, message.to, receivers));
      stream.messages.push_back({{index, number}, sender, cycles.value});
      ports_[sender].to_send += cycles.value;
      total += cycles.value;
    }
    stream.cycles += total;
    for (const uint32_t tile : stream.tiles) ports_[tile].to_receive += total;
  }

  /// Gives each stream, longest first, the first phase in which its tiles are free. The last phase takes any.
  Phases disjoint_phases() {
    std::ranges::stable_sort(streams_, std::greater(), &MessageStream::cycles);
    Phases phases(std::numeric_limits<uint64_t>::digits);
    std::vector<uint64_t> busy_phases(ports_.size());
    for (uint32_t index = 0; index < streams_.size(); ++index) {
      uint64_t busy = 0;
      for (const uint32_t tile : streams_[index].tiles) busy |= busy_phases[tile];
      const size_t phase = std::min<size_t>(std::countr_one(busy), phases.size() - 1);
      for (const uint32_t tile : streams_[index].tiles) busy_phases[tile] |= uint64_t{1} << phase;
      phases[phase].push_back(index);
    }
    return phases;
  }

  /// A stream for many tiles would seldom find them all free if those for single tiles went first. An operation's last
  /// operands tend to be small ones, such as a bias, and so are soon out of the way.
  Phases one_phase() {
    std::ranges::reverse(streams_);
    std::ranges::stable_partition(streams_, [](const MessageStream& stream) { return stream.tiles.size() > 1; });
    Phases phases(1);
    for (uint32_t index = 0; index < streams_.size(); ++index) phases[0].push_back(index);
    return phases;
  }

  [[nodiscard]] int64_t latency(uint32_t from, uint32_t to) const {
    return exchange_latency(machine_, ports_[from].position, ports_[to].position).value;
  }

  [[nodiscard]] int64_t tiles_free(const MessageStream& stream) const {
    int64_t free = 0;
    for (const uint32_t tile : stream.tiles) free = std::max(free, ports_[tile].receive_free);
    return free;
  }

  void take_turn(uint32_t index) {
    MessageStream& stream = streams_[index];
    if (stream.next > 0) {
      continue_stream(stream);
    } else {
      const auto busy = std::ranges::find_if(stream.tiles, [&](uint32_t tile) { return ports_[tile].claimed; });
      if (busy != stream.tiles.end()) return ports_[*busy].waiting.push_back(index);
      start_stream(stream);
    }
    if (stream.next == stream.messages.size()) return end_stream(stream);
    turns_.emplace(stream.end, index);
  }

  /// A change of sender costs a multicast the latency between the two, so a stream goes through its senders in the
  /// order of their places. Streams that have the same senders start at different ones, and then follow each other.
  void start_stream(MessageStream& stream) {
    for (const uint32_t tile : stream.tiles) ports_[tile].claimed = true;
    std::vector<Pending>& messages = stream.messages;
    std::ranges::sort(messages, {}, [](const Pending& pending) {
      return std::tuple(pending.sender, pending.message.multicast, pending.message.message);
    });
    // In an all-to-all, each tile starts with the one after itself.
    if (stream.tiles.size() == 1)
      std::ranges::rotate(messages, std::ranges::upper_bound(messages, stream.tiles[0], {}, &Pending::sender));
    const int64_t now = tiles_free(stream);
    const auto lateness = [&](const Pending& pending) {
      const Port& port = ports_[pending.sender];
      return std::pair(std::max(now, port.send_free), tactic_ == Tactic::urgency ? -port.to_send : 0);
    };
    std::ranges::rotate(messages, std::ranges::min_element(messages, {}, lateness));
    const uint32_t sender = messages.front().sender;
    int64_t start = ports_[sender].send_free;
    for (const uint32_t tile : stream.tiles) start = std::max(start, ports_[tile].receive_free - latency(sender, tile));
    send(stream, start);
  }

  void continue_stream(MessageStream& stream) {
    constexpr ptrdiff_t lookahead = 32;
    // The latency that a change of sender adds is greatest at the stream's first tile or at its last.
    const uint32_t low = stream.tiles.empty() ? 0 : stream.tiles.front();
    const uint32_t high = stream.tiles.empty() ? 0 : stream.tiles.back();
    const int64_t low_free = stream.end + latency(stream.sender, low);
    const int64_t high_free = stream.end + latency(stream.sender, high);
    const auto first = stream.messages.begin() + static_cast<ptrdiff_t>(stream.next);
    const auto end = first + std::min(lookahead, stream.messages.end() - first);
    auto best = first;
    int64_t best_start = 0;
    int64_t least_idle = std::numeric_limits<int64_t>::max();
    for (auto pending = first; pending != end; ++pending) {
      const Port& port = ports_[pending->sender];
      const int64_t for_low = low_free - latency(pending->sender, low);
      const int64_t for_high = high_free - latency(pending->sender, high);
      const int64_t start = std::max({port.send_free, for_low, for_high});
      // This is the sum of the waits at those two tiles.
      const int64_t idle = 2 * start - for_low - for_high;
      const bool in_step = tactic_ == Tactic::phases && idle <= pending->cycles / 2;
      const bool more_urgent = tactic_ == Tactic::urgency && idle == least_idle &&
                               port.to_send > ports_[best->sender].to_send + best->cycles / 2;
      if (idle < least_idle || in_step || more_urgent)
        std::tie(best, best_start, least_idle) = std::tuple(pending, start, idle);
      if (in_step) break;
    }
    std::rotate(first, best, best + 1);
    send(stream, best_start);
  }

  void send(MessageStream& stream, int64_t start) {
    const Pending& pending = stream.messages[stream.next++];
    Port& port = ports_[pending.sender];
    port.to_send -= pending.cycles;
    stream.sender = pending.sender;
    stream.end = port.send_free = start + pending.cycles;
    order_.push_back(pending.message);
  }

  void end_stream(const MessageStream& stream) {
    for (const uint32_t tile : stream.tiles) {
      Port& port = ports_[tile];
      port.receive_free = stream.end + latency(stream.sender, tile);
      port.claimed = false;
      finish_ = std::max(finish_, port.receive_free);
      for (const uint32_t index : port.waiting) turns_.emplace(stream.end, index);
      port.waiting.clear();
    }
  }

  const Machine& machine_;
  Tactic tactic_;
  std::vector<Port> ports_;
  std::vector<MessageStream> streams_;
  /// The streams that can go on, each with the time at which it expects to, earliest first.
  using Turn = std::pair<int64_t, uint32_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns_;
  std::vector<MessageRef> order_;
  int64_t busiest_ = 0;
  int64_t finish_ = 0;
};

}  // namespace

std::vector<MessageRef> order_messages(const TileProgram& program, const Exchange& exchange, const Machine& machine) {
  MessageScheduler regular(program, exchange, machine, Tactic::phases);
  std::vector<MessageRef> order = regular.run();
  // The other tactic is not tried where it could gain only about 1% and a latency.
  if (regular.finish() <= regular.busiest() * 101 / 100 + 2 * machine.exchange.base_cycles) return order;
  MessageScheduler irregular(program, exchange, machine, Tactic::urgency);
  std::vector<MessageRef> other = irregular.run();
  return irregular.finish() < regular.finish() ? std::move(other) : std::move(order);
}

}  // namespace ipusim::compiler
