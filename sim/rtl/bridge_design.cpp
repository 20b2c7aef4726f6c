#include "sim/rtl/bridge_design.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>
#include <bit>
#include <utility>

#include "support/parse_number.hpp"
#include "support/sockets.hpp"

namespace ipusim::rtl {

using bridge::excerpt;
using bridge::Failure;
using bridge::take_word;

template <typename Action>
void BridgeDesign::guarded(Action action) {
  try {
    if (stopped_.empty()) action();
  } catch (const Failure& failure) {
    stopped_ = fmt::format("the simulator at {} {}", path_, failure.what());
  }
}

BridgeDesign::BridgeDesign(std::string path, int seconds) : path_(std::move(path)) {
  guarded([&] {
    FileDescriptor socket = unix_socket();
    set_timeout(socket.get(), SO_SNDTIMEO, seconds);
    if (!connect_socket(socket.get(), SocketAddress::of_path(path_)))
      throw Failure("cannot be reached: {}", errno_text());
    connection_.emplace(std::move(socket), seconds);
    read_greeting();
  });
  for (bridge::Port& port : ports_.all()) {
    // Pins have the sizes that Verilator gives them.
    const size_t bytes = port.width <= 64 ? std::bit_ceil((port.width + 7) / 8) : (port.width + 31) / 32 * 4;
    pins_.push_back({port.name, port.width, port.is_input, std::as_writable_bytes(std::span(port.words)).first(bytes)});
  }
}

std::string BridgeDesign::receive() {
  std::optional<std::string> line = connection_->receive();
  if (!line) throw Failure("has closed the connection");
  if (line->starts_with("stop ")) throw Failure("has stopped: {}", excerpt(line->substr(5)));
  return std::move(*line);
}

void BridgeDesign::read_greeting() {
  std::string line = receive();
  std::string_view rest = line;
  int protocol = 0;
  if (take_word(rest) != "bridge" || !parse_number(take_word(rest), protocol))
    throw Failure("sent '{}', which is no bridge's greeting", excerpt(line));
  if (protocol != bridge::protocol_version)
    throw Failure("speaks version {} of the protocol, and this ipusim version {}", protocol, bridge::protocol_version);
  top_ = excerpt(take_word(rest));
  if (!parse_number(rest, version_) || version_ < 1 || version_ > Plugin::present_version)
    throw Failure("gives its design the version '{}'; use 1 to {}", excerpt(rest), Plugin::present_version);
  for (line = receive(); line != "ready"; line = receive()) {
    rest = line;
    const std::string_view direction = take_word(rest), name = take_word(rest);
    uint32_t width = 0;
    if ((direction != "input" && direction != "output") || !parse_number(rest, width))
      throw Failure("sent '{}' in place of a pin", excerpt(line));
    ports_.add(std::string(name), width, direction == "input");
  }
}

const char* BridgeDesign::evaluate() {
  guarded([&] {
    const std::string changes = ports_.changes(true);
    if (std::exchange(has_stepped_, true) && changes.empty()) return;
    if (!connection_->send("step" + changes)) throw Failure("has closed the connection");
    const std::string line = receive();
    std::string_view rest = line;
    if (take_word(rest) != "done") throw Failure("sent '{}' in answer to a step", excerpt(line));
    ports_.apply(rest, false);
  });
  return stopped_.empty() ? nullptr : stopped_.c_str();
}

const bridge::Port* BridgeDesign::unknown_output() {
  constexpr std::string_view valid = "valid";
  for (const bridge::Port& port : ports_.all()) {
    const auto makes_it_matter = [&](const bridge::Port& other) {
      return other.words[0] != 0 && boost::iends_with(other.name, valid) &&
             port.name.starts_with(std::string_view(other.name).substr(0, other.name.size() - valid.size()));
    };
    if (port.is_unknown && (boost::iends_with(port.name, valid) || boost::iends_with(port.name, "ready") ||
                            std::ranges::any_of(ports_.all(), makes_it_matter))) {
      return &port;
    }
  }
  return nullptr;
}

}  // namespace ipusim::rtl
