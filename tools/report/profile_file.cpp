#include "tools/report/profile_file.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "spec/machine/machine.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace ipusim::report {
namespace {

using Json = nlohmann::json;

constexpr int known_version = 1;
constexpr size_t max_file_bytes = size_t{256} << 20;
constexpr int max_depth = 32;
constexpr size_t max_timeline_entries = 100'000;
constexpr uint64_t max_tiles = 1 << 16;
constexpr std::array phases = {"compute", "exchange", "sync", "host"};
constexpr std::array work = {"flops", "exchange_bytes", "link_bytes"};

/// A value that knows its way from the root, for messages. It must not outlive the field that it came from.
class Field {
 public:
  explicit Field(const Json& root) : value_(root) {}

  [[nodiscard]] Field member(const char* key) const {
    if (!value_.is_object()) fail("must be an object");
    const auto found = value_.find(key);
    if (found == value_.end()) fail(fmt::format("has no '{}'", key));
    return {*found, this, key, 0};
  }
  [[nodiscard]] bool has(const char* key) const { return value_.contains(key); }
  [[nodiscard]] Field item(size_t index) const { return {value_.at(index), this, nullptr, index}; }

  size_t length(size_t least = 0, size_t most = max_file_bytes) const {
    if (!value_.is_array()) fail("must be a list");
    if (value_.size() < least || value_.size() > most) {
      fail(fmt::format("has {} entries, but must have {}", value_.size(),
                       least == most ? std::to_string(least) : fmt::format("from {} to {}", least, most)));
    }
    return value_.size();
  }
  double amount() const {
    if (!value_.is_number() || value_.get<double>() < 0) fail("must be a number, 0 or more");
    return value_.get<double>();
  }
  void positive() const {
    if (!value_.is_number() || value_.get<double>() <= 0) fail("must be a number above 0");
  }
  uint64_t whole(uint64_t least, uint64_t most) const {
    if (!value_.is_number_unsigned() || value_.get<uint64_t>() < least || value_.get<uint64_t>() > most) {
      fail(fmt::format("must be a whole number from {} to {}", least, most));
    }
    return value_.get<uint64_t>();
  }
  void index_into(size_t count, std::string_view things) const {
    if (!value_.is_number_unsigned() || value_.get<uint64_t>() >= count) {
      fail(fmt::format("must be the index of one of the {} {}", count, things));
    }
  }
  void text() const {
    if (!value_.is_string()) fail("must be a string");
  }
  void flag() const {
    if (!value_.is_boolean()) fail("must be true or false");
  }
  [[noreturn]] void fail(std::string_view complaint) const {
    throw InputError("{} {}", parent_ != nullptr ? path() : "the profile", complaint);
  }

 private:
  Field(const Json& value, const Field* parent, const char* key, size_t index)
      : value_(value), parent_(parent), key_(key), index_(index) {}

  [[nodiscard]] std::string path() const {
    if (parent_->parent_ == nullptr) return key_;
    return key_ != nullptr ? fmt::format("{}.{}", parent_->path(), key_)
                           : fmt::format("{}[{}]", parent_->path(), index_);
  }

  const Json& value_;
  const Field* parent_ = nullptr;
  const char* key_ = nullptr;
  size_t index_ = 0;
};

void check_costs(const Field& costs) {
  for (const char* key : phases) costs.member(key).amount();
  for (const char* key : work) costs.member(key).amount();
}

void check_timeline(const Field& timeline, size_t steps) {
  double previous = 0;
  for (size_t i = 0, count = timeline.length(0, max_timeline_entries); i < count; ++i) {
    const Field entry = timeline.item(i);
    entry.length(4, 4);
    const double start = entry.item(0).amount();
    if (start < std::exchange(previous, start)) entry.fail("starts earlier than the entry before it");
    entry.item(1).amount();
    entry.item(2).index_into(phases.size(), "phases");
    entry.item(3).index_into(steps, "steps");
  }
}

void check_memory(const Field& changes, size_t steps) {
  uint64_t step = 0;
  for (size_t i = 0, count = changes.length(); i < count; ++i) {
    const Field change = changes.item(i);
    change.length(2, 2);
    step = change.item(0).whole(step, steps);
    change.item(1).amount();
  }
}

void check_chip(const Field& chip, size_t ops, size_t chip_tiles) {
  const Field steps = chip.member("steps");
  for (size_t i = 0; i < steps.length(); ++i) {
    const Field step = steps.item(i);
    step.member("op").index_into(ops, "ops");
    step.member("kind").text();
    for (const char* key : {"runs", "tiles"}) step.member(key).amount();
    check_costs(step);
  }
  check_timeline(chip.member("timeline"), steps.length());
  chip.member("timeline_complete").flag();

  const Field tiles = chip.member("tiles");
  const size_t active = tiles.member("compute").length(0, chip_tiles);
  for (const char* key : {"compute", "exchange", "received_bytes", "code_bytes", "peak_bytes"}) {
    const Field values = tiles.member(key);
    values.length(active, active);
    for (size_t tile = 0; tile < active; ++tile) values.item(tile).amount();
  }
  const Field memory = chip.member("memory");
  memory.length(active, active);
  for (size_t tile = 0; tile < active; ++tile) check_memory(memory.item(tile), steps.length());
}

void check_profile(const Json& json) {
  if (!json.is_object() || !json.contains("format") || json["format"] != "ipusim profile") {
    throw InputError("this is not a profile; `ipusim run --profile DIR` writes one as DIR/profile.json");
  }
  const Field root(json);
  if (const uint64_t version = root.member("version").whole(1, UINT32_MAX); version > known_version) {
    throw InputError("the profile has version {}, but this ipusim reads only version {}; use a newer ipusim", version,
                     known_version);
  }
  root.member("name").text();
  const Field machine = root.member("machine");
  machine.member("name").text();
  const uint64_t chip_tiles = machine.member("tiles").whole(1, max_tiles);
  machine.member("tiles_per_column").whole(1, max_tiles);
  for (const char* key : {"tile_bytes", "clock", "peak_flops_f32", "peak_flops_f16", "peak_exchange_bytes"}) {
    machine.member(key).positive();
  }
  // These are 0 if the machine lacks the format, and a profile need not have them.
  for (const char* key : {"peak_flops_bf16", "peak_flops_fp8", "peak_flops_int8", "peak_flops_int4"}) {
    if (machine.has(key)) machine.member(key).amount();
  }

  const Field cycles = root.member("cycles");
  double sum = 0;
  for (const char* key : phases) sum += cycles.member(key).amount();
  if (sum != cycles.member("total").amount())
    cycles.fail(fmt::format("has parts that add up to {}, not its total", sum));
  for (const char* key : {"exchange_bytes", "link_bytes"}) root.member(key).amount();

  const Field chips = root.member("chips");
  chips.length(1, max_chips);
  const Field ops = root.member("ops");
  for (size_t i = 0; i < ops.length(); ++i) {
    const Field op = ops.item(i);
    op.member("name").text();
    op.member("chip").index_into(chips.length(), "chips");
    check_costs(op);
  }
  for (size_t i = 0; i < chips.length(); ++i) check_chip(chips.item(i), ops.length(), chip_tiles);
}

/// The parser would stop at a NUL in silence, and spend any amount of memory on nesting.
void check_bytes(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\0') throw InputError("not valid JSON: byte {} is NUL; a profile is UTF-8 text", i + 1);
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > max_depth) throw InputError("nested deeper than {} levels", max_depth);
  }
}

Json parse(const std::string& text) {
  check_bytes(text);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    // The library's text starts with an identifier in brackets, and may end with any amount of the file.
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find(' ') + 1);
    throw InputError("not valid JSON: {:.200}", cause.substr(0, cause.find("; last read")));
  }
}

}  // namespace

ProfileFile read_profile(const std::filesystem::path& folder_or_file) {
  std::error_code ignored;
  ProfileFile file{folder_or_file, ""};
  if (std::filesystem::is_directory(folder_or_file, ignored)) file.path /= "profile.json";
  file.json = read_file(file.path, max_file_bytes);
  try {
    check_profile(parse(file.json));
  } catch (const InputError& error) {
    throw InputError("{}: {}", file.path.string(), error.what());
  }
  file.json.erase(0, file.json.find('{'));
  return file;
}

}  // namespace ipusim::report
