#pragma once

// The lines of text that the device exchanges with a design in another simulator. docs/rtl-bridge.md defines them.

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/error.hpp"
#include "support/files.hpp"

namespace ipusim::bridge {

constexpr int protocol_version = 1;
constexpr size_t max_pins = 4096;
constexpr uint32_t max_width = 1 << 16;
constexpr size_t max_line_bytes = 1 << 22;

/// The other side has gone, stays silent or breaks the protocol. The message completes a sentence about that side.
struct Failure : Error {
  using Error::Error;
};

struct Port {
  std::string name;
  uint32_t width = 0;
  bool is_input = false;
  /// The lowest word comes first. There is an even number, and bits beyond the width are zeros.
  std::vector<uint32_t> words;
  /// Some of its bits are X or Z, and stand as zeros in `words`.
  bool is_unknown = false;
  /// The other side knows these two values.
  std::vector<uint32_t> sent_words;
  bool sent_unknown = false;
};

/// The ports of a design, numbered in the order in which they were added. They stay where they are, and start as zeros.
class Ports {
 public:
  /// Throws Failure.
  void add(std::string name, uint32_t width, bool is_input);
  /// Gives " NUMBER=VALUE" for each input, or each output, that has changed since the last call.
  std::string changes(bool inputs);
  /// Takes such text from the other side. Throws Failure.
  void apply(std::string_view changes, bool inputs);

  std::deque<Port>& all() { return all_; }

 private:
  std::deque<Port> all_;
};

/// One end of a connection.
class Connection {
 public:
  /// It waits so many seconds for a line, or without a limit if that is 0.
  Connection(FileDescriptor socket, int seconds) : socket_(std::move(socket)), seconds_(seconds) {}

  /// Returns false if the other side has gone.
  bool send(const std::string& line);
  /// Returns nothing if the other side has gone. Throws Failure.
  std::optional<std::string> receive();

 private:
  FileDescriptor socket_;
  int seconds_;
  std::string unread_;
};

/// Removes the first word of a line, and returns it.
std::string_view take_word(std::string_view& line);
/// The start of a line, for a message.
std::string excerpt(std::string_view line);

}  // namespace ipusim::bridge
