#include "sim/links/flows.hpp"

#include <algorithm>
#include <numeric>

#include "spec/isa/exchange.hpp"
#include "support/bytes.hpp"
#include "support/packing.hpp"

namespace ipusim::sim {
namespace {

constexpr size_t word_bits = 64;
constexpr uint32_t no_flow = ~0U;

}  // namespace

Flows::Flows(const Machine& machine, const PacketRouter& router)
    : router_(router), words_(ceil_div(machine.chip.tiles, word_bits)) {}

uint32_t Flows::add(const LinkMessage& message) {
  const LinkRoute& route = message.route;
  const Flow flow{route.from_chip.value, route.to_chip.value, message.chips};
  if (!flows_.empty() && flows_.back().from != flow.from) first_of_chip_ = flows_.size();
  const size_t number =
      std::find(flows_.begin() + static_cast<ptrdiff_t>(first_of_chip_), flows_.end(), flow) - flows_.begin();
  if (number == flows_.size()) {
    flows_.push_back(flow);
    tiles_.resize(tiles_.size() + 2 * words_);
  }
  const auto mark = [&](Ports ports, uint32_t tile) {
    tiles_of(number, ports)[tile / word_bits] |= uint64_t{1} << tile % word_bits;
  };
  mark(senders, route.from_tile.value);
  // A message that any tiles may take holds no tile's port in the network.
  for (uint32_t i = 0; route.to_tile.value != isa::every_tile && i < message.tiles; ++i)
    mark(receivers, route.to_tile.value + i);
  return static_cast<uint32_t>(number);
}

void Flows::pack_into(std::string& bytes) const {
  pack(bytes, flows_.size());
  pack_bytes(bytes, std::as_bytes(std::span(flows_)));
  pack_bytes(bytes, std::as_bytes(std::span(tiles_)));
}

uint32_t Flows::add_packed(std::string_view& bytes) {
  const size_t first = flows_.size();
  flows_.resize(first + unpack<size_t>(bytes));
  tiles_.resize(2 * words_ * flows_.size());
  for (const auto place : {std::as_writable_bytes(std::span(flows_).subspan(first)),
                           std::as_writable_bytes(std::span(tiles_).subspan(2 * words_ * first))}) {
    copy_bytes(unpack_bytes(bytes, place.size()), place);
  }
  return static_cast<uint32_t>(first);
}

template <typename Visit>
void Flows::each_hop(const Flow& flow, Visit visit) const {
  for (uint32_t to = flow.to; to < flow.to + flow.chips; ++to) {
    for (uint32_t at = flow.from; at != to;) {
      const uint32_t link = router_.first_link(at, to);
      visit(link, at = router_.end_of(link));
    }
  }
}

uint32_t Flows::root_of(uint32_t flow) {
  while (clusters_[flow] != flow) flow = clusters_[flow] = clusters_[clusters_[flow]];
  return flow;
}

void Flows::join_at_ports(Ports ports) {
  const auto chip_of = [&](uint32_t flow) { return ports == senders ? flows_[flow].from : flows_[flow].to; };
  std::vector<uint32_t> order(flows_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, chip_of);
  for (size_t i = 0; i < order.size(); ++i) {
    for (size_t j = i; j-- > 0 && chip_of(order[j]) == chip_of(order[i]);) {
      const uint32_t one = root_of(order[i]), other = root_of(order[j]);
      if (one != other && !std::ranges::equal(tiles_of(order[i], ports), tiles_of(order[j], ports),
                                              [](uint64_t a, uint64_t b) { return (a & b) == 0; })) {
        clusters_[one] = other;
      }
    }
  }
}

uint32_t Flows::find_clusters() {
  clusters_.resize(flows_.size());
  std::iota(clusters_.begin(), clusters_.end(), 0);
  std::vector<uint32_t> user_of_link(router_.directed_links(), no_flow);
  for (uint32_t flow = 0; flow < flows_.size(); ++flow) {
    each_hop(flows_[flow], [&](uint32_t link, uint32_t /*next_chip*/) {
      const uint32_t other = std::exchange(user_of_link[link], flow);
      if (other != no_flow) clusters_[root_of(flow)] = root_of(other);
    });
  }
  join_at_ports(senders);
  join_at_ports(receivers);

  std::vector<uint32_t> number_of_root(flows_.size(), no_flow), numbers;
  numbers.reserve(flows_.size());
  for (uint32_t flow = 0; flow < flows_.size(); ++flow) {
    uint32_t& number = number_of_root[root_of(flow)];
    if (number == no_flow) number = cluster_count_++;
    numbers.push_back(number);
  }
  clusters_ = std::move(numbers);
  return cluster_count_;
}

ChipSet Flows::receiving_chips() const {
  ChipSet chips;
  for (const Flow& flow : flows_) chips.set(flow.to);
  return chips;
}

std::vector<std::vector<uint32_t>> Flows::ranks_of_clusters(const Share& share) const {
  std::vector<std::vector<uint32_t>> all(cluster_count_);
  for (size_t flow = 0; flow < flows_.size(); ++flow) {
    std::vector<uint32_t>& ranks = all[clusters_[flow]];
    const auto add = [&](uint32_t /*link*/, uint32_t chip) {
      // A packet may pass through a chip that the program does not use.
      const uint32_t rank = share.keeper_of(ChipId{chip});
      if (const auto place = std::ranges::lower_bound(ranks, rank); place == ranks.end() || *place != rank)
        ranks.insert(place, rank);
    };
    add(0, flows_[flow].from);
    each_hop(flows_[flow], add);
  }
  return all;
}

}  // namespace ipusim::sim
