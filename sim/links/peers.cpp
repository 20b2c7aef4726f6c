#include "sim/links/peers.hpp"

#include "support/packing.hpp"

namespace ipusim::sim {
namespace {

[[noreturn]] void relay_closed() { throw UnrecoverableError("another rank has left the job"); }

}  // namespace

void Peers::send(const Trailer& trailer, Parts parts) {
  if (std::exchange(owes_a_read_, true)) receive();
  for (std::string& part : parts) pack(part, trailer);
  if (!write_parts(relay_.get(), parts)) relay_closed();
}

Parts Peers::receive() {
  auto parts = read_parts(relay_.get(), share_.ranks);
  if (!parts) relay_closed();
  return std::move(*parts);
}

Parts Peers::exchange(uint64_t topic, Parts parts) {
  send({topic}, std::move(parts));
  parts = receive();
  owes_a_read_ = false;
  bool in_step = true;
  for (std::string& part : parts) {
    std::string_view end = std::string_view(part).substr(part.size() - std::min(part.size(), sizeof(Trailer)));
    const auto trailer = unpack<Trailer>(end);
    if (trailer.fault.cause != FaultCause::none) throw Failed(trailer.fault);
    in_step &= trailer.topic == topic;
    part.resize(part.size() - sizeof(Trailer));
  }
  if (!in_step) throw UnrecoverableError("the ranks are not running the same program");
  return parts;
}

void Peers::report(const Fault& fault) { send({0, fault}, Parts(share_.ranks)); }

Fault Peers::absence() const { return {.cause = FaultCause::link_down, .value = share_.rank}; }

}  // namespace ipusim::sim
