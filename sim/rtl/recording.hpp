#pragma once

// A block's requests and its model's responses, as JSON Lines. docs/rtl.md has the format.

#include <filesystem>
#include <fstream>
#include <optional>

#include "sim/blocks/transactions.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::rtl {

/// Throws InputError if it cannot write.
class Recorder {
 public:
  Recorder(std::filesystem::path path, const char* block, const Machine& machine);

  template <typename Request>
  void add(const Request& request, Cycles cycle, const Response& response);
  void flush();

 private:
  std::filesystem::path path_;
  /// Thousands of tiles may record, so no file stays open.
  std::string unwritten_;
};

template <typename Request>
struct Recorded {
  Request request;
  Cycles cycle;
  Response response;
};

/// Throws InputError, with the line, for anything but a recording whose requests a block can be given.
class Recording {
 public:
  explicit Recording(const std::filesystem::path& path);

  [[nodiscard]] const std::string& block() const { return block_; }
  [[nodiscard]] const Machine& machine() const { return machine_; }

  /// Nothing at the end.
  template <typename Request>
  std::optional<Recorded<Request>> next();

 private:
  template <typename Action>
  bool read_line(Action action);
  void check(const SyncRequest& request);
  void check(const ExchangeRequest& request) const;
  static void check(const AmpRequest& request);

  std::string name_;
  std::ifstream file_;
  int64_t line_ = 0;
  std::string block_;
  Machine machine_;
  uint32_t active_tiles_ = 0;
};

}  // namespace ipusim::rtl
