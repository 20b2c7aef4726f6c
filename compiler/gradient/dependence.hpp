#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// How each node from the first of some inputs on depends on them.
class Dependence {
 public:
  enum class Kind : uint8_t {
    none,
    smooth,
    /// By way of a variable or a remote buffer, as the results of loops and branches do.
    stored,
  };

  Dependence(const Graph& graph, const std::vector<NodeId>& inputs);

  [[nodiscard]] Kind of(NodeId id) const {
    return id < first_ || id - first_ >= kinds_.size() ? Kind::none : kinds_[id - first_];
  }
  [[nodiscard]] NodeId first() const { return first_; }

 private:
  NodeId first_;
  std::vector<Kind> kinds_;
};

}  // namespace ipusim::compiler
