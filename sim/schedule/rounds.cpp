// The sequencer of a system that is divided between devices.
//
// Alone, it always steps the earliest chip. But order matters only where chips meet: on the links, and at a gateway's
// host link and memory. So here every chip takes a step in each round, unless it would meet others out of turn, and
// then the devices tell each other where their chips have got to. Each decides the same from that, and no result
// depends on how the chips are divided.

#include "sim/schedule/scheduler.hpp"
#include "support/packing.hpp"

namespace ipusim::sim {
namespace {

struct News {
  ChipId chip;
  Chip::Status status;
  Sequencer::GatewayTimes gateway;
};

}  // namespace

bool Sequencer::play_round() {
  if (round_ == 0 && !plan_round()) {
    join_host();
    return true;
  }
  for (const auto& chip : active_) {
    if ((to_step_ & bit_of(*chip)) == 0) continue;
    if (!leave_sync(*chip)) {
      if (hooks.resting() == 0) return false;
      peers_->report(peers_->absence());
      end_run(DeviceState::drained);
      return true;
    }
    to_step_ &= ~bit_of(*chip);
    chip->compute(deadline_);
    if (must_be_read(*chip)) return false;
  }
  share_news();
  return true;
}

bool Sequencer::plan_round() {
  const Chip* first = nullptr;
  for (const auto& chip : active_) {
    if (is_ready(*chip) && (first == nullptr || turn_of(*chip) < turn_of(*first))) first = chip.get();
  }
  if (first == nullptr) return false;
  if ((unposted_ & bit_of(*first)) != 0) carry_link_traffic(first->now());

  for (const auto& chip : active_) {
    if (!is_ready(*chip) || (unposted_ & bit_of(*chip)) != 0) continue;
    if (chip.get() != first && chip->is_at_gateway() && !leads_its_gateway(*chip)) continue;
    round_ |= bit_of(*chip);
    if (chip->is_here()) to_step_ |= bit_of(*chip);
  }
  return true;
}

bool Sequencer::leads_its_gateway(const Chip& chip) const {
  const auto gateway = [&](const Chip& one) { return one.id().value / machine_.host.chips_per_link; };
  for (const auto& other : active_) {
    const bool is_done = other->phase() == Chip::Phase::halted || (held(*other) && other->zone() == isa::Zone::host);
    if (gateway(*other) == gateway(chip) && !is_done && turn_of(*other) < turn_of(chip)) return false;
  }
  return true;
}

void Sequencer::share_news() {
  const uint64_t round = std::exchange(round_, 0);
  std::string ours;
  for (const auto& chip : active_) {
    if ((round & bit_of(*chip)) != 0 && chip->is_here())
      pack(ours, News{chip->id(), chip->status(), hooks.gateway_times(chip->id())});
  }
  for (const std::string& part : peers_->exchange(round, Parts(peers_->share().ranks, ours))) {
    for (std::string_view rest = part; !rest.empty();) {
      const auto news = unpack<News>(rest);
      active_[news.chip.value]->follow(news.status);
      hooks.book_gateway(news.chip, news.gateway);
      turns_[news.chip.value] = std::max(turns_[news.chip.value], news.status.now);
    }
  }
  joined_ &= ~round;
  for (const auto& chip : active_) {
    if ((round & bit_of(*chip)) != 0 && held(*chip) && chip->zone() == isa::Zone::system) join_group(*chip);
  }
}

}  // namespace ipusim::sim
