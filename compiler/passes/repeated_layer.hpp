#pragma once

#include "compiler/passes/operation_sequence.hpp"
#include "compiler/passes/repeats.hpp"

namespace ipusim::compiler {

/// Stretches of an OperationSequence that are one function of different operands.
struct RepeatedLayer {
  /// A weight or a value from before the layer.
  struct Operand {
    enum class Passing : uint8_t {
      direct,  ///< Every call has the same value, or a weight that is read where it lies.
      copied,  ///< Each call's value is assigned to a temporary.
    };
    Passing passing;
    /// Its node in each call.
    std::vector<NodeId> nodes;
  };

  /// A value that is used after the layer.
  struct Result {
    /// Of its operation, within the layer.
    uint32_t position;
    /// The operand that it is in the next call, if any. The two have one temporary, which saves a copy.
    std::optional<size_t> feeds;
  };

  /// The position of each call's first operation.
  std::vector<uint32_t> starts;
  uint32_t length = 0;
  std::vector<Operand> operands;
  std::vector<Result> results;
  /// By call, as Invoke has them.
  std::vector<std::vector<uint32_t>> remote_buffers;
};

/// Keeps the largest set of a repeat's stretches whose operations are connected alike. It may have only one stretch.
RepeatedLayer layer_of(const Module& module, const OperationSequence& sequence, const Repeat& repeat);

}  // namespace ipusim::compiler
