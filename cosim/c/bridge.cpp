// The functions of ipusim_cosim.h for the simulator's end of a bridge.

#include <unistd.h>

#include <algorithm>
#include <memory>

#include "cosim/c/failures.hpp"
#include "cosim/c/ipusim_cosim.h"
#include "spec/bridge_protocol.hpp"
#include "support/sockets.hpp"

using namespace ipusim;
using cosim::given;
using cosim::guarded;

struct ipusim_bridge {
  ipusim_bridge(std::string socket_path, const std::string& top, int version)
      : path(std::move(socket_path)), greeting(fmt::format("bridge {} {} {}", bridge::protocol_version, top, version)) {
    const SocketAddress address = SocketAddress::of_path(path);
    // A simulator that was killed leaves its socket behind, with nobody listening.
    if (std::filesystem::is_socket(path) && !connect_socket(unix_socket().get(), address) && errno == ECONNREFUSED)
      ::unlink(path.c_str());
    if (!bind_socket(listener.get(), address) || ::listen(listener.get(), 1) != 0)
      throw InputError("cannot listen at {}: {}", path, errno_text());
  }
  ipusim_bridge(const ipusim_bridge&) = delete;
  ipusim_bridge& operator=(const ipusim_bridge&) = delete;
  ~ipusim_bridge() { ::unlink(path.c_str()); }

  bridge::Port& port(int number, bool is_input, int count) {
    if (number < 0 || number >= std::ssize(ports.all()) || ports.all()[number].is_input != is_input)
      throw InputError("pin {} is no {}", number, is_input ? "input" : "output");
    bridge::Port& found = ports.all()[number];
    if (int64_t{count} * 32 < found.width)
      throw InputError("the {} bits of {} do not fit in {} words", found.width, found.name, count);
    return found;
  }

  void greet() {
    FileDescriptor socket = accept_connection(listener.get());
    if (!socket) throw UnrecoverableError("cannot accept a device at {}: {}", path, errno_text());
    std::string text = greeting;
    for (bridge::Port& one : ports.all()) {
      text += fmt::format("\n{} {} {}", one.is_input ? "input" : "output", one.name, one.width);
      std::ranges::fill(one.is_input ? one.words : one.sent_words, 0);
      one.sent_unknown = false;
    }
    device.emplace(std::move(socket), 0).send(text + "\nready");
  }

  bool wait() {
    if (device) {
      device->send("done" + ports.changes(false));
    } else {
      greet();
    }
    const std::optional<std::string> line = device ? device->receive() : std::nullopt;
    if (!line) {
      device.reset();
      return false;
    }
    std::string_view rest = *line;
    if (bridge::take_word(rest) != "step")
      throw bridge::Failure("sent '{}' in place of a step", bridge::excerpt(*line));
    ports.apply(rest, true);
    return true;
  }

  std::string path, greeting;
  FileDescriptor listener = unix_socket();
  bridge::Ports ports;
  std::optional<bridge::Connection> device;
};

namespace {

/// A bridge::Failure completes a sentence, which `subject` begins.
template <typename Body>
int about(const char* subject, Body body) {
  return guarded(-1, [&] {
    try {
      return body();
    } catch (const bridge::Failure& failure) {
      throw InputError("{} {}", subject, failure.what());
    }
  });
}

}  // namespace

ipusim_bridge* ipusim_bridge_open(const char* path, const char* top, int version) {
  return guarded<ipusim_bridge*>(nullptr, [&] {
    return std::make_unique<ipusim_bridge>(given(path, "path"), given(top, "top"), version).release();
  });
}

void ipusim_bridge_close(ipusim_bridge* bridge) { delete bridge; }

int ipusim_bridge_pin(ipusim_bridge* bridge, const char* name, int width, int is_input) {
  return about("the design", [&] {
    if (given(bridge, "bridge")->device) throw InputError("pins must be declared before the first wait");
    bridge->ports.add(given(name, "name"), std::max(width, 0), is_input != 0);
    return static_cast<int>(bridge->ports.all().size() - 1);
  });
}

int ipusim_bridge_wait(ipusim_bridge* bridge) {
  return about("the device", [&] { return given(bridge, "bridge")->wait() ? 1 : 0; });
}

int ipusim_bridge_get(ipusim_bridge* bridge, int pin, uint32_t* words, int count) {
  return guarded(-1, [&] {
    const bridge::Port& port = given(bridge, "bridge")->port(pin, true, count);
    std::fill_n(given(words, "words"), count, 0);
    std::copy_n(port.words.begin(), (port.width + 31) / 32, words);
    return 0;
  });
}

int ipusim_bridge_put(ipusim_bridge* bridge, int pin, const uint32_t* words, int count, int is_unknown) {
  return guarded(-1, [&] {
    bridge::Port& port = given(bridge, "bridge")->port(pin, false, count);
    const uint32_t used = (port.width + 31) / 32;
    std::copy_n(given(words, "words"), used, port.words.begin());
    port.words[used - 1] &= ~0U >> (32 * used - port.width);
    port.is_unknown = is_unknown != 0;
    return 0;
  });
}

int ipusim_bridge_stop(ipusim_bridge* bridge, const char* reason) {
  return guarded(-1, [&] {
    std::optional<bridge::Connection>& device = given(bridge, "bridge")->device;
    if (device) device->send("stop " + bridge::excerpt(given(reason, "reason")));
    device.reset();
    return 0;
  });
}
