#pragma once

// A sweep and its points; docs/sweeps.md is the manual. Listing points (here), running one (point_runner.hpp) and
// collecting rows (row_store.hpp, results.hpp) share nothing but these types, so each can be in another process.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ipusim::sweep {

constexpr size_t max_points = 10'000;

enum class Workload { model, bench, generator, pytorch };

struct Value {
  /// As the user wrote it.
  std::string text;
  /// The same, except that a file's path leads there from the working folder.
  std::string resolved;
};

/// One thing that a sweep sets, with one value or more.
struct Axis {
  enum class Role { workload, config, machine, parameter };

  Role role;
  std::string name;
  std::vector<Value> values;
  /// Axes that have the same number here, other than 0, are tied: they take their nth values together.
  size_t tie = 0;

  /// Whether its values are numbers, with or without a unit. Otherwise they are categories, which have no order.
  [[nodiscard]] bool is_numeric() const;
};

/// A sample of the points, in place of them all.
struct Search {
  size_t points = 0;
  uint32_t seed = 0;
  /// So many are chosen at a time, from the results of all the earlier ones.
  size_t at_once = 10;
};

struct Sweep {
  std::string name;
  Workload workload = Workload::model;
  /// The axes are in the file's order. One has the role `workload`, and one `config`.
  std::vector<Axis> axes;
  /// The extents of each input, by its name. An extent is a number or a parameter's name.
  std::map<std::string, std::vector<std::string>> shapes;
  /// Its models are run timing-only, and generated ones have no weights.
  bool timing_only = false;
  /// The most that a chip may have, in square millimetres and in watts.
  std::optional<double> area_limit, power_limit;
  /// The names of the figures that the Pareto front and a search are about. Without any, they are chosen to suit.
  std::vector<std::string> objectives;
  std::optional<Search> search;
  /// The machine's keys that programs are not compiled again for. They are planned for the config's own values.
  std::vector<std::string> unplanned_keys;
};

/// For each axis, the index of its value.
using Choices = std::vector<size_t>;

/// One run, which needs nothing more from its sweep.
struct Point {
  Choices choices;
  Workload workload = Workload::model;
  /// The model's path, the kind of bench or generator, or a Python file's path and a function's name after a colon.
  std::string subject;
  std::string config;
  /// Each is KEY=VALUE.
  std::vector<std::string> settings;
  std::map<std::string, std::string> parameters;
  /// Each is NAME=1x128.
  std::vector<std::string> shapes;
  bool timing_only = false;
  std::vector<std::string> unplanned_keys;
};

/// What came of a point.
struct Row {
  /// A point that `failed` would fail again. One that `crashed` met a fault of the host, and is worth another try. One
  /// that is `excluded` is beyond a limit of the sweep.
  enum class Status { pending, ok, failed, crashed, excluded };

  Status status = Status::pending;
  std::string reason;
  /// The figures, by the name of their column in the CSV file.
  std::map<std::string, double> figures;
  /// It says so if a chip drew more than its machine's limit.
  std::string warning;

  // These two are not stored.
  /// It failed before anything ran, so any other point with the same executable would too.
  bool was_refused = false;
  bool reused_executable = false;
};

/// The axes that change independently, each with those that are tied to it.
std::vector<std::vector<size_t>> dimensions_of(const Sweep& sweep);
/// How many combinations of values there are.
double count_points(const Sweep& sweep);

Point point_at(const Sweep& sweep, const Choices& choices);
/// Every combination. The last axis changes fastest.
std::vector<Point> list_points(const Sweep& sweep);

/// The file and the function of a PyTorch workload's subject.
std::pair<std::string, std::string> split_function(const std::string& subject);
/// KEY=VALUE for each of the point's `unplanned_keys`, with the value that its config has.
std::vector<std::string> planned_settings(const Point& point);

/// "NAME=VALUE, ..." for the axes that have several values.
std::string describe(const Sweep& sweep, const Point& point);

}  // namespace ipusim::sweep
