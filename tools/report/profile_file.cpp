#include "tools/report/profile_file.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "spec/machine/machine.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "tools/report/field.hpp"

namespace ipusim::report {
namespace {

using Json = nlohmann::json;

constexpr int known_version = 1;
constexpr size_t max_file_bytes = size_t{256} << 20;
constexpr int max_depth = 32;
constexpr size_t max_timeline_entries = 100'000;
constexpr uint64_t max_tiles = 1 << 16;
constexpr std::array work = {"flops", "exchange_bytes", "link_bytes"};

void check_costs(const Field& costs) {
  for (const char* key : phase_names) costs.member(key).amount();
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
    entry.item(2).index_into(phase_names.size(), "phases");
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

Energy read_energy(const Field& parts) {
  Energy energy;
  for (size_t part = 0; part < energy.parts.size(); ++part)
    energy.parts[part] = parts.amount_of(std::string(Energy::part_names[part]).c_str());
  return energy;
}

ProfileFile::Step read_step(const Field& step, size_t ops) {
  ProfileFile::Step read{.op = step.member("op").index_into(ops, "ops"),
                         .kind = step.member("kind").text(),
                         .op_kind = step.text_of("op_kind"),
                         .runs = step.member("runs").amount(),
                         .tiles = step.member("tiles").amount(),
                         .flops = step.member("flops").amount(),
                         .exchange_bytes = step.member("exchange_bytes").amount(),
                         .link_bytes = step.member("link_bytes").amount(),
                         .peak = step.text_of("peak"),
                         .peak_cycles = step.amount_of("peak_cycles")};
  for (size_t phase = 0; phase < phase_names.size(); ++phase)
    read.cycles[phase] = step.member(phase_names[phase]).amount();
  if (step.has("energy")) read.energy = read_energy(step.member("energy"));
  return read;
}

void check_power(const Field& power) {
  power.member("slice_cycles").positive();
  const Field watts = power.member("watts");
  for (size_t i = 0, count = watts.length(); i < count; ++i) watts.item(i).amount();
}

/// A profile of the first release has none of these.
void check_energy_and_area(const Field& root) {
  if (!root.has("energy")) return;
  const Field energy = root.member("energy"), area = root.member("area_mm2"), machine = root.member("machine");
  energy.member("total").amount();
  read_energy(energy);
  for (const char* key : {"total", "memory", "logic", "exchange", "rest"}) area.member(key).amount();
  for (const char* key : {"watts", "chip_watts"}) root.member(key).amount();
  machine.member("limit_watts").positive();
  std::ignore = root.text_of("power_warning");
}

std::vector<ProfileFile::Step> read_chip(const Field& chip, size_t ops, size_t chip_tiles) {
  const Field steps = chip.member("steps");
  std::vector<ProfileFile::Step> read;
  for (size_t i = 0; i < steps.length(); ++i) read.push_back(read_step(steps.item(i), ops));
  if (chip.has("power")) check_power(chip.member("power"));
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
  return read;
}

void read_contents(const Json& json, ProfileFile& file) {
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
  for (const char* key :
       {"peak_flops_mixed", "peak_flops_bf16", "peak_flops_fp8", "peak_flops_int8", "peak_flops_int4"}) {
    if (machine.has(key)) machine.member(key).amount();
  }

  const Field cycles = root.member("cycles");
  double sum = 0;
  for (const char* key : phase_names) sum += cycles.member(key).amount();
  if (sum != cycles.member("total").amount())
    cycles.fail(fmt::format("has parts that add up to {}, not its total", sum));
  for (const char* key : {"exchange_bytes", "link_bytes"}) root.member(key).amount();
  check_energy_and_area(root);
  file.clock = machine.member("clock").positive();
  file.chip_tiles = static_cast<double>(chip_tiles);
  file.cycles = sum;

  const Field chips = root.member("chips");
  chips.length(1, max_chips);
  const Field ops = root.member("ops");
  for (size_t i = 0; i < ops.length(); ++i) {
    const Field op = ops.item(i);
    file.ops.push_back({op.member("name").text(), std::nullopt, op.text_of("operator")});
    if (op.has("module")) file.ops.back().module = op.member("module").text();
    op.member("chip").index_into(chips.length(), "chips");
    check_costs(op);
  }
  for (size_t i = 0; i < chips.length(); ++i) file.chips.push_back(read_chip(chips.item(i), ops.length(), chip_tiles));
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
    read_contents(parse(file.json), file);
  } catch (const InputError& error) {
    throw InputError("{}: {}", file.path.string(), error.what());
  }
  file.json.erase(0, file.json.find('{'));
  return file;
}

}  // namespace ipusim::report
