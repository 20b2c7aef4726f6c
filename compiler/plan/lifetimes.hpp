#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// How long each value of a module is needed. A value that enters a loop or a function is needed until the loop's end
/// or the function's last call, and a view is read when its users are.
class Lifetimes {
 public:
  explicit Lifetimes(const Module& module);

  /// The last node that needs a node's value, which is the node itself if none does.
  [[nodiscard]] NodeId last_use(NodeId id) const { return last_uses_[id]; }
  /// The last node that reads or assigns a variable.
  [[nodiscard]] NodeId last_use_of_variable(uint32_t variable) const { return variable_ends_[variable]; }
  /// The nodes that have this one as an input, in order.
  [[nodiscard]] const std::vector<NodeId>& users(NodeId id) const { return users_[id]; }
  /// The most bytes of results and temporary variables that are needed at once.
  [[nodiscard]] int64_t peak_bytes() const { return peak_bytes_; }

 private:
  void find_peak(const Module& module);

  std::vector<NodeId> last_uses_;
  std::vector<NodeId> variable_ends_;
  std::vector<std::vector<NodeId>> users_;
  int64_t peak_bytes_ = 0;
};

}  // namespace ipusim::compiler
