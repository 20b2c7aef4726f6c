#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// A chip's module as a sequence in which repeated layers are equal stretches. The sequence has only the operations.
/// Views, literals and weights may stand anywhere among the nodes, and count as part of each operation that uses them.
struct OperationSequence {
  enum class Role : uint8_t {
    operation,
    view,
    literal,
    /// A constant that is loaded, or the value of a variable that does not change while that value is in use. A layer
    /// may assign such a variable once.
    weight,
  };

  explicit OperationSequence(const Module& module);

  /// By node.
  std::vector<Role> roles;
  /// For each variable that is a weight, a Read that has that role.
  std::map<uint32_t, NodeId> weight_reads;
  /// The operations and the Reads of weights, in the module's order but for one change. An operation that is done once
  /// for many layers, such as making a mask, is moved out of the first of them, to just after its operands.
  std::vector<NodeId> order;
  /// The operations alone, in that order.
  std::vector<NodeId> operations;
  /// By node: an operation's index in `operations`, and the last index at which a node is used, also through views.
  std::vector<uint32_t> positions;
  std::vector<uint32_t> last_uses;
  /// Two operations have the same token if one could stand for the other in a function: they do the same to the same
  /// views of operands of the same sizes, and each run of their scope reaches both or neither. Tokens are less than
  /// the number of operations.
  std::vector<uint32_t> tokens;
};

}  // namespace ipusim::compiler
