#pragma once

#include <optional>
#include <string>

#include "support/files.hpp"

namespace ipusim::sim {

/// The framing of GDB's remote protocol.
class GdbChannel {
 public:
  static constexpr size_t max_packet_bytes = 0x4000;
  /// What `next` gives for Ctrl-C.
  static constexpr std::string_view interrupt = "\x03";

  GdbChannel(FileDescriptor socket, std::string received) : socket_(std::move(socket)), input_(std::move(received)) {}

  [[nodiscard]] int socket() const { return socket_.get(); }
  /// Reads what has come. False if GDB has gone, or sends what no packet can be.
  bool receive();
  /// The data of the next whole packet, which it acknowledges.
  std::optional<std::string> next();
  /// The data may not hold any of #$}*.
  void send(std::string_view data);
  void stop_acknowledging() { acknowledges_ = false; }

 private:
  FileDescriptor socket_;
  std::string input_;
  std::string last_sent_;
  bool acknowledges_ = true;
};

}  // namespace ipusim::sim
