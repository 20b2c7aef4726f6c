#pragma once

// A sweep and its points; docs/sweeps.md is the manual. Listing points (here), running one (point_runner.hpp) and
// collecting rows (row_store.hpp, results.hpp) share nothing but these types, so each can be in another process.

#include <map>
#include <string>
#include <vector>

namespace ipusim::sweep {

constexpr size_t max_points = 10'000;

enum class Workload { model, bench, generator };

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
};

/// One run, which needs nothing more from its sweep.
struct Point {
  /// For each axis, the index of its value.
  std::vector<size_t> choices;
  Workload workload = Workload::model;
  /// The model's path, or the kind of bench or generator.
  std::string subject;
  std::string config;
  /// Each is KEY=VALUE.
  std::vector<std::string> settings;
  std::map<std::string, std::string> parameters;
  /// Each is NAME=1x128.
  std::vector<std::string> shapes;
  bool timing_only = false;
};

/// What came of a point.
struct Row {
  /// A point that `failed` would fail again. One that `crashed` met a fault of the host, and is worth another try.
  enum class Status { pending, ok, failed, crashed };

  Status status = Status::pending;
  std::string reason;
  /// The figures, by the name of their column in the CSV file.
  std::map<std::string, double> figures;
};

/// Every combination of the axes' values. The last axis changes fastest.
std::vector<Point> list_points(const Sweep& sweep);

/// "NAME=VALUE, ..." for the axes that have several values.
std::string describe(const Sweep& sweep, const Point& point);

}  // namespace ipusim::sweep
