#include "runtime/profile/profile.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/profile/costs_json.hpp"
#include "runtime/profile/peaks.hpp"
#include "support/files.hpp"

namespace ipusim {
namespace {

using Json = nlohmann::ordered_json;

constexpr int version = 1;
constexpr std::array phases = {"compute", "exchange", "sync", "host"};
constexpr std::array kinds = {"compute", "exchange", "host", "link", "control"};

std::string text_of(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// The object's text without its closing brace, for arrays that are too long to build as Json first.
std::string opened(const Json& object) {
  std::string text = text_of(object);
  text.pop_back();
  return text;
}

template <typename Item, typename Write>
void write_array(std::string& text, const std::vector<Item>& items, Write write) {
  text += '[';
  for (const Item& item : items) {
    if (&item != items.data()) text += ',';
    write(item);
  }
  text += ']';
}

const Origin& origin_of(const Profile& profile, const Profile::Step& step) {
  static const Origin unknown;
  return step.info.label < profile.origins.size() ? profile.origins[step.info.label] : unknown;
}

std::string name_of(const Profile& profile, const Profile::Step& step) {
  const std::string& label = profile.labels[step.info.label];
  if (const std::string& name = origin_of(profile, step).name; !name.empty()) return name;
  return label.empty() ? "(unnamed)" : label;
}

Json new_op(const std::string& name, size_t chip, const Origin& origin) {
  Json op = {{"name", name}, {"chip", chip}};
  if (!origin.operator_name.empty()) op.update({{"module", origin.module}, {"operator", origin.operator_name}});
  return op;
}

/// Adds a step's energy, without the parts that are 0, and the peak that applies to it.
void add_work(Json& object, const Machine& machine, const EnergyModel& model, const Activity& activity) {
  const Energy energy = model.of(activity);
  Json& parts = object["energy"] = Json::object();
  for (size_t part = 0; part < energy.parts.size(); ++part) {
    if (energy.parts[part] != 0) parts[std::string(Energy::part_names[part])] = energy.parts[part];
  }
  if (const PeakTime peak = peak_time_of(machine, activity); !peak.name.empty())
    object.update({{"peak", peak.name}, {"peak_cycles", peak.cycles}});
}

Json describe(const PowerHistory& power, const Profile& profile) {
  Json watts = Json::array();
  int64_t left = profile.counters.total().value;
  for (const double joules : power.joules()) {
    if (left <= 0) break;
    watts.push_back(joules / profile.machine.seconds(Cycles{std::min(left, power.slice_cycles())}));
    left -= power.slice_cycles();
  }
  return {{"slice_cycles", power.slice_cycles()}, {"watts", watts}};
}

/// Adds a step's cycles and amounts to those in an object.
void add_amounts(Json& object, const Profile::Step& step) {
  const auto add = [&](const char* key, int64_t amount) { object[key] = object.value(key, int64_t{0}) + amount; };
  for (size_t phase = 0; phase < phases.size(); ++phase) add(phases[phase], step.cycles[phase]);
  add("flops", step.info.flops * step.runs());
  add("exchange_bytes", step.info.exchange_bytes * step.runs());
  add("link_bytes", step.info.link_bytes * step.runs());
}

Json describe(const Machine& machine) {
  const auto rate = [&](int64_t each) {
    return static_cast<double>(each) * static_cast<double>(machine.chip.tiles * machine.chip.clock);
  };
  return {{"name", machine.name},
          {"tiles", machine.chip.tiles},
          {"tiles_per_column", machine.chip.tiles_per_column},
          {"tile_bytes", machine.tile.memory},
          {"clock", machine.chip.clock},
          {"peak_flops_f32", rate(2 * machine.matrix.macs_f32)},
          {"peak_flops_f16", rate(2 * machine.matrix.macs_f16)},
          {"peak_flops_mixed", rate(2 * machine.matrix.macs_mixed)},
          {"peak_flops_bf16", rate(2 * machine.matrix.macs_bf16)},
          {"peak_flops_fp8", rate(2 * machine.matrix.macs_fp8)},
          {"peak_flops_int8", rate(2 * machine.matrix.macs_int8)},
          {"peak_flops_int4", rate(2 * machine.matrix.macs_int4)},
          {"peak_exchange_bytes", rate(machine.exchange.bytes_per_cycle)},
          {"limit_watts", static_cast<double>(machine.power.limit) / 1e6}};
}

Json describe(const std::vector<Profile::Tile>& tiles) {
  Json arrays;
  for (const Profile::Tile& tile : tiles) {
    const auto fullest = std::ranges::max_element(tile.memory, {}, &MemoryLevel::bytes);
    arrays["compute"].push_back(tile.compute);
    arrays["exchange"].push_back(tile.exchange);
    arrays["received_bytes"].push_back(tile.received_bytes);
    arrays["code_bytes"].push_back(tile.code_bytes);
    arrays["peak_bytes"].push_back(tile.code_bytes + (fullest == tile.memory.end() ? 0 : fullest->bytes));
  }
  return arrays;
}

/// Adds the chip's operations to `ops`.
void write_chip(std::string& text, const Profile& profile, const Profile::Chip& chip, Json& ops) {
  const EnergyModel model(profile.machine);
  Json steps = Json::array();
  std::map<std::string, size_t> by_name;
  std::map<size_t, Activity> of_ops;
  for (const Profile::Step& step : chip.steps) {
    const Origin& origin = origin_of(profile, step);
    const auto [op, fresh] = by_name.try_emplace(name_of(profile, step), ops.size());
    if (fresh) ops.push_back(new_op(op->first, &chip - profile.chips.data(), origin));
    steps.push_back({{"op", op->second},
                     {"kind", kinds[static_cast<size_t>(step.info.kind)]},
                     {"runs", step.runs()},
                     {"tiles", step.info.commands}});
    add_amounts(steps.back(), step);
    add_amounts(ops[op->second], step);
    if (!origin.kind.empty()) steps.back()["op_kind"] = origin.kind;
    if (!profile.has_activity) continue;
    add_work(steps.back(), profile.machine, model, step.activity);
    of_ops[op->second] += step.activity;
  }
  for (const auto& [op, activity] : of_ops)
    ops[op].update({{"energy", energy_as_json(model.of(activity))}, {"activity", activity_as_json(activity)}});
  Json head = {{"steps", steps}, {"tiles", describe(chip.tiles)}, {"timeline_complete", chip.timeline_complete}};
  if (profile.has_activity) head["power"] = describe(chip.power, profile);
  text += opened(head) + R"(,"timeline":)";
  write_array(text, chip.timeline, [&](const Profile::Interval& interval) {
    text += fmt::format(FMT_COMPILE("[{},{},{},{}]"), interval.start, interval.cycles, static_cast<int>(interval.phase),
                        interval.step);
  });
  text += R"(,"memory":)";
  write_array(text, chip.tiles, [&](const Profile::Tile& tile) {
    write_array(text, tile.memory, [&](const MemoryLevel& level) {
      std::array<char, 32> pair{};
      text.append(pair.data(), fmt::format_to(pair.data(), FMT_COMPILE("[{},{}]"), level.step, level.bytes));
    });
  });
  text += '}';
}

std::string as_profile(const Profile& profile, const std::string& name) {
  Json ops = Json::array();
  std::string chips;
  write_array(chips, profile.chips, [&](const Profile::Chip& chip) { write_chip(chips, profile, chip, ops); });
  const auto total = [&](const char* key) {
    int64_t sum = 0;
    for (const Json& op : ops) sum += op[key].get<int64_t>();
    return sum;
  };
  const RunCounters& counters = profile.counters;
  const Json cycles = {{"total", counters.total().value},
                       {"compute", counters.compute.value},
                       {"exchange", counters.exchange.value},
                       {"sync", counters.sync.value},
                       {"host", counters.host.value}};
  Json head = {{"format", "ipusim profile"},
               {"version", version},
               {"name", name},
               {"machine", describe(profile.machine)},
               {"cycles", cycles},
               {"exchange_bytes", total("exchange_bytes")},
               {"link_bytes", total("link_bytes")},
               {"activity", activity_as_json(counters.activity)}};
  head.update(costs_as_json(costs_of(profile.machine, counters)));
  head["ops"] = std::move(ops);
  return opened(head) + R"(,"chips":)" + chips + "}\n";
}

/// In Chrome's Trace Event format, whose times are microseconds: a process for each chip, a thread for each phase,
/// and a counter for the power.
std::string as_trace(const Profile& profile) {
  std::string text = R"({"displayTimeUnit":"ns","traceEvents":[)";
  const auto microseconds = [&](int64_t cycles) { return 1e6 * profile.machine.seconds(Cycles{cycles}); };
  for (size_t chip = 0; chip < profile.chips.size(); ++chip) {
    const auto pid = chip + 1;
    text +=
        (chip == 0 ? "\n" : ",\n") +
        text_of(
            {{"ph", "M"}, {"name", "process_name"}, {"pid", pid}, {"args", {{"name", fmt::format("chip {}", chip)}}}});
    const auto tid = [&](size_t phase) { return (max_chips + pid) * phases.size() + phase; };
    for (size_t phase = 0; phase < phases.size(); ++phase) {
      text += ",\n" + text_of({{"ph", "M"},
                               {"name", "thread_name"},
                               {"pid", pid},
                               {"tid", tid(phase)},
                               {"args", {{"name", phases[phase]}}}});
    }
    int64_t slice_start = 0;
    const Json power = describe(profile.chips[chip].power, profile);
    for (const double watts : power["watts"]) {
      text += fmt::format(R"(,{}{{"ph":"C","name":"power","pid":{},"ts":{:.3f},"args":{{"watts":{:.4g}}}}})", '\n', pid,
                          microseconds(slice_start), watts);
      slice_start += profile.chips[chip].power.slice_cycles();
    }
    for (const Profile::Interval& interval : profile.chips[chip].timeline) {
      const auto phase = static_cast<size_t>(interval.phase);
      // Whole nanoseconds, as Perfetto's are: rounding a duration could make neighbours overlap.
      const double start = std::round(1e3 * microseconds(interval.start));
      const double end = std::round(1e3 * microseconds(interval.start + interval.cycles));
      text += fmt::format(
          R"(,{}{{"ph":"X","name":{},"cat":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{"cycles":{},"step":{}}}}})",
          '\n', text_of(name_of(profile, profile.chips[chip].steps[interval.step])), phases[phase], pid, tid(phase),
          start / 1e3, (end - start) / 1e3, interval.cycles, interval.step);
    }
  }
  return text + "\n]}\n";
}

}  // namespace

void save_profile(const Profile& profile, const std::string& name, const std::filesystem::path& folder) {
  const auto save = [&](const char* file, std::string_view text) {
    write_file(folder / file, std::array{std::as_bytes(std::span(text))});
  };
  save("profile.json", as_profile(profile, name));
  save("trace.json", as_trace(profile));
}

}  // namespace ipusim
