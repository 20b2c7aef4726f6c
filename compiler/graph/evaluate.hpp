#pragma once

#include <unordered_map>

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Works out `known` nodes on the host, while compiling. Integers of 32 bits are computed, and returned, in 64.
class Evaluator {
 public:
  /// Larger results are refused.
  static constexpr int64_t max_elements = 1 << 26;

  explicit Evaluator(const Module& module) : module_(module) {}

  /// Throws InputError if the node depends on something that is only known at run time.
  const HostTensor& value(NodeId id);

 private:
  [[nodiscard]] HostTensor compute(const Node& node) const;

  const Module& module_;
  std::unordered_map<NodeId, HostTensor> values_;
};

inline HostTensor evaluate(Tensor x) { return Evaluator(x.graph().module()).value(x.id()); }

}  // namespace ipusim::compiler
