#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

struct CompileOptions {
  /// Zero means all cores. The result does not depend on it.
  int threads = 0;
  /// Told the fraction that is done.
  std::function<void(double)> progress;
  /// Given the graph after each pass, and then the tile program, as text.
  std::function<void(std::string_view stage, const std::string& listing)> observer;
  /// Lets replicas that use feed queues do without any collective.
  bool allow_independent_replicas = false;
};

/// The same graph and machine always give the same executable. Throws InputError if it does not fit in tile memory.
Executable compile(const Graph& graph, const Machine& machine, const CompileOptions& options = {});

}  // namespace ipusim::compiler
