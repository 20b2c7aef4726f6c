#include "tools/sweep/findings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "spec/machine/keys.hpp"
#include "tools/sweep/figures.hpp"

namespace ipusim::sweep {
namespace {

bool any_row_has(const Results& results, const std::string& figure) {
  return std::ranges::any_of(results.rows, [&](const Row& row) { return row.figures.contains(figure); });
}

bool is_cost_key(const Axis& axis) {
  const auto key = std::ranges::find(machine_keys(), axis.name, &MachineKey::path);
  return key != machine_keys().end() && key->role == MachineKey::Role::cost;
}

/// What the values of one dimension change, among the points that differ in nothing else.
struct Effect {
  bool was_compared = false;
  bool on_time = false;
  bool on_anything = false;

  Effect(const Results& results, const std::vector<size_t>& dimension) {
    std::map<Choices, const Row*> firsts;
    for (size_t i = 0; i < results.rows.size(); ++i) {
      const Row& row = results.rows[i];
      if (row.status != Row::Status::failed && !row.figures.contains("seconds")) continue;
      Choices others = results.points[i].choices;
      for (const size_t axis : dimension) others[axis] = 0;
      const auto [entry, is_first] = firsts.try_emplace(others, &row);
      if (!is_first) compare(*entry->second, row);
    }
  }

  void compare(const Row& one, const Row& other) {
    if (one.figures.empty() && other.figures.empty()) return;
    was_compared = true;
    on_anything |= one.figures != other.figures || one.warning != other.warning;
    on_time |= one.figures.empty() || other.figures.empty() || one.figures.at("seconds") != other.figures.at("seconds");
  }
};

}  // namespace

std::vector<std::string> objectives_of(const Results& results) {
  if (!results.sweep.objectives.empty()) return results.sweep.objectives;
  if (any_row_has(results, "items_per_second")) return {"items_per_second", "energy_per_item"};
  return {"seconds", "energy"};
}

std::optional<std::vector<double>> losses_of(const Row& row, const std::vector<std::string>& objectives) {
  std::vector<double> losses;
  for (const std::string& name : objectives) {
    const auto value = row.figures.find(name);
    if (row.status != Row::Status::ok || value == row.figures.end()) return std::nullopt;
    losses.push_back(std::ranges::find(figures, name, &Figure::name)->is_maximised ? -value->second : value->second);
  }
  return losses;
}

std::vector<size_t> pareto_front(const Results& results) {
  const std::vector<std::string> objectives = objectives_of(results);
  std::vector<std::pair<std::vector<double>, size_t>> ranked;
  for (size_t i = 0; i < results.rows.size(); ++i) {
    if (auto losses = losses_of(results.rows[i], objectives)) ranked.emplace_back(std::move(*losses), i);
  }
  // In this order, only an earlier row can beat a row, and then so does one that is on the front already.
  std::ranges::sort(ranked);
  std::vector<const std::vector<double>*> best;
  std::vector<size_t> front;
  for (const auto& candidate : ranked) {
    const auto beats_it = [&](const std::vector<double>* other) {
      return *other != candidate.first && std::ranges::equal(*other, candidate.first, std::less_equal());
    };
    if (std::ranges::any_of(best, beats_it)) continue;
    best.push_back(&candidate.first);
    front.push_back(candidate.second);
  }
  return front;
}

std::vector<std::string> warnings_of(const Results& results) {
  const Sweep& sweep = results.sweep;
  std::vector<std::string> warnings;
  if (results.count(Row::Status::pending) > 0) return warnings;
  for (const std::vector<size_t>& dimension : dimensions_of(sweep)) {
    std::vector<std::string> names;
    for (const size_t axis : dimension) names.push_back(fmt::format("'{}'", sweep.axes[axis].name));
    const bool is_of_costs = std::ranges::all_of(dimension, [&](size_t axis) { return is_cost_key(sweep.axes[axis]); });
    const Effect effect(results, dimension);
    if (!effect.was_compared || effect.on_time || (is_of_costs && effect.on_anything)) continue;
    warnings.push_back(fmt::format("{} changes {} between points that differ in nothing else",
                                   fmt::join(names, " with "), effect.on_anything ? "no simulated time" : "nothing"));
  }
  const auto is_too_hot = [](const Row& row) { return row.status == Row::Status::ok && !row.warning.empty(); };
  if (const auto hot = std::ranges::count_if(results.rows, is_too_hot); hot > 0) {
    warnings.push_back(fmt::format(
        "in {} of the points a chip draws more than power.limit; to leave those out, give 'limits' a 'power'", hot));
  }
  for (const std::string& objective : sweep.objectives) {
    if (results.count(Row::Status::ok) > 0 && !any_row_has(results, objective))
      warnings.push_back(fmt::format("no point has the objective '{}', so there is no front", objective));
  }
  if (sweep.search && results.points.size() < sweep.search->points &&
      static_cast<double>(results.points.size()) < count_points(sweep)) {
    warnings.push_back(fmt::format("the search found only {} points within the limit of area", results.points.size()));
  }
  return warnings;
}

}  // namespace ipusim::sweep
