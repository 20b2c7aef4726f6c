#pragma once

#include "tools/sweep/sweep.hpp"

namespace ipusim::sweep {

/// How a process runs points.
struct Runner {
  /// The `ipusim` that runs them.
  std::string program;
  int threads = 1;
  /// A folder in which points leave their executables for each other, or nothing.
  std::string cache;

  /// Runs a point in a child process. Whatever goes wrong with the point becomes the row's reason.
  [[nodiscard]] Row run(const Point& point) const;
};

/// The arguments of the `ipusim` that runs a point, unless it is of PyTorch.
std::vector<std::string> arguments_of(const Point& point);

}  // namespace ipusim::sweep
