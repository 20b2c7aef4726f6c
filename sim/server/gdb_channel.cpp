#include "sim/server/gdb_channel.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/core.h>

#include <numeric>

#include "support/sockets.hpp"

namespace ipusim::sim {
namespace {

std::string checksum(std::string_view data) {
  return fmt::format("{:02x}", std::accumulate(data.begin(), data.end(), 0U) & 0xff);
}

}  // namespace

bool GdbChannel::receive() { return receive_text(socket(), input_) && input_.size() <= 4 * max_packet_bytes; }

std::optional<std::string> GdbChannel::next() {
  while (!input_.empty()) {
    if (const char first = input_.front(); first != '$') {
      input_.erase(0, 1);
      if (first == '-') send_text(socket(), last_sent_);
      if (first == interrupt.front()) return std::string(interrupt);
      continue;
    }
    const size_t end = input_.find('#');
    if (end == std::string::npos || input_.size() < end + 3) break;
    std::string data = input_.substr(1, end - 1);
    const bool intact = boost::iequals(input_.substr(end + 1, 2), checksum(data));
    input_.erase(0, end + 3);
    if (acknowledges_) send_text(socket(), intact ? "+" : "-");
    if (intact || !acknowledges_) return data;
  }
  return std::nullopt;
}

void GdbChannel::send(std::string_view data) {
  last_sent_ = fmt::format("${}#{}", data, checksum(data));
  send_text(socket(), last_sent_);
}

}  // namespace ipusim::sim
