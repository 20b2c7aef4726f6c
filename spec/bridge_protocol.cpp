#include "spec/bridge_protocol.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <chrono>

#include "spec/units.hpp"
#include "support/parse_number.hpp"
#include "support/sockets.hpp"

namespace ipusim::bridge {
namespace {

/// Returns false unless the digits are a hexadecimal number that fits the port.
bool read_value(std::string_view digits, Port& port) {
  constexpr size_t word_digits = 8;
  std::ranges::fill(port.words, 0);
  if (digits.empty()) return false;
  for (size_t index = 0; !digits.empty(); ++index) {
    const size_t count = std::min(digits.size(), word_digits);
    uint32_t word = 0;
    if (!parse_number(digits.substr(digits.size() - count), word, 16)) return false;
    digits.remove_suffix(count);
    if (word == 0) continue;
    if (32 * index + std::bit_width(word) > port.width) return false;
    port.words[index] = word;
  }
  return true;
}

}  // namespace

void Ports::add(std::string name, uint32_t width, bool is_input) {
  if (all_.size() == max_pins) throw Failure("has more than {} pins", max_pins);
  if (name.empty() || !std::ranges::all_of(name, [](char letter) { return letter > ' ' && letter <= '~'; }))
    throw Failure("has a pin named '{}', which is not one word", excerpt(name));
  if (width == 0 || width > max_width)
    throw Failure("gives the pin '{}' {} bits, and it must have 1 to {}", excerpt(name), width, max_width);
  if (std::ranges::find(all_, name, &Port::name) != all_.end()) throw Failure("has two pins named '{}'", excerpt(name));
  const std::vector<uint32_t> zeros(2 * ceil_div(width, 64));
  all_.push_back({std::move(name), width, is_input, zeros, false, zeros});
}

std::string Ports::changes(bool inputs) {
  std::string text;
  for (size_t number = 0; number < all_.size(); ++number) {
    Port& port = all_[number];
    if (port.is_input != inputs || (port.words == port.sent_words && port.is_unknown == port.sent_unknown)) continue;
    size_t top = port.words.size() - 1;
    while (top > 0 && port.words[top] == 0) --top;
    fmt::format_to(std::back_inserter(text), " {}={:x}", number, port.words[top]);
    while (top-- > 0) fmt::format_to(std::back_inserter(text), "{:08x}", port.words[top]);
    if (port.is_unknown) text += '?';
    port.sent_words = port.words;
    port.sent_unknown = port.is_unknown;
  }
  return text;
}

void Ports::apply(std::string_view changes, bool inputs) {
  while (!changes.empty()) {
    const std::string_view change = take_word(changes);
    const size_t equals = change.find('=');
    size_t number = 0;
    if (equals == std::string_view::npos || !parse_number(change.substr(0, equals), number) || number >= all_.size() ||
        all_[number].is_input != inputs) {
      throw Failure("sent '{}', which gives no value to an {}", excerpt(change), inputs ? "input" : "output");
    }
    Port& port = all_[number];
    port.is_unknown = change.ends_with('?');
    if (!read_value(change.substr(equals + 1, change.size() - equals - (port.is_unknown ? 2 : 1)), port))
      throw Failure("sent '{}', which is no value for the {} bits of {}", excerpt(change), port.width, port.name);
  }
}

bool Connection::send(const std::string& line) { return send_text(socket_.get(), line + '\n'); }

std::optional<std::string> Connection::receive() {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::seconds(seconds_);
  size_t end = unread_.find('\n');
  while (end == std::string::npos) {
    if (unread_.size() > max_line_bytes) throw Failure("sent a line of more than {} bytes", max_line_bytes);
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (seconds_ != 0 && left <= 0) throw Failure("has not answered in {} s", seconds_);
    pollfd source{socket_.get(), POLLIN};
    if (poll_eagerly({&source, 1}, seconds_ == 0 ? -1 : static_cast<int>(left)) <= 0) continue;
    const size_t searched = unread_.size();
    if (!receive_text(socket_.get(), unread_)) return std::nullopt;
    end = unread_.find('\n', searched);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

std::string_view take_word(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(line.find_first_not_of(' ', word.size()), line.size()));
  return word;
}

std::string excerpt(std::string_view line) {
  constexpr size_t most = 200;
  std::string text(line.substr(0, most));
  std::ranges::replace_if(
      text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return line.size() > most ? text + "..." : text;
}

}  // namespace ipusim::bridge
