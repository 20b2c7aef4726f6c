#pragma once

// A block's requests and its model's responses, as JSON Lines. docs/rtl.md has the format.

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <fstream>
#include <functional>
#include <limits>
#include <span>

#include "sim/blocks/block.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::rtl {

/// No time in a recording is later than this.
constexpr int64_t last_recorded_cycle = int64_t{1} << 60;

/// Rows of whole numbers, all of one length.
using Table = std::vector<std::vector<int64_t>>;

/// Sets the fields of one line.
class RecordWriter {
 public:
  explicit RecordWriter(nlohmann::json& line) : line_(line) {}

  void flag(const char* name, bool value);
  void number(const char* name, int64_t value);
  void words(const char* name, const std::vector<uint32_t>& values);
  void bytes(const char* name, const std::vector<std::byte>& values);
  void table(const char* name, const Table& rows);

 private:
  nlohmann::json& line_;
};

/// Gets the fields of one line. A field that is absent, of another type or out of range ends the reading with an error.
class RecordReader {
 public:
  static constexpr int64_t largest_word = std::numeric_limits<uint32_t>::max();

  explicit RecordReader(const nlohmann::json& line) : line_(line) {}

  [[nodiscard]] bool has(const char* name) const;
  [[nodiscard]] bool flag(const char* name) const;
  [[nodiscard]] int64_t number(const char* name, int64_t most = largest_word) const;
  [[nodiscard]] std::vector<uint32_t> words(const char* name) const;
  [[nodiscard]] std::vector<std::byte> bytes(const char* name) const;
  /// `most` has the limit of each column.
  [[nodiscard]] Table table(const char* name, std::initializer_list<int64_t> most) const;

  /// Throws InputError with `complaint` unless the condition holds.
  static void require(bool holds, std::string_view complaint);

 private:
  const nlohmann::json& line_;
};

/// Writes a recording. Its calls throw InputError if it cannot.
class Recorder {
 public:
  Recorder(std::filesystem::path path, const char* block, const Machine& machine);

  void add(const std::function<void(RecordWriter&)>& write_request, Cycles cycle, const blocks::Response& response);
  void flush();

 private:
  std::filesystem::path path_;
  /// Thousands of tiles may record, so no file stays open.
  std::string unwritten_;
};

/// Reads a recording. Its calls throw InputError, with the line's number, for anything that is not one.
class Recording {
 public:
  explicit Recording(const std::filesystem::path& path);

  [[nodiscard]] const std::string& block() const { return block_; }
  [[nodiscard]] const Machine& machine() const { return machine_; }

  /// Reads the next transaction, or returns false at the end.
  bool next(const std::function<void(const RecordReader&)>& read_request, Cycles& cycle, blocks::Response& response);

 private:
  bool read_line(const std::function<void(const nlohmann::json&)>& action);

  std::string name_;
  std::ifstream file_;
  int64_t line_ = 0;
  std::string block_;
  Machine machine_;
};

}  // namespace ipusim::rtl
