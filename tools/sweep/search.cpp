#include "tools/sweep/search.hpp"

#include <boost/algorithm/string/trim.hpp>
#include <nlohmann/json.hpp>

#include <set>

#include "support/error.hpp"
#include "tools/sweep/child.hpp"
#include "tools/sweep/findings.hpp"
#include "tools/sweep/limits.hpp"
#include "tools/sweep/python_program.hpp"

namespace ipusim::sweep {
namespace {

using Json = nlohmann::json;
using Dimensions = std::vector<std::vector<size_t>>;

/// The first third of a search is drawn at random, and the rest is near what was best.
bool explores(const Results& so_far, const Search& search) { return 3 * so_far.points.size() < search.points; }

/// What python/ipusim/sweeps/_sampler.py reads. A trial without losses failed, or was excluded.
Json sampler_request(const Results& so_far, const Search& search, const Dimensions& dimensions) {
  const std::vector<std::string> objectives = objectives_of(so_far);
  Json request = {{"seed", search.seed},
                  {"wanted", search.at_once},
                  {"objectives", objectives.size()},
                  {"explores", explores(so_far, search)},
                  {"trials", Json::array()}};
  for (const std::vector<size_t>& axes : dimensions) {
    const Axis& first = so_far.sweep.axes[axes[0]];
    request["dimensions"].push_back({{"size", first.values.size()}, {"ordered", first.is_numeric()}});
  }
  for (size_t i = 0; i < so_far.points.size(); ++i) {
    Json trial = {{"losses", nullptr}};
    for (const std::vector<size_t>& axes : dimensions) trial["choices"].push_back(so_far.points[i].choices[axes[0]]);
    if (const auto losses = losses_of(so_far.rows[i], objectives)) trial["losses"] = *losses;
    request["trials"].push_back(trial);
  }
  return request;
}

std::vector<Choices> proposals(const Results& so_far, const Search& search, const std::string& program) {
  const Dimensions dimensions = dimensions_of(so_far.sweep);
  const std::vector<std::string> command = python_command(program, "ipusim.sweeps._sampler");
  const ChildResult child = run_child(command, sampler_request(so_far, search, dimensions).dump());
  if (child.status != 0) {
    const std::string said = boost::trim_copy(child.err);
    throw InputError("a search needs the Python packages ipusim and optuna, and {} says: {}", command[0],
                     said.substr(said.rfind('\n') + 1));
  }
  std::vector<Choices> all;
  for (const Json& proposal : Json::parse(child.out)) {
    Choices& choices = all.emplace_back(so_far.sweep.axes.size());
    for (size_t dimension = 0; dimension < dimensions.size(); ++dimension) {
      for (const size_t axis : dimensions[dimension]) choices[axis] = proposal.at(dimension);
    }
  }
  return all;
}

/// The points that differ in one list: by one place if it has numbers, and else by any.
std::vector<Choices> steps_from(const Choices& centre, const Sweep& sweep) {
  std::vector<Choices> all;
  for (const std::vector<size_t>& axes : dimensions_of(sweep)) {
    const Axis& first = sweep.axes[axes[0]];
    for (size_t value = 0; value < first.values.size(); ++value) {
      if (first.is_numeric() && value + 1 != centre[axes[0]] && value != centre[axes[0]] + 1) continue;
      Choices& choices = all.emplace_back(centre);
      for (const size_t axis : axes) choices[axis] = value;
    }
  }
  return all;
}

/// What is one step from the front, starting with its best point in the first objective. A sampler alone can pass by
/// these for hundreds of points. Where a step takes too much area, a second step may pay for it.
std::vector<Choices> neighbours_of_front(const Results& so_far) {
  std::vector<Choices> all;
  for (const size_t row : pareto_front(so_far)) {
    const std::vector<Choices> steps = steps_from(so_far.points[row].choices, so_far.sweep);
    all.insert(all.end(), steps.begin(), steps.end());
    for (const Choices& step : steps) {
      if (excluded_by_area(so_far.sweep, point_at(so_far.sweep, step)))
        std::ranges::move(steps_from(step, so_far.sweep), std::back_inserter(all));
    }
  }
  return all;
}

}  // namespace

std::vector<Point> next_points(const Results& so_far, const std::string& program) {
  const Search& search = so_far.sweep.search.value();
  const size_t wanted = std::min(search.at_once, search.points - so_far.points.size());
  if (wanted == 0) return {};
  std::set<Choices> seen;
  for (const Point& point : so_far.points) seen.insert(point.choices);
  std::vector<Point> points;
  const auto fill_up_to = [&](size_t count, const std::vector<Choices>& candidates) {
    for (const Choices& choices : candidates) {
      if (points.size() >= count || !seen.insert(choices).second) continue;
      Point point = point_at(so_far.sweep, choices);
      if (!excluded_by_area(so_far.sweep, point)) points.push_back(std::move(point));
    }
  };
  // With one point at a time, the two kinds take turns.
  const size_t half = (search.at_once + so_far.points.size() % 2) / 2;
  if (!explores(so_far, search)) fill_up_to(std::min(wanted, half), neighbours_of_front(so_far));
  fill_up_to(wanted, proposals(so_far, search, program));
  return points;
}

}  // namespace ipusim::sweep
