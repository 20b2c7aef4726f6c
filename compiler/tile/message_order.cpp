#include "compiler/tile/message_order.hpp"

#include <queue>

#include "spec/machine/timing.hpp"

namespace ipusim::compiler {

// Greedy list scheduling: the group of receivers that is free first takes whichever of its next few messages has the
// sender that is free first.
std::vector<MessageRef> order_messages(const TileProgram& program, const Exchange& exchange, const Machine& machine) {
  constexpr size_t lookahead = 16;
  struct Pending {
    uint32_t message;
    uint32_t sender;
  };
  struct Group {
    std::vector<uint32_t> tiles;
    std::vector<Pending> pending;
  };
  using Turn = std::pair<Cycles, uint32_t>;

  std::vector<Group> groups(exchange.multicasts.size());
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (uint32_t index = 0; index < groups.size(); ++index) {
    const Multicast& multicast = exchange.multicasts[index];
    Group& group = groups[index];
    for (const BufferId receiver : multicast.receivers) group.tiles.push_back(program.tile_of(receiver).value);
    // Neighbouring groups often have the same senders, so each starts at a different one.
    const size_t count = multicast.messages.size();
    for (size_t i = 0; i < count; ++i) {
      const auto message = static_cast<uint32_t>((i + index) % count);
      group.pending.push_back({message, program.tile_of(multicast.messages[message].source).value});
    }
    if (count > 0) turns.emplace(Cycles{}, index);
  }

  std::vector<Cycles> send_free(program.tiles);
  std::vector<Cycles> receive_free(program.tiles);
  std::vector<MessageRef> order;
  while (!turns.empty()) {
    const auto [expected, index] = turns.top();
    turns.pop();
    Group& group = groups[index];
    const auto window = group.pending.rbegin() + static_cast<ptrdiff_t>(std::min(lookahead, group.pending.size()));
    const auto chosen = std::min_element(group.pending.rbegin(), window, [&](const Pending& a, const Pending& b) {
      return send_free[a.sender] < send_free[b.sender];
    });
    Cycles start = send_free[chosen->sender];
    for (const uint32_t tile : group.tiles) start = std::max(start, receive_free[tile]);

    const Multicast::Message& message = exchange.multicasts[index].messages[chosen->message];
    const Cycles duration = std::max(port_cycles(machine, message.from), port_cycles(machine, message.to));
    // Others may be able to start sooner. Short delays are not worth another turn.
    if (start > expected + Cycles{duration.value / 4}) {
      turns.emplace(start, index);
      continue;
    }
    const Cycles end = send_free[chosen->sender] = start + duration;
    for (const uint32_t tile : group.tiles) receive_free[tile] = end;
    order.push_back({index, chosen->message});
    *chosen = group.pending.back();
    group.pending.pop_back();
    if (!group.pending.empty()) turns.emplace(end, index);
  }
  return order;
}

}  // namespace ipusim::compiler
