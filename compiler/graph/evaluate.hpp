#pragma once

/// @file
/// Evaluation of constant expressions on the host, at compile time.

#include <unordered_map>

#include "compiler/graph/graph.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {

/// Thrown when a value that is needed at compile time depends on one that exists only at run time.
class NotKnown : public InputError {
 public:
  NotKnown(const Module& module, NodeId first_unknown)
      : InputError("a value that must be known when compiling depends on '{}', which is known only at run time",
                   module.nodes[first_unknown].label),
        source(first_unknown) {}

  /// The node whose value is known only at run time.
  NodeId source;
};

/// Works out `known` nodes on the host, while compiling, as the device would, except that arithmetic which stands for
/// int64 has all 64 bits. The values of int32 nodes are returned as int64.
class Evaluator {
 public:
  /// Larger results are refused.
  static constexpr int64_t max_elements = 1 << 26;

  explicit Evaluator(const Module& module) : module_(module) {}

  /// Returns the node's value, which the evaluator owns. Throws NotKnown if it depends on a run-time value.
  const HostTensor& value(NodeId id);

 private:
  [[nodiscard]] HostTensor compute(const Node& node) const;

  const Module& module_;
  std::unordered_map<NodeId, HostTensor> values_;
};

/// Computes a tensor's value on the host. Throws NotKnown if it depends on a run-time value.
inline HostTensor evaluate(Tensor x) { return Evaluator(x.graph().module()).value(x.id()); }

}  // namespace ipusim::compiler
