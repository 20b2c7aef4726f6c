#include "compiler/graph/fingerprint.hpp"

#include <bit>

namespace ipusim::compiler {
namespace {

class Fields {
 public:
  template <typename... Values>
  void add(const Values&... values) {
    (put(values), ...);
  }

  void of(const Constant& op) { add(op.folded, op.weight); }
  void of(const Strided& op) { add(op.offset, op.strides); }
  void of(const Concat& op) { add(op.axis); }
  void of(const Elementwise& op) { add(op.steps); }
  void of(const Reduce& op) { add(op.op, op.terms.steps); }
  void of(const Contraction& op) { add(op.strides, op.dilations, op.weights, op.exponents); }
  void of(const Dequantize& op) { add(op.axis, op.coding); }
  void of(const Gather& op) { add(op.wraps, op.tied, std::bit_cast<int64_t>(op.memory_proportion), op.axis); }
  void of(const Scatter& op) { add(op.op, op.wraps, op.axis); }
  void of(const Sort& op) { add(op.descending); }
  void of(const ReplicaConstant& op) { add(op.values); }
  void of(const Collective& op) { add(op.kind, op.group.size, op.group.stride, op.op, op.sources); }
  void of(const Codelet& op) { add(op.function, op.parts, op.words); }
  void of(const Invoke& op) { add(op.function, op.remote_buffers); }
  void of(const Surrogate& op) { add(op.checkpoint); }
  void of(const Begin& op) { add(op.kind, op.count, op.first, op.pipelined); }
  void of(const LinkTransfer& op) { add(op.peer, op.tag, op.chips); }

  /// The others have one number, or nothing.
  template <typename Op>
  void of(const Op& op) {
    static_assert(sizeof(Op) <= sizeof(uint32_t));
    if constexpr (!std::is_empty_v<Op>) add(std::bit_cast<uint32_t>(op));
  }

  std::string bytes;

 private:
  void put(const Coding& coding) { add(coding.packed, coding.group, coding.shifted, coding.scaled); }
  void put(const Elementwise::Operand& operand) { add(operand.is_step, operand.index); }
  void put(const Elementwise::Step& step) {
    add(step.op, step.type, step.floats, step.operands, step.quiet, step.int64, step.saturates);
  }

  template <typename Value>
  void put(const Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else {
      put(static_cast<uint32_t>(value.size()));
      for (const auto& member : value) put(member);
    }
  }
};

}  // namespace

std::string fingerprint(const Node& node) {
  Fields fields;
  fields.add(static_cast<uint8_t>(node.op.index()), node.type.type, node.type.shape);
  std::visit([&](const auto& op) { fields.of(op); }, node.op);
  if (is_literal(node)) fields.add(node.as<Constant>()->value.type().type, node.as<Constant>()->value.bytes());
  if (const Directives& how = node.directives; !node.is_free()) {
    fields.add(how.chip, how.io_tiles, how.merge, how.in_sequence, how.unordered_block, how.recomputed, how.sealed,
               how.integers);
  }
  return std::move(fields.bytes);
}

}  // namespace ipusim::compiler
