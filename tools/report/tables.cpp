#include "tools/report/tables.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <numeric>

#include "spec/costs/costs.hpp"
#include "tools/report/csv.hpp"

namespace ipusim::report {
namespace {

using nlohmann::ordered_json;
using ProfileStep = ProfileFile::Step;

/// Places in `phase_names`.
constexpr size_t in_compute = 0, in_exchange = 1, in_sync = 2, in_host = 3;
constexpr std::string_view vector_peak = "vector unit";

double cycles_of(const ProfileStep& step) { return std::accumulate(step.cycles.begin(), step.cycles.end(), 0.0); }

/// The key with the largest value. The map must have one.
std::string largest_of(const std::map<std::string, double>& amounts) {
  return std::ranges::max_element(amounts, {}, [](const auto& entry) { return entry.second; })->first;
}

/// The sum of some steps.
class TableRow {
 public:
  explicit TableRow(std::string name) : name_(std::move(name)) {}

  void add(const ProfileFile& profile, size_t chip, const ProfileStep& step, bool is_wait) {
    for (size_t phase = 0; phase < cycles_.size(); ++phase) cycles_[phase] += step.cycles[phase];
    flops_ += step.flops;
    exchange_bytes_ += step.exchange_bytes;
    link_bytes_ += step.link_bytes;
    if (step.energy) {
      if (!energy_) energy_.emplace();
      for (size_t part = 0; part < energy_->parts.size(); ++part) energy_->parts[part] += step.energy->parts[part];
    }
    if (step.peak_cycles > 0) peaks_[step.peak] += step.peak_cycles;
    if (step.runs > 0) {
      double& most = step.kind == "compute" ? tiles_[chip].computing : tiles_[chip].exchanging;
      most = std::max(most, step.tiles);
    }
    add_causes(profile, step, is_wait);
  }

  /// `chips` is how many chips the table covers.
  [[nodiscard]] ordered_json as_json(const ProfileFile& profile, size_t chips) const {
    const double cycles = std::accumulate(cycles_.begin(), cycles_.end(), 0.0);
    const auto mean = [&](double sum) { return sum / static_cast<double>(chips); };
    const auto if_it_ran = [&](const auto& value) { return cycles > 0 ? ordered_json(value) : ordered_json(); };
    double tiles = 0;
    for (const auto& [chip, used] : tiles_) tiles += used.computing > 0 ? used.computing : used.exchanging;

    ordered_json row = {{"name", name_}, {"cycles", mean(cycles)}, {"share", if_it_ran(mean(cycles) / profile.cycles)}};
    for (size_t phase = 0; phase < cycles_.size(); ++phase) row[phase_names[phase]] = mean(cycles_[phase]);
    row.update({{"tiles", tiles},
                {"bound", cycles > 0 ? ordered_json(largest_of(causes_)) : ordered_json()},
                {"flops", flops_},
                {"flops_per_second", if_it_ran(flops_ / cycles * profile.clock)},
                {"peak", nullptr},
                {"share_of_peak", nullptr},
                {"exchange_bytes", exchange_bytes_},
                {"link_bytes", link_bytes_},
                {"energy", energy_ ? ordered_json(energy_->total()) : ordered_json()}});
    std::map<std::string, double> peaks = peaks_;
    if (peaks.size() > 1) peaks.erase(std::string(vector_peak));
    if (!peaks.empty()) {
      double at_peak = 0;
      for (const auto& [name, part] : peaks) at_peak += part;
      row.update({{"peak", largest_of(peaks)}, {"share_of_peak", if_it_ran(at_peak / cycles)}});
    }
    for (size_t part = 0; part < Energy::part_names.size(); ++part)
      row[fmt::format("energy_{}", Energy::part_names[part])] =
          energy_ ? ordered_json(energy_->parts[part]) : ordered_json();
    return row;
  }

 private:
  /// The most that any one step uses.
  struct Tiles {
    double computing = 0, exchanging = 0;
  };

  void add_causes(const ProfileFile& profile, const ProfileStep& step, bool is_wait) {
    // The unit is the cause for as long as the step's tiles would take at its peak.
    const double at_peak =
        std::min(step.cycles[in_compute], step.peak_cycles * profile.chip_tiles / std::max(step.tiles, 1.0));
    causes_[step.peak == vector_peak ? "vector unit" : "matrix unit"] += at_peak;
    causes_[step.energy ? "tile overhead" : "compute"] += step.cycles[in_compute] - at_peak;
    causes_[step.kind == "link" ? "links" : "exchange"] += step.cycles[in_exchange];
    causes_[is_wait ? "other chips" : "sync"] += step.cycles[in_sync];
    causes_[step.op_kind == "remote transfer" ? "streaming memory" : "host link"] += step.cycles[in_host];
  }

  std::string name_;
  std::array<double, phase_names.size()> cycles_{};
  double flops_ = 0, exchange_bytes_ = 0, link_bytes_ = 0;
  std::optional<Energy> energy_;
  /// By name: the cycles that the work would take at each peak, and those that each cause is to blame for.
  std::map<std::string, double> peaks_, causes_;
  std::map<size_t, Tiles> tiles_;
};

/// Moves a step's cycles of sync, with their idle energy, to a step of their own.
ProfileStep split_off_wait(ProfileStep& step) {
  ProfileStep wait{};
  if (step.energy) {
    double& idle = step.energy->parts[Energy::idle];
    const double moved = idle * (step.cycles[in_sync] / cycles_of(step));
    wait.energy.emplace().parts[Energy::idle] = moved;
    idle -= moved;
  }
  wait.cycles[in_sync] = std::exchange(step.cycles[in_sync], 0);
  return wait;
}

}  // namespace

ordered_json table_of(const ProfileFile& profile, Grouping grouping, std::optional<size_t> chip) {
  const std::vector<std::string> groups = groups_of_ops(profile, grouping);
  std::vector<TableRow> rows;
  std::map<std::string, size_t> by_name;
  const auto row_named = [&](const std::string& name) -> TableRow& {
    const auto [entry, is_new] = by_name.try_emplace(name, rows.size());
    return is_new ? rows.emplace_back(name) : rows[entry->second];
  };
  for (size_t number = chip.value_or(0); number <= chip.value_or(profile.chips.size() - 1); ++number) {
    const std::vector<ProfileStep>& steps = profile.chips[number];
    for (size_t index = 0; index < steps.size(); ++index) {
      ProfileStep step = steps[index];
      if (step.runs == 0 && cycles_of(step) == 0 && (!step.energy || step.energy->total() == 0)) continue;
      // A chip waits for the others before it uses the links, and at the end. No layer of its own is to blame for that.
      const bool waits =
          step.cycles[in_sync] > 0 && profile.chips.size() > 1 && (step.kind == "link" || index + 1 == steps.size());
      if (waits && grouping != Grouping::op)
        row_named("(waiting for other chips)").add(profile, number, split_off_wait(step), true);
      const std::string& kind = step.op_kind.empty() ? step.kind : step.op_kind;
      row_named(grouping == Grouping::kind ? kind : groups[step.op]).add(profile, number, step, waits);
    }
  }
  ordered_json table = ordered_json::array();
  for (const TableRow& row : rows) table.push_back(row.as_json(profile, chip ? 1 : profile.chips.size()));
  return table;
}

std::string table_as_csv(const ordered_json& rows) {
  const ordered_json blank = TableRow("").as_json({}, 1);
  std::vector<std::string> cells;
  for (const auto& [column, value] : blank.items()) cells.push_back(column);
  std::string csv = fmt::format("{}\n", fmt::join(cells, ","));
  for (const ordered_json& row : rows) {
    cells.clear();
    for (const ordered_json& value : row) {
      cells.push_back(value.is_string()   ? text_cell(value)
                      : value.is_number() ? fmt::format("{}", value.get<double>())
                                          : "");
    }
    csv += fmt::format("{}\n", fmt::join(cells, ","));
  }
  return csv;
}

std::string table_as_text(const ordered_json& rows) {
  constexpr std::string_view layout = "{:>12} {:>6} {:>6} {:>8} {:>9}  {:<17}{}\n";
  std::string text = fmt::format(layout, "cycles", "share", "tiles", "of peak", "energy", "bound by", "name");
  for (const ordered_json& row : rows) {
    const auto whole = [&](const char* key) { return fmt::format("{:.0f}", row[key].get<double>()); };
    const auto percent = [&](const char* key) {
      return row[key].is_null() ? "" : fmt::format("{:.1f}%", 100 * row[key].get<double>());
    };
    std::string name = row["name"];
    // A name must not be able to steer the terminal.
    std::ranges::replace_if(
        name, [](unsigned char letter) { return letter < ' '; }, '?');
    text += fmt::format(layout, whole("cycles"), percent("share"), whole("tiles"), percent("share_of_peak"),
                        row["energy"].is_null() ? "" : format_joules(row["energy"]),
                        row["bound"].is_null() ? "" : row["bound"].get<std::string>(), name);
  }
  return text;
}

}  // namespace ipusim::report
